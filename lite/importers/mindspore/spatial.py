"""Convolutions, pools and the other primitives on images, which are channels-last."""

from collections.abc import Sequence
from typing import Any

from lite.graph.op import require
from lite.importers import images
from lite.importers.findings import Unsupported
from lite.importers.mindspore.converters import Attrs, choice, converts, entries, known, onnx
from lite.importers.mindspore.schema import NCHW, NHWC
from lite.importers.operators.terms import Term, number, vector

_EXPLICIT, _SAME = 0, 1


def _first(x: Term) -> Term:
    require(x.rank == 4, "it needs an image of four axes")
    return Term(x.b, images.channels_first(x.b, x.value))


def _last(x: Term) -> Term:
    return Term(x.b, images.channels_last(x.b, x.value))


def _window(a: Attrs, strides: Sequence[int], pads: Sequence[int]) -> dict[str, Any]:
    require(0 <= a["pad_mode"] <= 2, "its padding mode is unknown")
    top, bottom, left, right = pads if pads and a["pad_mode"] == _EXPLICIT else (0, 0, 0, 0)
    dilations = a.get("dilation", ())[-2:]
    return images.window(strides[-2:], dilations, a["pad_mode"] == _SAME, (top, left, bottom, right))


def _filters(weight: Term) -> Term:
    if not weight.value.is_static:
        raise Unsupported("a convolution with free dimensions in its weight")
    return Term(weight.b, images.rearranged(weight.b, weight.value, "OHWI", "OIHW"))


@converts("Conv2DFusion")
def _conv(a: Attrs, x: Term, weight: Term, *bias: Term) -> Term:
    window = _window(a, a["stride"], a["pad_list"])
    return _last(_first(x).op("conv", _filters(weight), *bias, groups=a["group"] or 1, **window))


@converts("Conv2dTransposeFusion")
def _conv_transpose(a: Attrs, x: Term, weight: Term, bias: Term | None = None) -> Term:
    window = _window(a, a["stride"], a["pad_list"])
    padding = {"auto_pad": "SAME_UPPER"} if a["pad_mode"] == _SAME else {"pads": window["pads"]}
    attrs = {"strides": window["strides"], "dilations": window["dilations"], "group": a["group"] or 1}
    extra = a["output_paddings"] or (0, 0)
    return _last(
        onnx("ConvTranspose", _first(x), _filters(weight), bias, output_padding=extra, **attrs, **padding)
    )


@converts("MaxPoolFusion AvgPoolFusion")
def _pool(a: Attrs, x: Term) -> Term:
    is_max = a["op"] == "MaxPoolFusion"
    if a["global"]:
        return _last(onnx("GlobalMaxPool" if is_max else "GlobalAveragePool", _first(x)))
    attrs = {"kernel": a["kernel_size"][-2:], **_window(a, a["strides"], a["pad"])}
    is_ceil = choice((False, True), a["round_mode"], "rounding mode") and a["pad_mode"] != _SAME
    return _last(_first(x).op("max_pool" if is_max else "average_pool", ceil_mode=is_ceil, **attrs))


def _new_size(a: Attrs, x: Term, size: Term | None) -> list[Term]:
    """`size` holds lengths or scales, for the height and width or for every axis."""
    if not size:
        return [number(x.b, a["new_height"]), number(x.b, a["new_width"])]
    if size.rank == 4:  # an image whose size to take
        return size.sizes()[1:3]
    given = known(size, "scales") if size.value.dtype.kind == "f" else entries(size)
    require(len(given) in (1, 2, 4), "it needs one, two or four sizes")
    pair = given[1:3] if len(given) == 4 else [given[0], given[-1]]
    return [n if isinstance(n, Term) else _scaled(x.size(axis), n) for axis, n in enumerate(pair, 1)]


def _scaled(size: Term, scale: float) -> Term:
    return size * int(scale) if scale.is_integer() else (size.cast("float32") * scale + 0.5).cast("int64")


@converts("Resize")
def _resize(a: Attrs, x: Term, size: Term | None = None) -> Term:
    if a["preserve_aspect_ratio"] or a["exclude_outside"]:
        raise Unsupported("Resize that keeps the aspect ratio, or excludes what lies outside")
    mode = choice(("linear", "nearest", "cubic"), a["method"], "resizing method")
    transforms = ("asymmetric", "align_corners", "half_pixel")
    transform = choice(transforms, a["coordinate_transform_mode"], "coordinate transform")
    # The runtime rounds by the transform, whatever the node's nearest_mode.
    rounding = "round_prefer_ceil" if transform == "align_corners" else "floor"
    attrs = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": rounding}
    lengths = vector(x.b, _new_size(a, x, size))
    return onnx("Resize", x, None, None, lengths, axes=(1, 2), cubic_coeff_a=a["cubic_coeff"], **attrs)


@converts("DepthToSpace SpaceToDepth")
def _depth_and_space(a: Attrs, x: Term) -> Term:
    return _last(onnx(a["op"], _first(x), blocksize=a["block_size"], mode=a.get("mode") or "DCR"))


def _blocks(a: Attrs, given: Sequence[Term], edges: str) -> list[int]:
    """The block's height and width, and then the amounts at the top, bottom, left and right."""
    numbers = [n for each in given for n in known(each, "blocks")] or [*a["block"], *a[edges]]
    require(len(numbers) == 6 and min(numbers[:2]) > 0, "it needs a block of two sizes, and four edges")
    return numbers


@converts("SpaceToBatch SpaceToBatchND")
def _space_to_batch(a: Attrs, x: Term, *given: Term) -> Term:
    high, wide, top, bottom, left, right = _blocks(a, given, "paddings")
    x = x.op("pad", [0, top, left, 0, 0, bottom, right, 0])
    batch, height, width, depth = x.sizes()
    blocks = x.reshape([batch, height / high, high, width / wide, wide, depth]).transpose(2, 4, 0, 1, 3, 5)
    return blocks.reshape([batch * high * wide, height / high, width / wide, depth])


@converts("BatchToSpace BatchToSpaceND")
def _batch_to_space(a: Attrs, x: Term, *given: Term) -> Term:
    high, wide, top, bottom, left, right = _blocks(a, given, "crops")
    total, height, width, depth = x.sizes()
    batch = total / (high * wide)
    blocks = x.reshape([high, wide, batch, height, width, depth]).transpose(2, 3, 0, 4, 1, 5)
    whole = blocks.reshape([batch, height * high, width * wide, depth])
    return whole.padded(-top, -bottom, 1).padded(-left, -right, 2)


@converts("FormatTranspose")
def _format_transpose(a: Attrs, x: Term) -> Term:
    if not {a["src_format"], a["dst_format"]} <= {NCHW, NHWC}:
        raise Unsupported("FormatTranspose between layouts other than NCHW and NHWC")
    return x if a["src_format"] == a["dst_format"] else _first(x) if a["dst_format"] == NCHW else _last(x)
