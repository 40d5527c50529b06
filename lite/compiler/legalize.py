"""Restates each op in the form that its kernel takes. This is the only pass that always runs."""

import math

from lite.graph import Node, Rewriter, Rules, Value
from lite.ops.checks import normal_axes, normal_axis
from lite.ops.matmul import swap_last
from lite.ops.reduction import REDUCE
from lite.ops.shaping import inverse
from lite.ops.window import WINDOW_ATTRIBUTES

rules = Rules()

POOL_MAX, POOL_AVERAGE, POOL_AVERAGE_WITH_PADDING = range(3)  # as in kernels/ops/pool.h


def channels_first(rank: int) -> tuple[int, ...]:
    """The permutation that takes a channels-last tensor back to the layout of the core ops."""
    return (0, rank - 1, *range(1, rank - 1))


def to_channels_last(r: Rewriter, x: Value) -> Value:
    return r.op("transpose", x, perm=inverse(channels_first(x.rank)))


def to_channels_first(r: Rewriter, x: Value) -> Value:
    return r.op("transpose", x, perm=channels_first(x.rank))


@rules.on("conv")
def _conv(r: Rewriter, node: Node) -> Value:
    x, weight, bias = node.inputs
    outputs, depth, *kernel = weight.sizes
    groups, taps = node.attrs["groups"], math.prod(kernel)
    is_depthwise = groups == outputs > 1 and depth == 1
    if is_depthwise:
        packed = r.op("pack", weight, columns=(outputs, taps), depth=(taps, 1))
    else:
        columns, length = outputs // groups, depth * taps
        axes = {
            "groups": (groups, columns * length),
            "columns": (columns, length),
            "taps": (taps, 1),
            "depth": (depth, taps),
        }
        packed = r.op("pack", weight, **axes)
    window = {name: node.attrs[name] for name in WINDOW_ATTRIBUTES}
    op = "depthwise" if is_depthwise else "conv_channels_last"
    result = r.op(
        op, to_channels_last(r, x), packed, bias, kernel=kernel, channels=(groups * depth, outputs), **window
    )
    return to_channels_first(r, result)


def pool_attributes(op: str, attrs: dict[str, object]) -> dict[str, object]:
    window = dict(attrs)
    average = POOL_AVERAGE_WITH_PADDING if window.pop("count_padding", False) else POOL_AVERAGE
    return {**window, "function": POOL_MAX if op.startswith("max") else average}


@rules.on("max_pool", "average_pool")
def _pool(r: Rewriter, node: Node) -> Value:
    x = to_channels_last(r, node.inputs[0])
    return to_channels_first(r, r.op("pool_channels_last", x, **pool_attributes(node.op, node.attrs)))


@rules.on("matmul")
def _matmul(r: Rewriter, node: Node) -> Value:
    a, b, bias = node.inputs
    transpose_a, transpose_b = node.attrs["transpose_a"], node.attrs["transpose_b"]
    if b.rank == 2 and b.is_static and b.count and not transpose_a:
        axes = [(b.sizes[0], b.sizes[1]), (b.sizes[1], 1)]
        depth, columns = axes[::-1] if transpose_b else axes
        return r.op("linear", a, r.op("pack", b, columns=columns, depth=depth), bias, columns=columns[0])
    perms = {"perm_a": swap_last(a.rank, transpose_a), "perm_b": swap_last(b.rank, transpose_b)}
    product = r.op("strided_matmul", a, b, perm_out=tuple(range(node.output.rank)), **perms)
    return r.op("add", product, bias) if bias else product


@rules.on("softmax", "log_softmax")
def _softmax(r: Rewriter, node: Node) -> Value | None:
    (x,) = node.inputs
    axis = normal_axis(node.attrs["axis"], x.rank)
    if all(size == 1 for size in x.shape[axis + 1 :]):
        return None
    perm = (*range(axis), *range(axis + 1, x.rank), axis)
    return r.op("transpose", r.redo(node, r.op("transpose", x, perm=perm), axis=-1), perm=inverse(perm))


@rules.on(*REDUCE)
def _reduce(r: Rewriter, node: Node) -> Value | None:
    """The kernel reduces neighbouring axes, so others take a step each, from the last."""
    axes = sorted(normal_axes(node.attrs["axes"], node.inputs[0].rank))
    split = max((i for i in range(1, len(axes)) if axes[i] != axes[i - 1] + 1), default=0)
    return r.redo(node, r.redo(node, axes=axes[split:]), axes=axes[:split]) if split else None
