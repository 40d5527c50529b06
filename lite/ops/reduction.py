"""Reductions and softmax."""

from collections.abc import Callable

import numpy as np

from lite.graph import OPS, Array, Op, TensorType, Value
from lite.graph.op import register
from lite.ops.checks import normal_axes, normal_axis


class Reduce(Op):
    """With no `axes`, nothing is reduced."""

    attributes = {"axes": (), "keep_dims": True}

    def __init__(self, name: str, function: Callable[..., Array]) -> None:
        self.name = name
        self._function = function

    def infer(self, x: Value, *, axes: tuple[int, ...], keep_dims: bool) -> TensorType:
        axes = normal_axes(axes, x.rank)
        kept = [(axis, size) for axis, size in enumerate(x.shape) if keep_dims or axis not in axes]
        return TensorType(x.dtype, tuple(1 if axis in axes else size for axis, size in kept))

    def reference(self, x: Array, *, axes: tuple[int, ...], keep_dims: bool) -> Array:
        return self._function(x, axis=axes, keepdims=keep_dims)


def _extreme(x: Array, sign: int) -> float:
    if x.dtype.kind == "f":
        return sign * np.inf
    if x.dtype.kind == "b":
        return sign > 0
    return np.iinfo(x.dtype).max if sign > 0 else np.iinfo(x.dtype).min


REDUCE = {
    op.name: op
    for op in [
        Reduce("reduce_sum", np.sum),
        Reduce("reduce_mean", np.mean),
        Reduce("reduce_max", lambda x, **where: np.max(x, initial=_extreme(x, -1), **where)),
        Reduce("reduce_min", lambda x, **where: np.min(x, initial=_extreme(x, 1), **where)),
    ]
}
OPS.update(REDUCE)


@register
class LogSoftmax(Op):
    name = "log_softmax"
    attributes = {"axis": -1}

    def infer(self, x: Value, *, axis: int) -> TensorType:
        normal_axis(axis, x.rank)
        return x.type

    def reference(self, x: Array, *, axis: int) -> Array:
        shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


@register
class Softmax(LogSoftmax):
    name = "softmax"

    def reference(self, x: Array, *, axis: int) -> Array:
        return np.asarray(np.exp(super().reference(x, axis=axis)))
