"""Reductions, softmax and norms."""

import math

from lite.compiler.lowering.elementwise import combine
from lite.compiler.lowering.movement import fill
from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import ABSENT, Node, Value
from lite.graph.program import Kernel, real
from lite.ops.checks import normal_axes

# The function's number in kernels/ops/reduce.c, and its result for no elements.
_REDUCTIONS = {
    "reduce_sum": (0, 0),
    "reduce_mean": (1, math.nan),
    "reduce_max": (2, -math.inf),
    "reduce_min": (3, math.inf),
}


def as_matrix(x: Value, axis: int) -> tuple[int, int]:
    """The rows and columns of `x`, if a row is `axis` and all after it."""
    return math.prod(x.sizes[:axis]), math.prod(x.sizes[axis:])


@lowers(*_REDUCTIONS)
def _reduce(steps: Steps, node: Node) -> None:
    (x,), y = node.inputs, node.output
    function, of_nothing = _REDUCTIONS[node.op]
    if not x.count:
        fill(steps, y, of_nothing)
        return
    axes = normal_axes(node.attrs["axes"], x.rank)
    outer = math.prod(x.sizes[: min(axes, default=0)])
    steps.call(Kernel.REDUCE, [x, y], function, outer, x.count // y.count, y.count // outer, flops=x.count)


@lowers("softmax", "log_softmax", in_place=(0,))
def _softmax(steps: Steps, node: Node) -> None:
    (x,) = node.inputs
    is_log = int(node.op == "log_softmax")
    steps.call(Kernel.SOFTMAX, [x, node.output], *as_matrix(x, node.attrs["axis"]), is_log, flops=4 * x.count)


@lowers("layer_norm", in_place=(0,))
def _layer_norm(steps: Steps, node: Node) -> None:
    y = node.output
    matrix = as_matrix(y, node.attrs["axis"])
    steps.call(Kernel.LAYER_NORM, [*node.inputs, y], *matrix, real(node.attrs["epsilon"]), flops=8 * y.count)


@lowers("fold_norm")
def _fold_norm(steps: Steps, node: Node) -> None:
    steps.call(Kernel.FOLD_NORM, node.inputs + node.outputs, node.output.count, real(node.attrs["epsilon"]))


@lowers("batch_norm", in_place=(0,))
def _batch_norm(steps: Steps, node: Node) -> None:
    """One that no layer took in."""
    (x, *vectors), y = node.inputs, node.output
    axis = node.attrs["axis"] % x.rank
    scale, shift = steps.temporary(x.sizes[axis]), steps.temporary(x.sizes[axis])
    steps.call(Kernel.FOLD_NORM, [*vectors, ABSENT, scale, shift], scale.count, real(node.attrs["epsilon"]))
    along_axis = [scale.count] + [1] * (x.rank - axis - 1)
    combine(steps, "mul", x, scale, y, along_axis)
    combine(steps, "add", y, shift, y, along_axis)
