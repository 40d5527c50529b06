"""Ops that move blocks of space into the batch or the channels, and back."""

import math

from lite.graph.op import require
from lite.importers.findings import check_rank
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


def _block(n: Call) -> tuple[int, ...]:
    block = n.ints(1, "blocks") if n.op.endswith("ND") else (n.required("block_size"),) * 2
    require(len(block) < n[0].rank and min(block) > 0, "the blocks do not fit the input")
    check_rank(n[0].rank + len(block))
    return block


@converts("SpaceToBatch SpaceToBatchND", "block_size")
def _space_to_batch(n: Call) -> Term:
    x, block = n[0], _block(n)
    for axis, (before, after) in enumerate(zip(*amounts(n[-1], len(block))), 1):
        x = x.padded(before, after, axis)
    batch, *sizes = x.sizes()
    counts, rest, end = (
        [size / side for size, side in zip(sizes, block)],
        sizes[len(block) :],
        2 * len(block) + 1,
    )
    split: list[Term | int] = [size for pair in zip(counts, block) for size in pair]
    x = x.reshape([batch, *split, *rest])
    x = x.transpose(*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.rank))
    return x.reshape([batch * math.prod(block), *counts, *rest])


@converts("BatchToSpace BatchToSpaceND", "block_size")
def _batch_to_space(n: Call) -> Term:
    x, block = n[0], _block(n)
    batch, sizes, rank = x.size(0) / math.prod(block), x.sizes()[1:], len(block)
    x = x.reshape([*block, batch, *sizes])
    pairs = (each for axis in range(rank) for each in (rank + 1 + axis, axis))
    x = x.transpose(rank, *pairs, *range(2 * rank + 1, x.rank))
    x = x.reshape([batch, *(size * side for size, side in zip(sizes, block)), *sizes[rank:]])
    for axis, (before, after) in enumerate(zip(*amounts(n[-1], rank)), 1):
        x = x.padded(-before, -after, axis)
    return x
