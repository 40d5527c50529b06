"""Folds a layer's neighbours into it: batch norm, scale, bias, residual, activation and transposes.

A value that anything else reads, or that is an output, is never fused away.
"""

from __future__ import annotations

import math
import operator

from lite.compiler.lowering.elementwise import activation_parameters, unary_parameters
from lite.compiler.lowering.steps import FLOAT32
from lite.compiler.passes.legalize import channels_first
from lite.graph import ABSENT, Node, Rewriter, Rules, Value
from lite.graph.builder import INT64
from lite.ops.elementwise import UNARY
from lite.ops.shaping import inverse
from lite.simplify import share
from lite.simplify.patterns import operand_orders

rules = Rules()
# These are a later pass, since they would take apart the patterns that the others recognise.
last_rules = Rules()

PLANES = "planes"  # users cannot switch it: it follows "transpose", and needs float32

_WITH_RESIDUAL = (
    "linear",
    "conv_channels_last",
    "planar_conv",
    "narrow_linear",
    "narrow_conv",
    "block_linear",
)
_LAYERS = (*_WITH_RESIDUAL, "depthwise")


def _open_layer(r: Rewriter, value: Value, *ops: str) -> Node | None:
    """Returns the layer that makes `value`, if the value has one reader and the layer no activation yet."""
    layer = r.sole_producer(value, *(ops or _LAYERS))
    return layer if layer and not layer.attrs["activation"] else None


def _scalable_pack(layer: Node) -> Node | None:
    """Returns the node that packs a layer's fixed weights, if they can still take a scale."""
    _, packed, bias, residual = layer.inputs[:4]
    pack = packed.made_by("pack")
    return (
        pack if pack and packed.is_fixed and bias.is_fixed and not pack.inputs[1] and not residual else None
    )


def as_channel_vector(r: Rewriter, value: Value, result: Value) -> Value | None:
    """Returns `value` as a vector over the channels of `result`, if it varies along no other axis."""
    channels = result.shape[-1]
    if not value.is_fixed or value.rank > result.rank or any(size != 1 for size in value.shape[:-1]):
        return None
    if value.count not in (1, channels):
        return None
    vector = r.op("reshape", value, [-1])
    return vector if value.count == channels else r.op("expand", vector, [channels])


@rules.on("batch_norm", fusion="batch_norm")
def _fold_batch_norm(r: Rewriter, node: Node) -> Value | None:
    x, *vectors = node.inputs
    layer = _open_layer(r, x)
    pack = _scalable_pack(layer) if layer else None
    if (
        not (layer and pack)
        or node.attrs["axis"] % x.rank != x.rank - 1
        or not all(v.is_fixed for v in vectors)
    ):
        return None
    r.absorb(layer)
    scale, shift = r.node("fold_norm", [*vectors, layer.inputs[2]], {"epsilon": node.attrs["epsilon"]})
    return r.amend(layer, layer.inputs[0], r.amend(pack, pack.inputs[0], scale), shift)


@rules.on("mul", fusion="scale")
def _fold_scale(r: Rewriter, node: Node) -> Value | None:
    for result, factor in operand_orders(node.output, "mul"):
        layer = _open_layer(r, result)
        pack = _scalable_pack(layer) if layer else None
        if layer and pack and (scale := as_channel_vector(r, factor, result)):
            x, _, bias = layer.inputs[:3]
            r.absorb(layer)
            return r.redo(
                layer, x, r.redo(pack, pack.inputs[0], scale), r.op("mul", bias, scale) if bias else ABSENT
            )
    return None


@rules.on("add", fusion="add")
def _fold_addend(r: Rewriter, node: Node) -> Value | None:
    for result, addend in operand_orders(node.output, "add"):
        layer = _open_layer(r, result)
        if not layer:
            continue
        x, packed, bias, residual = layer.inputs[:4]
        if shift := as_channel_vector(r, addend, result):
            r.absorb(layer)
            return r.amend(layer, x, packed, r.op("add", bias, shift) if bias else shift)
        if layer.op in _WITH_RESIDUAL and not residual and addend.shape == result.shape:
            r.absorb(layer)
            return r.amend(layer, x, packed, bias, addend)
    return None


def fold_activation(r: Rewriter, node: Node, into: tuple[str, ...] = _LAYERS) -> Value | None:
    layer = _open_layer(r, node.inputs[0], *into)
    if not layer:
        return None
    r.absorb(layer)
    return r.amend(layer, activation=unary_parameters(node.op, node.attrs))


rules.on(*UNARY, fusion="activation")(fold_activation)


@rules.on("relu", "clip", fusion="activation")
def _fold_clip_into_training_norm(r: Rewriter, node: Node) -> Value | None:
    """The norm's other outputs do not depend on the clip, so the node is changed in place."""
    (y,) = node.inputs
    norm = r.sole_producer(y, "batch_norm_train")
    if not norm or y is not norm.output or norm.attrs["activation"]:
        return None
    norm.attrs = norm.attrs | {"activation": unary_parameters(node.op, node.attrs)}
    norm.sources += node.sources
    return y


@rules.on("batch_norm_grad")
def _fold_clip_gradient(r: Rewriter, node: Node) -> list[Value] | None:
    grad, x, statistics = node.inputs
    norm, mask = statistics.producer, grad.made_by("activation_grad")
    if (
        not (norm and mask and norm.attrs["activation"])
        or mask.inputs[1] is not norm.output
        or node.attrs["activation"]
    ):
        return None
    if activation_parameters(mask.attrs) != norm.attrs["activation"]:
        return None
    r.absorb(mask)
    return r.node(
        node.op, [mask.inputs[0], x, statistics], node.attrs | {"activation": norm.attrs["activation"]}
    )


@rules.on("strided_matmul", fusion="transpose")
def _fold_transposed_operand(r: Rewriter, node: Node) -> Value | None:
    for index, name in enumerate(("perm_a", "perm_b")):
        if inner := node.inputs[index].made_by("transpose"):
            perm = tuple(inner.attrs["perm"][axis] for axis in node.attrs[name])
            return r.redo(node, *node.inputs[:index], inner.inputs[0], **{name: perm})
    return None


@rules.on("conv_channels_last", fusion=PLANES)
def _read_planes(r: Rewriter, node: Node) -> Value | None:
    """A network's first layer takes a channels-first image as it is. See kernels/cpu/conv/direct_f32.c."""
    x, attrs = node.inputs[0], node.attrs
    transpose = r.sole_producer(x, "transpose")
    if not transpose or transpose.attrs["perm"] != inverse(channels_first(x.rank)) or x.rank > 4:
        return None
    depth, kernel = attrs["channels"][0], attrs["kernel"]
    is_dense = max(attrs["dilations"], default=1) == 1 and all(map(operator.le, attrs["strides"], kernel))
    if not is_dense or node.inputs[1].sizes[0] > 1 or not 1 < depth <= 4 or not 1 < math.prod(kernel) <= 64:
        return None
    return r.op("planar_conv", transpose.inputs[0], *node.inputs[1:], **attrs)


@rules.on("transpose", fusion="transpose")
def _fold_transposed_result(r: Rewriter, node: Node) -> Value | None:
    product, perm = r.sole_producer(node.inputs[0], "strided_matmul"), node.attrs["perm"]
    if not product or perm[-1] != len(perm) - 1:
        return None
    r.absorb(product)
    return r.redo(product, perm_out=tuple(product.attrs["perm_out"][axis] for axis in perm))


@rules.on("where", fusion="gated_activation")
def _recognise_prelu(r: Rewriter, node: Node) -> Value | None:
    condition, scaled, x = node.inputs
    test = condition.made_by("less")
    if not test or test.inputs[0] is not x or test.inputs[1].scalar != 0 or x.dtype != FLOAT32:
        return None
    for factor, slope in operand_orders(scaled, "mul"):
        if factor is x and scaled.shape == node.output.shape:
            return r.op("prelu", x, slope)
    return None


def _weighted_gather(r: Rewriter, term: Value) -> tuple[Node, Value] | None:
    """Returns the gather and the weights, if `term` is a gather with one weight for each of its indices."""
    for taken, weights in operand_orders(term, "mul") if r.sole_producer(term, "mul") else ():
        gather = r.sole_producer(taken, "gather")
        if not gather or gather.inputs[1].rank != 1 or gather.inputs[1].dtype != INT64:
            continue
        axis = gather.attrs["axis"] % taken.rank
        along = tuple(size if index == axis else 1 for index, size in enumerate(taken.shape))
        if (1,) * (taken.rank - weights.rank) + weights.shape == along:
            return gather, weights
    return None


def _takes_all_in_order(gather: Node) -> bool:
    """Whether a gather is the identity, as a resize is along an axis that has its size already."""
    x, indices = gather.inputs
    if indices.shape != (x.shape[gather.attrs["axis"]],) or not indices.is_fixed or indices.content is None:
        return False
    return list(range(indices.count)) == list(indices.content.tolist())


def _is_all(value: Value, number: float) -> bool:
    return value.is_fixed and value.content is not None and bool((value.content == number).all())


@last_rules.on("gather", fusion="resize")
def _drop_idle_gather(r: Rewriter, node: Node) -> Value | None:
    return node.inputs[0] if _takes_all_in_order(node) else None


@rules.on("add", fusion="resize")
def _recognise_interpolation(r: Rewriter, node: Node) -> Value | None:
    first, second = (_weighted_gather(r, term) for term in node.inputs)
    if not (first and second) or node.output.dtype != FLOAT32:
        return None
    (a, a_weights), (b, b_weights) = first, second
    x, axis = a.inputs[0], a.attrs["axis"] % node.output.rank
    if b.inputs[0] is not x or b.attrs["axis"] % x.rank != axis or a.output.shape != b.output.shape:
        return None
    for whole, weights, rest in (a, a_weights, b_weights), (b, b_weights, a_weights):
        if _takes_all_in_order(whole) and _is_all(weights, 1) and _is_all(rest, 0):
            return x
    shares = (r.op("reshape", weights, [-1]) for weights in (a_weights, b_weights))
    return r.op("blend", x, a.inputs[1], b.inputs[1], *shares, axis=axis)


all_rules = Rules(rules, share.rules)
