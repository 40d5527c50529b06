"""Ops that work on each element alone, with numpy's broadcasting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.graph import OPS, Array, Op, ShapeError, Size, TensorType, Value, dims
from lite.graph.op import register, require
from lite.ops.checks import broadcast_shapes, require_same_dtype

BOOL = np.dtype(bool)
DTYPES = {
    name: np.dtype(name)
    for name in [
        "bool",
        "float16",
        "float32",
        "float64",
        *(f"{u}int{8 << n}" for u in ("", "u") for n in range(4)),
    ]
}


class Unary(Op):
    def __init__(self, name: str, function: Callable[..., Array], **attributes: Any) -> None:
        self.name = name
        self.attributes = attributes
        self._function = function

    def infer(self, x: Value, **attrs: Any) -> TensorType:
        return x.type

    def reference(self, x: Array, **attrs: Any) -> Array:
        return self._function(x, **attrs)


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gelu_tanh(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


UNARY = {
    op.name: op
    for op in [
        Unary("relu", lambda x: np.maximum(x, 0)),
        Unary(
            "clip", lambda x, low, high: np.minimum(np.maximum(x, low), high), low=-math.inf, high=math.inf
        ),
        Unary("leaky_relu", lambda x, alpha: np.where(x < 0, alpha * x, x), alpha=0.01),
        Unary("hard_sigmoid", lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), alpha=0.2, beta=0.5),
        Unary("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
        Unary("sigmoid", _sigmoid),
        Unary("silu", lambda x: x * _sigmoid(x)),
        Unary("tanh", np.tanh),
        Unary("gelu", lambda x: x / 2 * (1 + _erf(x / math.sqrt(2)))),
        Unary("gelu_tanh", _gelu_tanh),
        Unary("erf", _erf),
        Unary("exp", np.exp),
        Unary("log", np.log),
        Unary("sqrt", np.sqrt),
        Unary("neg", np.negative),
        Unary("abs", np.abs),
        Unary("sign", np.sign),
        Unary("floor", np.floor),
        Unary("ceil", np.ceil),
        Unary("sin", np.sin),
        Unary("cos", np.cos),
    ]
}


class Binary(Op):
    inputs = "a b"

    def __init__(
        self,
        name: str,
        function: Callable[[Array, Array], Array],
        on_sizes: Callable[[Size, Size], Size | None] | None = None,
        compares: bool = False,
    ) -> None:
        self.name = name
        self._function = function
        self._on_sizes = on_sizes
        self._compares = compares

    def infer(self, a: Value, b: Value) -> TensorType:
        require_same_dtype(a, b)
        return TensorType(BOOL if self._compares else a.dtype, broadcast_shapes(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        return self._function(a, b)

    def symbolic(self, a: Array, b: Array) -> Array | None:
        if self._on_sizes is None:
            return None
        results = np.asarray(np.frompyfunc(self._on_sizes, 2, 1)(a.astype(object), b.astype(object)), object)
        return None if any(result is None for result in results.flat) else results


def _divide(a: Array, b: Array) -> Array:
    """Integers divide towards zero, and by zero give zero."""
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind != "i":
        return np.asarray(a**b)
    return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b & 1), 0), a ** np.maximum(b, 0))


def _divide_sizes(a: Size, b: Size) -> Size | None:
    return a // b if b != 0 and dims.is_never_negative(a) and dims.is_never_negative(b) else None


def _is_less(a: Size, b: Size) -> bool | None:
    return True if dims.is_never_negative(b - a - 1) else False if dims.is_never_negative(a - b) else None


def _is_equal(a: Size, b: Size) -> bool | None:
    return True if a == b else False if _is_less(a, b) or _is_less(b, a) else None


BINARY = {
    op.name: op
    for op in [
        Binary("add", np.add, lambda a, b: a + b),
        Binary("sub", np.subtract, lambda a, b: a - b),
        Binary("mul", np.multiply, lambda a, b: a * b),
        Binary("div", _divide, _divide_sizes),
        Binary("maximum", np.maximum, dims.maximum),
        Binary("minimum", np.minimum, dims.minimum),
        Binary("pow", _power),
        Binary("equal", np.equal, _is_equal, compares=True),
        Binary("less", np.less, _is_less, compares=True),
        Binary("less_equal", np.less_equal, lambda a, b: _is_less(a, b + 1), compares=True),
    ]
}

OPS.update(UNARY)
OPS.update(BINARY)


@register
class Where(Op):
    name = "where"
    inputs = "condition yes no"

    def infer(self, condition: Value, yes: Value, no: Value) -> TensorType:
        require(condition.dtype == BOOL, "the condition must be bool")
        require_same_dtype(yes, no)
        return TensorType(yes.dtype, broadcast_shapes(condition.shape, yes.shape, no.shape))

    def reference(self, condition: Array, yes: Array, no: Array) -> Array:
        return np.where(condition, yes, no)

    symbolic = reference


@register
class Cast(Op):
    name = "cast"
    attributes = {"to": "float32"}

    def infer(self, x: Value, *, to: str) -> TensorType:
        if to not in DTYPES:
            raise ShapeError(f"{to!r} is not an element type")
        return TensorType(DTYPES[to], x.shape)

    def reference(self, x: Array, *, to: str) -> Array:
        return x.astype(to)

    def symbolic(self, x: Array, *, to: str) -> Array | None:
        return x if to in ("int32", "int64") else None


ELEMENTWISE = (*UNARY, *BINARY, "where", "cast")
