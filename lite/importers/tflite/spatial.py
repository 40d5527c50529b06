"""Operators that resize an image, or trade its space for depth or for batch."""

from __future__ import annotations

from lite.graph import ABSENT
from lite.graph.op import require
from lite.importers.operators.terms import Term, vector
from lite.importers.tflite.call import Call, converts


@converts("RESIZE_BILINEAR", "height width align_corners:? half_pixel_centers:?")
def _bilinear(n: Call) -> Term:
    aligns, halves = n.options["align_corners"], n.options["half_pixel_centers"]
    require(not (aligns and halves), "it cannot both align corners and have half-pixel centres")
    mode = "align_corners" if aligns else "half_pixel" if halves else "asymmetric"
    x, size = n[0], n.sizes(1).op("reshape", [2])
    return n.standard(
        "Resize", x, ABSENT, ABSENT, size, axes=(1, 2), mode="linear", coordinate_transformation_mode=mode
    )


@converts("RESIZE_NEAREST_NEIGHBOR", "align_corners:? half_pixel_centers:?")
def _nearest(n: Call) -> Term:
    """ONNX divides by the inverse of this ratio, which in float32 can pick another neighbour."""
    x, aligns = n[0], n.options["align_corners"]
    for axis, length in enumerate(n.sizes(1).op("reshape", [2]).entries(2), 1):
        old, new = x.size(axis).cast("float32"), length.cast("float32")
        ratio = (new > 1).choose((old - 1) / (new - 1).at_least(1), old) if aligns else old / new
        places = (length.positions().cast("float32") + 0.5 * n.options["half_pixel_centers"]) * ratio
        nearest = (places + 0.5 if aligns else places).cast("int64")
        x = x.op("gather", nearest.at_most(x.size(axis) - 1), axis=axis)
    return x


@converts("DEPTH_TO_SPACE SPACE_TO_DEPTH", "block:i")
def _trade_depth(n: Call) -> Term:
    x, block = n[0], n.options["block"]
    require(x.rank == 4 and block > 0, "it needs four axes and a positive block size")
    batch, height, width, depth = x.sizes()
    if n.op == "DEPTH_TO_SPACE":
        rows = x.reshape([batch * height, width, block, depth / block])
        return rows.transpose(0, 2, 1, 3).reshape([batch, height * block, width * block, depth / block**2])
    rows = x.reshape([batch * (height / block), block, width / block, block * depth])
    return rows.transpose(0, 2, 1, 3).reshape([batch, height / block, width / block, depth * block**2])


def _blocks_and_margins(n: Call, x: Term) -> tuple[tuple[int, ...], Term]:
    """The margins are as the pad op takes them."""
    blocks = n.ints(1, "block sizes")
    require(x.rank == len(blocks) + 2 and min(blocks) > 0, "it needs a positive block for each axis of space")
    amounts = n.sizes(2).op("reshape", [-1]).entries(2 * len(blocks))
    return blocks, vector(n.b, [0, *amounts[::2], 0, 0, *amounts[1::2], 0])


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(n: Call) -> Term:
    x = n[0]
    blocks, pads = _blocks_and_margins(n, x)
    batch, *space, depth = (x := x.op("pad", pads, 0)).sizes()
    counts, last = [size / block for size, block in zip(space, blocks)], 2 * len(blocks) + 1
    x = x.reshape([batch, *(size for pair in zip(counts, blocks) for size in pair), depth])
    return x.transpose(*range(2, last, 2), 0, *range(1, last, 2), last).reshape([-1, *counts, depth])


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(n: Call) -> Term:
    x = n[0]
    blocks, crops = _blocks_and_margins(n, x)
    (_, *space, depth), count = x.sizes(), len(blocks)
    pairs = (axis for index in range(count) for axis in (count + 1 + index, index))
    x = x.reshape([*blocks, -1, *space, depth]).transpose(count, *pairs, 2 * count + 1)
    x = x.reshape([x.size(0), *(size * block for size, block in zip(space, blocks)), depth])
    return x.op("pad", -crops, 0)
