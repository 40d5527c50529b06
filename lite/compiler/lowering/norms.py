"""Layer norm and batch norm, forward and backward."""

from __future__ import annotations

from lite.compiler.lowering.elementwise import combine
from lite.compiler.lowering.movement import fill
from lite.compiler.lowering.reduction import add_parts, as_matrix, part_count
from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import ABSENT, Node, Value
from lite.graph.op import require
from lite.graph.program import Kernel, real

# See kernels/cpu/train/batch_norm.h.
_SCALE_ROW, _SHIFT_ROW = 2, 3
MOMENT_ROWS = 3


@lowers("layer_norm", in_place=(0,))
def _layer_norm(steps: Steps, node: Node) -> None:
    y = node.output
    params = *as_matrix(y, node.attrs["axis"]), real(node.attrs["epsilon"])
    steps.call(Kernel.LAYER_NORM, [*node.inputs, y], *params, flops=8 * y.count)


@lowers("layer_norm_grad", in_place=(0,))
def _layer_norm_grad(steps: Steps, node: Node) -> None:
    by_x, *by_weights = node.outputs
    if not by_x.count:
        for total in by_weights:
            fill(steps, total, 0)
        return
    rows, columns = as_matrix(by_x, node.attrs["axis"])
    parts = part_count(rows, columns)
    sums = [steps.temporary(parts, columns) for _ in by_weights]
    params = rows, columns, parts, real(node.attrs["epsilon"])
    steps.call(Kernel.LAYER_NORM_GRAD, [*node.inputs, by_x, *sums], *params, flops=16 * by_x.count)
    for each, total in zip(sums, by_weights):
        add_parts(steps, each, total)


@lowers("fold_norm")
def _fold_norm(steps: Steps, node: Node) -> None:
    steps.call(Kernel.FOLD_NORM, node.inputs + node.outputs, node.output.count, real(node.attrs["epsilon"]))


@lowers("affine", in_place=(0,))
def _affine(steps: Steps, node: Node) -> None:
    y = node.output
    params = *as_matrix(y, -1), *node.attrs["activation"]
    steps.call(Kernel.CHANNEL_AFFINE, [*node.inputs, y], *params, flops=2 * y.count)


@lowers("batch_norm", in_place=(0,))
def _batch_norm(steps: Steps, node: Node) -> None:
    """Lowers a batch norm that no layer has fused."""
    (x, *vectors), y = node.inputs, node.output
    axis = node.attrs["axis"] % x.rank
    scale, shift = steps.temporary(x.sizes[axis]), steps.temporary(x.sizes[axis])
    steps.call(Kernel.FOLD_NORM, [*vectors, ABSENT, scale, shift], scale.count, real(node.attrs["epsilon"]))
    if axis == x.rank - 1:
        steps.call(Kernel.CHANNEL_AFFINE, [x, scale, shift, y], *as_matrix(x, -1), flops=2 * y.count)
    else:
        along_axis = [scale.count] + [1] * (x.rank - axis - 1)
        combine(steps, "mul", x, scale, y, along_axis)
        combine(steps, "add", y, shift, y, along_axis)


@lowers("batch_norm_train")
def _batch_norm_train(steps: Steps, node: Node) -> None:
    y, statistics, *_ = node.outputs
    find_statistics(steps, node.inputs, node.outputs[1:], node.attrs["epsilon"])
    apply_statistics(steps, node.inputs[0], statistics, y, node.attrs["activation"])


def find_statistics(steps: Steps, inputs: list[Value], outputs: list[Value], epsilon: float) -> None:
    x, *weights = inputs
    require(x.count, "the input is empty")
    rows, channels = as_matrix(x, -1)
    moments = steps.temporary(part_count(rows, channels), MOMENT_ROWS, channels)
    steps.call(
        Kernel.BATCH_SUMS, [x, ABSENT, ABSENT, moments], rows, channels, moments.sizes[0], flops=3 * x.count
    )
    finish_statistics(steps, [moments, *weights, *outputs], rows, 1, epsilon)


def finish_statistics(
    steps: Steps, operands: list[Value], runs: int, run_length: int, epsilon: float
) -> None:
    """The first operand has the moments of each part. The parts divide `runs` runs of rows among them."""
    parts, _, channels = operands[0].sizes
    steps.call(Kernel.BATCH_STATISTICS, operands, runs, channels, parts, run_length, real(epsilon))


def apply_statistics(
    steps: Steps, x: Value, statistics: Value, y: Value, activation: tuple[int, ...]
) -> None:
    rows, channels = as_matrix(x, -1)
    offsets = [row * channels * x.dtype.itemsize for row in (0, _SCALE_ROW, _SHIFT_ROW)]
    params = rows, channels, *activation
    steps.call(
        Kernel.CHANNEL_AFFINE, [x, statistics, statistics, y], *params, flops=2 * x.count, offsets=offsets
    )


@lowers("batch_norm_grad", in_place=(0,))
def _batch_norm_grad(steps: Steps, node: Node) -> None:
    by_x, *by_weights = node.outputs
    norm_weight_grads(steps, node.inputs, by_weights, node.attrs["activation"])
    norm_input_grad(steps, [*node.inputs, *by_weights], by_x, node.attrs["activation"])


def norm_weight_grads(
    steps: Steps, inputs: list[Value], by_weights: list[Value], clip: tuple[int, ...]
) -> None:
    grad, x, statistics = inputs
    rows, channels = as_matrix(x, -1)
    sums = steps.temporary(part_count(rows, channels), 2, channels)
    sizes = rows, channels, sums.sizes[0]
    steps.call(Kernel.BATCH_SUMS, [x, grad, statistics, sums], *sizes, *clip, flops=6 * x.count)
    steps.call(Kernel.BATCH_WEIGHT_GRAD, [sums, statistics, *by_weights], *sizes)


def norm_input_grad(steps: Steps, inputs: list[Value], by_x: Value, clip: tuple[int, ...]) -> None:
    grad, x, *others = inputs
    rows, channels = as_matrix(x, -1)
    params = rows, channels, part_count(rows, channels), *clip
    steps.call(Kernel.BATCH_NORM_GRAD, [x, grad, *others, by_x], *params, flops=7 * x.count)
