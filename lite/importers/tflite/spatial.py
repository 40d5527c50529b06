"""Operators that resize an image, or trade its space for depth or for batch."""

from __future__ import annotations

from lite.graph import ABSENT
from lite.graph.op import require
from lite.importers.idioms.movement import (
    batch_to_space,
    space_to_batch,
)
from lite.importers.operators.terms import Term
from lite.importers.tflite.call import Call, converts


@converts("RESIZE_BILINEAR", "height width align_corners:? half_pixel_centers:?")
def _bilinear(n: Call) -> Term:
    aligns, halves = n.options["align_corners"], n.options["half_pixel_centers"]
    require(not (aligns and halves), "it cannot both align corners and have half-pixel centres")
    mode = "align_corners" if aligns else "half_pixel" if halves else "asymmetric"
    x, size = n[0], n.sizes(1).op("reshape", [2])
    return n.onnx(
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


@converts("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def _trade_batch(n: Call) -> Term:
    block, move = n.ints(1, "block sizes"), space_to_batch if n.op.startswith("SPACE") else batch_to_space
    return move(n[0], block, n.sizes(2).op("reshape", [-1]).entries(2 * len(block)))
