"""The compiler's own ops: core ops in the layouts and combinations that the kernels take."""

from typing import Any

from lite.graph import Op, TensorType, Value
from lite.graph.op import register
from lite.ops.checks import require_equal, require_shape
from lite.ops.matmul import product_shape
from lite.ops.pooling import POOL_ATTRIBUTES
from lite.ops.window import WINDOW_ATTRIBUTES, window_axes

PANEL = 16  # as in kernels/ops/pack.h


class Internal(Op):
    is_internal = True


@register
class Copy(Internal):
    """The identity, into memory of its own."""

    name = "copy"

    def infer(self, x: Value) -> TensorType:
        return x.type


@register
class Pack(Internal):
    """A weight as panels, each column times its scale. Each attribute is the (size, stride) of an axis."""

    name = "pack"
    inputs = "weight scale?"
    attributes = {"groups": (1, 0), "columns": (), "taps": (1, 0), "depth": ()}

    def infer(self, weight: Value, scale: Value, **axes: tuple[int, int]) -> TensorType:
        groups, columns, taps, depth = (size for size, _ in axes.values())
        return TensorType(weight.dtype, (groups, -(-columns // PANEL), taps * depth, PANEL))


@register
class FoldNorm(Internal):
    """The scale and shift that a batch norm comes to, after `addend` is added to its input."""

    name = "fold_norm"
    inputs = "scale bias mean variance addend?"
    attributes = {"epsilon": 0.0}

    def infer(self, scale: Value, *others: Value, epsilon: float) -> list[TensorType]:
        return [scale.type, scale.type]


# `activation` is empty, or the parameters of a unary function: see kernels/ops/unary.h.
@register
class Linear(Internal):
    name = "linear"
    inputs = "x packed bias? residual?"
    attributes = {"columns": 0, "activation": ()}

    def infer(
        self, x: Value, packed: Value, bias: Value, residual: Value, *, columns: int, **_: Any
    ) -> TensorType:
        require_equal(x.shape[-1], packed.shape[2], "the inner sizes")
        require_shape(bias, (columns,), "the bias")
        require_shape(residual, (*x.shape[:-1], columns), "the residual")
        return TensorType(x.dtype, (*x.shape[:-1], columns))


@register
class ConvChannelsLast(Internal):
    name = "conv_channels_last"
    inputs = "x packed bias? residual?"
    attributes = {**WINDOW_ATTRIBUTES, "kernel": (), "channels": (), "activation": ()}

    def infer(
        self,
        x: Value,
        packed: Value,
        bias: Value,
        residual: Value,
        *,
        channels: tuple[int, int],
        activation: Any,
        **window: Any,
    ) -> TensorType:
        require_equal(x.shape[-1], channels[0], "the channels of the input and the weight")
        shape = (x.shape[0], *(axis.out for axis in window_axes(x.shape[1:-1], **window)), channels[1])
        require_shape(bias, shape[-1:], "the bias")
        require_shape(residual, shape, "the residual")
        return TensorType(x.dtype, shape)


@register
class Depthwise(ConvChannelsLast):
    """Its residual is always absent."""

    name = "depthwise"


@register
class PoolChannelsLast(Internal):
    name = "pool_channels_last"
    attributes = {**POOL_ATTRIBUTES, "function": 0}

    def infer(self, x: Value, *, function: int, **window: Any) -> TensorType:
        axes = window_axes(x.shape[1:-1], **window)
        return TensorType(x.dtype, (x.shape[0], *(axis.out for axis in axes), x.shape[-1]))


@register
class StridedMatMul(Internal):
    """The product of `a` and `b`, with all three permuted. `perm_out` keeps the last axis last."""

    name = "strided_matmul"
    inputs = "a b"
    attributes = {"perm_a": (), "perm_b": (), "perm_out": ()}

    def infer(
        self,
        a: Value,
        b: Value,
        *,
        perm_a: tuple[int, ...],
        perm_b: tuple[int, ...],
        perm_out: tuple[int, ...],
    ) -> TensorType:
        shape = product_shape(tuple(a.shape[i] for i in perm_a), tuple(b.shape[i] for i in perm_b))
        return TensorType(a.dtype, tuple(shape[i] for i in perm_out))
