"""Makes one pass over memory of a scale and a shift for each channel, and of the activation after them.

These are the norms that follow no layer, as in DenseNet and pre-activation ResNets, and group norm's weights.
"""

from __future__ import annotations

from lite.compiler.lowering.steps import FLOAT32
from lite.compiler.passes.fuse import as_channel_vector, fold_activation
from lite.graph import Node, Rewriter, Rules, Value
from lite.ops.elementwise import UNARY
from lite.simplify.patterns import operand_orders

rules = Rules()

_LEAST_CHANNELS = 16  # shorter rows are faster as two broadcasts


@rules.on("batch_norm", fusion="batch_norm")
def _prepare_norm(r: Rewriter, node: Node) -> Value | None:
    x, *vectors = node.inputs
    if node.attrs["axis"] % x.rank != x.rank - 1 or not all(vector.is_fixed for vector in vectors):
        return None
    return r.op("affine", x, *r.node("fold_norm", vectors, {"epsilon": node.attrs["epsilon"]}))


@rules.on("add", fusion="scale")
def _join_scale_and_shift(r: Rewriter, node: Node) -> Value | None:
    y = node.output
    if y.dtype != FLOAT32 or not y.rank or not isinstance(y.shape[-1], int) or y.shape[-1] < _LEAST_CHANNELS:
        return None
    for scaled, addend in operand_orders(y, "add"):
        product = r.sole_producer(scaled, "mul")
        for x, factor in operand_orders(scaled, "mul") if product else ():
            scale, shift = (as_channel_vector(r, each, y) for each in (factor, addend))
            if product and scale and shift and x.shape == y.shape:
                r.absorb(product)
                return r.op("affine", x, scale, shift)
    return None


@rules.on(*UNARY, fusion="activation")
def _take_in_activation(r: Rewriter, node: Node) -> Value | None:
    return fold_activation(r, node, into=("affine",))
