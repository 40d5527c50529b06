"""Takes reshapes out from between nodes that could otherwise be one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lite.graph import OPS, Node, Rewriter, Rules, Value, dims
from lite.graph.limits import MAX_RANK
from lite.ops.elementwise import UNARY
from lite.simplify import canonical

_sinking, between_transposes = Rules(), Rules()


def _layer_behind(r: Rewriter, value: Value) -> Value | None:
    """Returns the result of a layer, if `value` is that with other leading axes and has one reader."""
    reshape = r.sole_producer(value, "reshape")
    if not reshape or not dims.are_determined(reshape.inputs[0].shape + value.shape):
        return None
    x = reshape.inputs[0]
    is_layer = x in r.memo or ((matmul := x.made_by("matmul")) and matmul.inputs[1].is_fixed)
    is_sure = dims.product(x.shape) == dims.product(value.shape)
    return x if is_layer and is_sure and x.shape[-1:] == value.shape[-1:] else None


@_sinking.on("batch_norm", "add", *UNARY)
def _sink_reshape(r: Rewriter, node: Node) -> Value | None:
    """Exporters flatten the tokens around a linear layer, which parts it from what it could take in."""
    y = node.output
    if node.op == "batch_norm" and node.attrs["axis"] % y.rank != y.rank - 1:
        return None
    for result, *others in (node.inputs, node.inputs[::-1]) if node.op == "add" else (node.inputs,):
        x = _layer_behind(r, result) if result.shape == y.shape else None
        if x and all(other.rank <= 1 or other.shape == y.shape for other in others):
            operands = [other if other.rank <= 1 else r.reshape_like(other, x) for other in others]
            moved = r.settle(node, [x, *operands], **{"axis": -1} if node.op == "batch_norm" else {})
            r.memo[moved] = True
            return r.reshape_like(moved, y)
    return None


after_layers = Rules(_sinking, canonical.rules.only("reshape"))

# A run of elements in memory: their number, and the step between two.
Run = tuple[int, int]


def _split_into_axes(runs: Sequence[Run], shape: Sequence[int]) -> list[list[Run]] | None:
    """Gives each axis its runs, from the outermost in. Returns None if an axis cuts one unevenly."""
    left, axes = list(runs), []
    for size in shape:
        own = []
        while size > 1:
            count, step = left.pop(0)
            if max(size, count) % min(size, count):
                return None
            if count > size:
                left.insert(0, (count // size, step))
                count, step = size, step * (count // size)
            own.append((count, step))
            size //= count
        axes.append(own)
    return axes


def _transposed(runs: Sequence[Run], transpose: Node) -> list[Run] | None:
    axes = _split_into_axes(runs, transpose.inputs[0].sizes)
    if axes is None:
        return None
    joined: list[Run] = []
    for count, step in itertools.chain(*(axes[axis] for axis in transpose.attrs["perm"])):
        if joined and joined[-1][1] == count * step:
            count *= joined.pop()[0]
        joined.append((count, step))
    return joined


def _transpose_behind(r: Rewriter, value: Value) -> Node | None:
    while value.producer and OPS[value.producer.op].is_view and r.sole_producer(value, value.producer.op):
        value = value.producer.inputs[0]
    return r.sole_producer(value, "transpose") or r.memo.get(value)


@between_transposes.on("transpose")
def _join_transposes(r: Rewriter, node: Node) -> Value | None:
    """Cutting an image into patches takes several, and the first often undoes the channels-last layout."""
    y, inner = node.output, _transpose_behind(r, node.inputs[0])
    if not inner or not (y.is_static and inner.output.is_static) or y.count < 2 or y.is_fixed:
        return None
    runs = _transposed([(y.count, 1)], inner)
    runs = runs and _transposed(runs, node)
    if not runs or len(runs) > MAX_RANK:
        return None
    stored = sorted(runs, key=lambda run: -run[1])
    r.absorb(inner)
    x = r.op("reshape", inner.inputs[0], [count for count, _ in stored])
    joined = r.settle(node, [x], perm=tuple(map(stored.index, runs)))
    r.memo[joined] = joined.producer  # its one reader is the reshape
    return r.op("reshape", joined, y.shape)
