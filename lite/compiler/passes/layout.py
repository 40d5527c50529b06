"""Moves transposes down the graph until they meet and cancel, so that a network stays channels-last."""

from __future__ import annotations

from collections.abc import Sequence

from lite.compiler.ir.ops import PANEL
from lite.compiler.passes import legalize
from lite.compiler.passes.legalize import channels_first, to_channels_first, to_channels_last
from lite.graph import Node, Rewriter, Rules, Value, dims
from lite.ops.checks import normal_axes
from lite.ops.elementwise import ELEMENTWISE
from lite.ops.reduction import REDUCE
from lite.ops.shaping import inverse
from lite.simplify import canonical, share

rules = Rules()


def _perm_of(value: Value) -> tuple[int, ...] | None:
    node = value.made_by("transpose")
    # A weight's gradient must end in the weight's layout, so moving its transpose could only add others.
    if not node or value.is_fixed or node.inputs[0].made_by("weight_grad"):
        return None
    perm: tuple[int, ...] = node.attrs["perm"]
    return perm


def _untransposed(r: Rewriter, value: Value, perm: tuple[int, ...]) -> Value:
    """Returns the tensor whose transpose by `perm` is `value`, after `value` is broadcast to that rank."""
    if all(size == 1 for size in value.shape):
        return value
    if value.rank < len(perm):
        value = r.op("unsqueeze", value, axes=tuple(range(len(perm) - value.rank)))
    return r.transpose(value, perm=inverse(perm))


def _common_perm(values: Sequence[Value], rank: int) -> tuple[int, ...] | None:
    """Returns a permutation that is worth undoing on all of `values`, if there is one."""
    for perm in filter(None, map(_perm_of, values)):
        is_free = all(_perm_of(v) == perm or v.is_fixed or all(size == 1 for size in v.shape) for v in values)
        # One more transpose is a fair price for keeping an image channels-last, as the next layer will want.
        if len(perm) == rank and (is_free or (rank > 3 and perm == channels_first(rank))):
            return perm
    return None


@rules.on(*ELEMENTWISE, "activation_grad")
def through_elementwise(r: Rewriter, node: Node) -> Value | None:
    perm = _common_perm(node.inputs, node.output.rank)
    if perm is None:
        return None
    return r.transpose(r.settle(node, [_untransposed(r, v, perm) for v in node.inputs]), perm=perm)


@rules.on("concat")
def _through_concat(r: Rewriter, node: Node) -> Value | None:
    perm = _common_perm(node.inputs, node.output.rank)
    if perm is None:
        return None
    parts = [r.transpose(part, perm=inverse(perm)) for part in node.inputs]
    return r.transpose(r.settle(node, parts, axis=perm[node.attrs["axis"]]), perm=perm)


@rules.on("batch_norm", "slice", "pad")
def _through_op_with_axes(r: Rewriter, node: Node) -> Value | None:
    perm = _perm_of(node.inputs[0])
    if perm is None:
        return None
    x = r.transpose(node.inputs[0], perm=inverse(perm))
    if node.op == "batch_norm":
        result = r.amend(node, x, shape=x.shape, axis=perm[node.attrs["axis"]])
    elif node.op == "slice":
        result = r.redo(node, x, axes=[perm[axis] for axis in node.attrs["axes"]])
    else:
        order = [half + axis for half in (0, x.rank) for axis in inverse(perm)]
        result = r.redo(node, x, r.op("gather", node.inputs[1], order))
    return r.transpose(result, perm=perm)


@rules.on("gather")
def _through_gather(r: Rewriter, node: Node) -> Value | None:
    """A gather by a vector of indices, as resizing and reflecting use, keeps the axes."""
    (x, indices), perm = node.inputs, _perm_of(node.inputs[0])
    if perm is None or indices.rank != 1:
        return None
    return r.transpose(r.redo(node, r.transpose(x, inverse(perm)), axis=perm[node.attrs["axis"]]), perm)


@rules.on(*REDUCE)
def _through_reduction(r: Rewriter, node: Node) -> Value | None:
    perm = _perm_of(node.inputs[0])
    if perm is None:
        return None
    axes = [perm[axis] for axis in normal_axes(node.attrs["axes"], len(perm))]
    result = r.redo(node, r.transpose(node.inputs[0], perm=inverse(perm)), axes=axes)
    kept = [axis for axis in perm if node.attrs["keep_dims"] or axis not in axes]
    return r.transpose(result, perm=[sorted(kept).index(axis) for axis in kept])


@rules.on("reshape")
def _through_merged_space(r: Rewriter, node: Node) -> Value | None:
    """Handles [batch, channels, *space] to [batch, channels, pixels], where an image becomes a sequence."""
    x = node.inputs[0]
    if x.rank < 4 or _perm_of(x) != channels_first(x.rank):
        return None
    batch, channels, pixels = *x.shape[:2], dims.product(x.shape[2:])
    if node.output.shape != (batch, channels, pixels) or not dims.are_determined(node.output.shape):
        return None
    return to_channels_first(
        r, r.op("reshape", to_channels_last(r, x), (batch, pixels, channels), allow_zero=True)
    )


@rules.on("reshape")
def _through_norm_of_all(r: Rewriter, node: Node) -> Value | None:
    """A group norm of one group takes each sample whole, so the order of its elements does not matter."""
    norm = r.sole_producer(node.inputs[0], "layer_norm")
    flatten = norm and norm.inputs[0].made_by("reshape")
    if not (norm and flatten) or any(norm.inputs[1:]):
        return None
    x, flat = flatten.inputs[0], flatten.output
    perm = _perm_of(x)
    if not perm or perm[0] or x.shape != node.output.shape or not dims.are_determined(x.shape):
        return None
    if dims.product(flat.shape[: norm.attrs["axis"]]) != x.shape[0]:
        return None
    x = r.transpose(x, inverse(perm))
    normal = r.redo(norm, r.redo(flatten, x, flat.shape, allow_zero=True))
    return r.transpose(r.redo(node, normal, x.shape, allow_zero=True), perm)


@rules.on("transpose")
def _into_expand(r: Rewriter, node: Node) -> Value | None:
    """Moves a transpose up through an expand, since the expand's input is the smaller tensor."""
    expand, perm = node.inputs[0].made_by("expand"), node.attrs["perm"]
    if not expand or not dims.are_determined(node.output.shape):
        return None
    return r.op("expand", _untransposed(r, expand.inputs[0], inverse(perm)), node.output.shape)


@rules.on("conv")
def _channel_multiplier(r: Rewriter, node: Node) -> Value | None:
    """Where each channel makes a few of its own, a depthwise layer on repeated channels fills the vectors."""
    x, weight, bias = node.inputs
    (outputs, depth, *_), groups = weight.sizes, node.attrs["groups"]
    if depth > 1 or groups == 1 or not 1 < outputs // groups < PANEL or not dims.are_determined(x.shape):
        return None
    pixels = to_channels_last(r, x)
    copies = r.op("expand", r.op("unsqueeze", pixels, axes=(-1,)), (*pixels.shape, outputs // groups))
    repeated = r.op("reshape", copies, (*pixels.shape[:-1], outputs), allow_zero=True)
    return r.redo(node, to_channels_first(r, repeated), weight, bias, groups=outputs)


# Legalizing in the same sweep lets the transposes that it adds cancel at once.
all_rules = Rules(canonical.transposes, rules, legalize.rules, share.rules)
