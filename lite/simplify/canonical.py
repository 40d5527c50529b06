"""Canonicalization: drops nodes that do nothing, merges neighbours, and picks one form for each pattern.

Quantization stores what the rules for layers make, and that model may be resized. So they rely on the content
of fixed values only, and not on what follows from a shape.
"""

from __future__ import annotations

from lite.errors import ModelError
from lite.graph import Builder, Node, Rewriter, Rules, Value, dims
from lite.graph.bodies import inline
from lite.ops.matmul import swap_last

_MOST_PADS = 8  # the pads that one convolution absorbs, each in a deeper recursive call

rules = Rules()
# These rules serve the compiler too, which adds transposes of its own.
transposes = Rules()
without_gradients = Rules()


@without_gradients.on("stop_gradient")
def _drop_stop(r: Rewriter, node: Node) -> Value:
    return node.inputs[0]


@transposes.on("transpose")
@rules.on("transpose")
def _merge_transposes(r: Rewriter, node: Node) -> Value | None:
    (x,), perm = node.inputs, node.attrs["perm"]
    if perm == tuple(range(x.rank)):
        return x
    if inner := x.made_by("transpose"):
        return r.op("transpose", inner.inputs[0], perm=tuple(inner.attrs["perm"][axis] for axis in perm))
    return None


@rules.on("identity", "straight_through", "rms_normed", "cast", "reshape", "flatten", "expand")
def _drop_if_type_is_kept(r: Rewriter, node: Node) -> Value | None:
    return node.inputs[0] if node.inputs[0].type == node.output.type else None


@rules.on("add", "sub", "mul", "div", "pow")
def _drop_neutral_operand(r: Rewriter, node: Node) -> Value | None:
    a, b = node.inputs
    neutral = 0 if node.op in ("add", "sub") else 1
    if b.is_fixed and b.scalar == neutral and a.type == node.output.type:
        return a
    if node.op in ("add", "mul") and a.is_fixed and a.scalar == neutral and b.type == node.output.type:
        return b
    return None


@rules.on("pad")
def _drop_empty_padding(r: Rewriter, node: Node) -> Value | None:
    amounts = node.inputs[1]
    is_empty = amounts.is_fixed and amounts.content is not None and not amounts.content.any()
    return node.inputs[0] if is_empty else None


@rules.on("if")
def _take_known_branch(r: Rewriter, node: Node) -> list[Value] | None:
    condition, *captures = node.inputs
    if condition.scalar is None:
        return None
    branch = node.attrs["then_branch" if condition.scalar else "else_branch"]
    try:
        inline(Builder(), branch, captures)
    except ModelError:  # the run will report the error
        return None
    return inline(r, branch, captures)


@rules.on("pow")
def _expand_small_power(r: Rewriter, node: Node) -> Value | None:
    x, exponent = node.inputs
    if x.type != node.output.type or exponent.scalar not in (0.5, 2, 3):
        return None
    if exponent.scalar == 0.5:
        return r.op("sqrt", x)
    square = r.op("mul", x, x)
    return square if exponent.scalar == 2 else r.op("mul", square, x)


@rules.on("matmul")
def _take_in_transposes(r: Rewriter, node: Node) -> Value | None:
    for index, flag in enumerate(("transpose_a", "transpose_b")):
        inner = node.inputs[index].made_by("transpose")
        if inner and inner.attrs["perm"] == swap_last(inner.output.rank):
            return r.redo(node, *node.inputs[:index], inner.inputs[0], **{flag: not node.attrs[flag]})
    return None


@rules.on("add", fusion="add")
def _take_in_bias(r: Rewriter, node: Node) -> Value | None:
    for product, bias in node.inputs, node.inputs[::-1]:
        matmul = r.sole_producer(product, "matmul")
        if matmul and not matmul.inputs[2] and bias.shape == product.shape[-1:]:
            r.absorb(matmul)
            return r.redo(matmul, *matmul.inputs[:2], bias)
    return None


@rules.on("conv", fusion="padding")
def _take_in_padding(r: Rewriter, node: Node) -> Value | None:
    """Fuses a pad into a convolution, if it only adds zeros around the image."""
    transpose = node.inputs[0].made_by("transpose")  # a channels-last format has one before each layer
    pad = (transpose or node).inputs[0].made_by("pad")
    if not pad or node.attrs["padding"] != "explicit" or len(r.sources) > _MOST_PADS:
        return None
    x, amounts, fill = pad.inputs
    if amounts.content is None or not amounts.is_fixed or fill.scalar != 0:
        return None
    perm = transpose.attrs["perm"] if transpose else range(x.rank)
    before, after = amounts.content.reshape(2, -1)[:, list(perm)].tolist()
    if any(before[:2] + after[:2]) or min(before + after) < 0:
        return None
    added = before[2:] + after[2:]
    r.sources += pad.sources
    x = r.redo(transpose, x) if transpose else x
    return r.redo(node, x, pads=tuple(a + b for a, b in zip(added, node.attrs["pads"] or [0] * len(added))))


@rules.on("pad", fusion="padding")
def _take_in_cropping(r: Rewriter, node: Node) -> Value | None:
    """Fuses a crop into a transposed convolution, which then need not compute what is cut off."""
    layer, amounts = r.sole_producer(node.inputs[0], "conv_transpose"), node.inputs[1]
    if not layer or layer.inputs[3] or layer.attrs["padding"] != "explicit" or any(layer.attrs["pads"]):
        return None
    if amounts.content is None or not amounts.is_fixed or 0 in node.output.shape:
        return None
    before, after = (-amounts.content.reshape(2, -1)).tolist()
    if any(before[:2] + after[:2]) or min(before + after) < 0:
        return None
    ends = [cut - more for cut, more in zip(after[2:], layer.attrs["output_padding"] or [0] * len(after))]
    r.absorb(layer)
    pads = *before[2:], *(max(end, 0) for end in ends)
    return r.redo(layer, pads=pads, output_padding=tuple(max(-end, 0) for end in ends))


@rules.on("reshape")
def _merge_reshapes(r: Rewriter, node: Node) -> Value | None:
    inner, shape = node.inputs[0].made_by("reshape", "flatten", "unsqueeze"), node.output.shape
    if not inner or not dims.are_determined(shape):
        return None
    # A reshape that may fail stays, so that the error names it.
    if not dims.product(inner.inputs[0].shape) == dims.product(inner.output.shape) == dims.product(shape):
        return None
    return r.op("reshape", inner.inputs[0], shape, allow_zero=True)
