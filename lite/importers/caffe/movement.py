"""Layers that reshape, cut and join blobs."""

import itertools

from lite.graph.op import require
from lite.importers.caffe.call import MANY, Call, converts
from lite.importers.caffe.fields import Fields
from lite.importers.findings import check_rank
from lite.importers.operators.terms import Term, vector


@converts("Split")
def _split(n: Call, p: Fields) -> list[Term]:
    return [n.x] * n.top_count


@converts("Concat", "concat", most=MANY)
def _concat(n: Call, p: Fields) -> Term:
    return n.x.op("concat", *n.bottoms[1:], axis=n.axis(p, p.get("concat_dim", 1)))


@converts("Slice", "slice")
def _slice(n: Call, p: Fields) -> list[Term]:
    x, axis, points = n.x, n.axis(p, p.get("slice_dim", 1)), p.all("slice_point", int)
    if points:
        require(len(points) == n.top_count - 1, "it needs a slice_point between each two tops")
        require(all(a < b for a, b in itertools.pairwise([0, *points])), "its slice points must rise")
        size = x.value.shape[axis]
        require(not isinstance(size, int) or points[-1] < size, "a slice_point is past the end")
        return [x.between(a, b, axis) for a, b in itertools.pairwise([0, *points, 1 << 62])]
    length = x.size(axis) / n.top_count
    whole = x.with_size(axis, length * n.top_count)
    return [whole.between(length * i, length * (i + 1), axis) for i in range(n.top_count)]


@converts("Crop", "crop", least=2)
def _crop(n: Call, p: Fields) -> Term:
    (x, like), axes = n.bottoms, tuple(range(n.axis(p, 2), n.x.rank))
    offsets = p.all("offset", int) or [0]
    offsets *= len(axes) if len(offsets) == 1 else 1
    require(like.rank == x.rank, "its bottoms must have one rank")
    require(len(offsets) == len(axes) and min(offsets) >= 0, "it needs one offset, or one for each axis")
    ends = vector(n.b, [like.size(axis) + offset for axis, offset in zip(axes, offsets)])
    cut = x.op("slice", offsets, ends, axes=axes, steps=(1,) * len(axes))
    # The reshape fails where the slice was clamped.
    return cut.reshape([(like if axis in axes else cut).size(axis) for axis in range(x.rank)])


@converts("Reshape", "reshape")
def _reshape(n: Call, p: Fields) -> Term:
    x, start, count = n.x, p.get("axis", 0), p.get("num_axes", -1)
    start += (x.rank + 1) * (start < 0)
    end = x.rank if count == -1 else start + count
    require(0 <= start <= end <= x.rank, "its axes do not fit its input")
    given = [*[0] * start, *p.message("shape").all("dim", int)]
    check_rank(len(given) + x.rank - end)
    require(all(given[x.rank :]), "it keeps a size that its input lacks")
    if given and given[0] > 0 and end == x.rank:
        return x.op("reshape", given)  # `input_shapes` can find a batch size that is written into a literal
    sizes = [size or x.size(axis) for axis, size in enumerate(given)]
    return x.op("reshape", vector(n.b, [*sizes, *x.sizes()[end:]]))


@converts("Flatten", "flatten")
def _flatten(n: Call, p: Fields) -> Term:
    x, start, end = n.x, n.axis(p), n.axis(p, -1, "end_axis") + 1
    require(start < end, "its end_axis is before its axis")
    if (start, end) == (1, x.rank):
        return x.op("flatten")
    return x.reshape([*x.sizes()[:start], x.count(range(start, end)), *x.sizes()[end:]])


@converts("Tile", "tile")
def _tile(n: Call, p: Fields) -> Term:
    axis, tiles = n.axis(p), p.positive("tiles")
    return n.onnx("Tile", n.x, vector(n.b, [tiles if each == axis else 1 for each in range(n.x.rank)]))


@converts("Permute", "permute")
def _permute(n: Call, p: Fields) -> Term:
    order = p.all("order", int)
    return n.x.transpose(*order, *(axis for axis in range(n.x.rank) if axis not in order))


@converts("ShuffleChannel", "shuffle_channel")
def _shuffle_channel(n: Call, p: Fields) -> Term:
    x, groups = n.image(), p.positive("group", 1)
    batch, channels, *space = x.sizes()
    return x.reshape([batch, groups, channels / groups, *space]).transpose(0, 2, 1, 3, 4).reshape_like(x)


@converts("BatchReindex", least=2)
def _batch_reindex(n: Call, p: Fields) -> Term:
    x, indices = n.bottoms
    require(indices.rank == 1, "its indices must be a vector")
    return x.op("gather", indices.cast("int64").checked_below(x.size(0)))


@converts("Filter", least=2, most=MANY)
def _filter(n: Call, p: Fields) -> list[Term]:
    *blobs, selector = n.bottoms
    kept = n.onnx("NonZero", selector.reshape([n.x.size(0)])).flat()
    return [x.op("gather", kept) for x in blobs]
