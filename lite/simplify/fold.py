"""Replaces whatever follows from constants and shapes by its content."""

from __future__ import annotations

from lite.graph import OPS, Array, Node, Rewriter, Role, Rules, ShapeError, Value, dims
from lite.graph.inference import compute_content

# A larger result, such as a mask expanded from one number, is left to the kernels.
_LARGEST_GROWTH = 1 << 16

rules = Rules()


def _is_determined(content: Array | None) -> bool:
    return content is not None and (not content.dtype.hasobject or dims.are_determined(content.flat))


def _is_worth_computing(node: Node) -> bool:
    if not (node.output.is_fixed and OPS[node.op].is_foldable):
        return False
    if not all(v.is_fixed for v in node.outputs) or not all(v.content is not None for v in node.inputs):
        return False
    return sum(v.count for v in node.outputs) <= sum(v.count for v in node.inputs) + _LARGEST_GROWTH


@rules.on()
def _fold(r: Rewriter, node: Node) -> list[Value] | None:
    if node.output.data is None:
        if not _is_worth_computing(node):
            return None
        try:
            compute_content(OPS[node.op], node.inputs, node.attrs, node.outputs)
        except ShapeError:  # an index out of range: the run will say so
            return None
    if not all(_is_determined(output.data) for output in node.outputs):
        return None
    return [Value(output.dtype, output.shape, "", output.data, Role.CONSTANT) for output in node.outputs]
