"""Ops that move blocks of space into the batch or the channels, and back."""

from lite.graph.op import require
from lite.importers.idioms.movement import batch_to_space, space_to_batch
from lite.importers.images import window
from lite.importers.operators.terms import Term, number
from lite.importers.operators.windows import channels_first, channels_last, slides
from lite.importers.tensorflow.layers import is_channels_first
from lite.importers.tensorflow.node import Call, converts
from lite.importers.tensorflow.shapes import amounts


@converts("SpaceToDepth DepthToSpace", "block_size", data_format=["NHWC", "NCHW"])
def _between_space_and_depth(n: Call) -> Term:
    if is_channels_first(n):
        return n.onnx(n.op, n[0], blocksize=n.required("block_size"))
    return channels_last(n.onnx(n.op, channels_first(n[0]), blocksize=n.required("block_size")))


@converts("ExtractImagePatches", "ksizes strides rates", padding=["SAME", "VALID"])
def _patches(n: Call) -> Term:
    x, settings = n[0], [n.required(name) for name in ("ksizes", "strides", "rates")]
    require(x.rank == 4 and all(each[::3] == [1, 1] for each in settings), "its windows must be over space")
    kernel, strides, rates = (each[1:3] for each in settings)
    down, across = slides(channels_first(x), kernel, window(strides, rates, n.required("padding") == "SAME"))
    for axis, slide in (2, across), (1, down):
        places = (slide.out.positions() * slide.stride).along(0, 2)
        places += number(n.b, slide.taps).positions() * slide.dilation
        x = x.padded(slide.before, slide.after, axis).op("gather", places, axis=axis)
    x = x.transpose(0, 1, 3, 2, 4, 5)
    return x.reshape([*x.sizes()[:3], x.count(range(3, 6))])


@converts("SpaceToBatch SpaceToBatchND BatchToSpace BatchToSpaceND", "block_size")
def _between_space_and_batch(n: Call) -> Term:
    block = n.ints(1, "blocks") if n.op.endswith("ND") else (n.required("block_size"),) * 2
    move = space_to_batch if n.op.startswith("Space") else batch_to_space
    return move(n[0], block, amounts(n[-1], len(block)))
