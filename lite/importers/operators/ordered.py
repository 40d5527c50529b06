"""Running sums, selection, scattering and random numbers."""

import math
import struct
import zlib

import numpy as np

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.findings import Unsupported
from lite.importers.operators.axes import Around, is_computed
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term, filled, number, vector
from lite.importers.operators.types import element_dtype
from lite.ops.checks import normal_axis, require_shape
from lite.ops.shaping import inverse

_START = np.iinfo(np.int64).min
_COMBINE = {"none": "", "add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}


def _size(b: Builder, x: Value, axis: int) -> Value:
    return b.op("gather", b.op("shape", x), axis)


def _count_to(b: Builder, limit: Value) -> Value:
    return b.op("range", 0, limit, 1)


def _last(x: Value, axis: int) -> tuple[int, ...]:
    """The permutation that makes `axis` the last."""
    axis = normal_axis(axis, x.rank)
    return (*range(axis), *range(axis + 1, x.rank), axis)


@converts("CumSum", "exclusive reverse")
def _cumsum(b: Builder, n: Source) -> Value:
    x, reverse = n[0], bool(n.attrs.get("reverse"))
    if is_computed(n[1]):
        x, axis = Term(b, x).reshape(Around(Term(b, x), Term(b, n[1])).sizes).value, 1
    else:
        (axis,) = n.constant_ints(1, "axis") or ()
    if n.attrs.get("exclusive"):  # each element moves on by one, which subtracting it again would not equal
        pads = [0] * (2 * x.rank)
        pads[normal_axis(axis, x.rank) :: x.rank] = (-1, 1) if reverse else (1, -1)
        x = b.op("pad", x, pads)
    sums = Term(b, x).op("cumsum", axis=axis, reverse=reverse)
    return (sums.reshape_like(Term(b, n[0])) if is_computed(n[1]) else sums).value


@converts("TopK", "axis largest sorted k", outputs=2)
def _top_k(b: Builder, n: Source) -> list[Value]:
    perm = _last(n[0], n.attrs.get("axis", -1))
    k = b.op("reshape", n[1], [1]) if n[1] else [n.required("k")]
    results = b.node(
        "top_k", [b.op("transpose", n[0], perm=perm), k], {"smallest": not n.attrs.get("largest", 1)}
    )
    return [b.op("transpose", result, perm=inverse(perm)) for result in results]


@converts("ArgMax ArgMin", "axis keepdims select_last_index")
def _arg_extreme(b: Builder, n: Source) -> Value:
    perm, takes_last = _last(n[0], n.attrs.get("axis", 0)), n.attrs.get("select_last_index")
    x = b.op("transpose", n[0], perm=perm)
    if takes_last:
        x = b.op("slice", x, [-1], [_START], axes=(-1,), steps=(-1,))
    position = b.node("top_k", [x, [1]], {"smallest": n.op == "ArgMin"})[1]
    if takes_last:
        position = b.op("sub", b.op("sub", _size(b, x, -1), 1), position)
    if n.attrs.get("keepdims", 1):
        return b.op("transpose", position, perm=inverse(perm))
    return b.op("squeeze", position, axes=(-1,))


def true_places(b: Builder, flags: Value) -> Value:
    """Where a vector of bools is true. Each such place is put at its number among them, and the rest at 0."""
    ones = b.op("cast", flags, to="int64")
    counts = b.op("cumsum", b.op("pad", ones, [1, 0]))
    numbers = b.op("mul", b.op("slice", counts, [1], [-_START - 1], axes=(0,), steps=(1,)), ones)
    places = b.op("scatter", counts, numbers, _count_to(b, _size(b, flags, 0)))
    return b.op("slice", places, [1], b.op("add", b.op("gather", counts, [-1]), 1), axes=(0,), steps=(1,))


@converts("NonZero")
def _non_zero(b: Builder, n: Source) -> Value:
    x = n[0]
    rest = b.op("unsqueeze", true_places(b, b.op("cast", b.op("reshape", x, [-1]), to="bool")), axes=(0,))
    if not x.rank:  # a scalar's one place has no coordinates
        return Term(b, rest).between(0, 0, 0).value
    coordinates = []
    for axis in range(x.rank - 1, 0, -1):
        outer = b.op("div", rest, _size(b, x, axis))
        coordinates.append(b.op("sub", rest, b.op("mul", outer, _size(b, x, axis))))
        rest = outer
    return b.op("concat", rest, *coordinates[::-1])


@converts("Compress", "axis")
def _compress(b: Builder, n: Source) -> Value:
    require(n[1].rank == 1, "its condition must be a vector")
    x = n[0] if "axis" in n.attrs else b.op("reshape", n[0], [-1])
    return b.op("gather", x, true_places(b, n[1]), axis=n.attrs.get("axis", 0))


def _scattered_mean(table: Term, rows: Term, updates: Term) -> Term:
    """Of each row and its updates. Dividing first keeps the sum from overflowing. Integers round down."""
    dtype, one = table.value.dtype, number(table.b, 1)
    require(dtype.kind != "b" and dtype == updates.value.dtype, "a mean needs numbers of one type")
    wide = f"{dtype.name.rstrip('0123456789')}{32 if dtype.kind == 'f' and dtype.itemsize < 8 else 64}"
    counts = filled(one, [table.size(0), 1]).op(
        "scatter", rows, filled(one, [rows.size(0), 1]), combine="add"
    )
    counts = counts.cast(wide)
    parts = (table.cast(wide), counts), (updates.cast(wide), counts.op("gather", rows))

    def summed(own: Term, added: Term) -> Term:
        return own.op("scatter", rows, added, combine="add")

    mean = summed(*(x / count for x, count in parts))
    if dtype.kind != "f":
        rest = summed(*(x - x / count * count for x, count in parts))
        mean += (rest - rest % counts) / counts
    return mean.cast_like(table)


def _scatter_at(b: Builder, n: Source, coordinates: list[Value]) -> Value:
    """Scatters along the first axes of the data, given an index for each that broadcasts to the updates'."""
    x, depth = n[0], len(coordinates)
    rows = None
    for axis, indices in enumerate(coordinates):
        # Looking an index up in a count checks it, and counts a negative one from the end.
        checked = b.op("gather", _count_to(b, _size(b, x, axis)), indices)
        rows = checked if rows is None else b.op("add", b.op("mul", rows, _size(b, x, axis)), checked)
    require(rows is not None, "its indices name no axis")
    assert rows is not None
    table, updates = b.op("flatten", x, axis=depth), b.op("flatten", n[2], axis=n[2].rank - x.rank + depth)
    flat = b.op("squeeze", b.op("flatten", rows, axis=0), axes=(0,))
    if n.attrs.get("reduction") == "mean":
        result = _scattered_mean(Term(b, table), Term(b, flat), Term(b, updates)).value
    else:
        result = b.op("scatter", table, flat, updates, combine=_COMBINE[n.attrs.get("reduction", "none")])
    return b.op("reshape", result, b.op("shape", x), allow_zero=True)


@converts("ScatterND", reduction=[*_COMBINE, "mean"])
def _scatter_nd(b: Builder, n: Source) -> Value:
    depth = n[1].shape[-1]
    if not isinstance(depth, int):
        raise Unsupported("ScatterND with indices of a free length")
    require(depth <= n[0].rank, "its indices name more axes than the data have")
    return _scatter_at(b, n, [b.op("gather", n[1], axis, axis=-1) for axis in range(depth)])


@converts("Scatter ScatterElements", "axis", reduction=[*_COMBINE, "mean"])
def _scatter_elements(b: Builder, n: Source) -> Value:
    indices, rank = n[1], n[0].rank
    require(indices.rank == n[2].rank == rank, "the data, indices and updates differ in rank")
    coordinates = [
        b.op("unsqueeze", _count_to(b, _size(b, indices, axis)), axes=tuple(range(1, rank - axis)))
        for axis in range(rank)
    ]
    coordinates[normal_axis(n.attrs.get("axis", 0), rank)] = indices
    return _scatter_at(b, n, coordinates)


@converts("TensorScatter", "axis", mode=("linear", "circular"))
def _tensor_scatter(b: Builder, n: Source) -> Value:
    cache, update = Term(b, n[0]), Term(b, n[1])
    axis = normal_axis(n.attrs.get("axis", -2), cache.rank)
    require(axis > 0 and update.rank == cache.rank, "the axis is the batch's, or the ranks differ")
    require_shape(n[1], (*n[0].shape[:axis], n[1].shape[axis], *n[0].shape[axis + 1 :]), "the update")
    require_shape(n[2], n[0].shape[:1], "the write indices")
    size, places = cache.size(axis), update.size(axis).positions()
    if n[2]:
        places += Term(b, n[2]).cast("int64").along(0, 3)
    places = places % size if n.attrs.get("mode") == "circular" else places.checked_below(size)
    lines = cache.count(range(axis)).positions().reshape([cache.size(0), cache.count(range(1, axis)), 1])
    table, rows = (x.op("flatten", axis=axis + 1) for x in (cache, update))
    return table.op("scatter", (lines * size + places).flat(), rows).reshape_like(cache).value


def _seed(b: Builder, n: Source) -> int:
    """Without a seed the node's name stands for one."""
    return zlib.crc32(struct.pack("<d", n.attrs["seed"]) if "seed" in n.attrs else b.sources[0].encode())


@converts("Multinomial", "sample_size seed", dtype=(6, 7))
def _multinomial(b: Builder, n: Source) -> Value:
    """A draw's class is the number of running sums of the chances that lie below it."""
    x, samples = Term(b, n[0]), n.attrs.get("sample_size", 1)
    require(x.rank == 2, "it needs a row of scores for each sample")
    sums = x.cast("float32").op("softmax").op("cumsum", axis=1).op("unsqueeze", axes=(1,))
    draws = vector(b, [x.size(0), samples, 1]).op("random", seed=_seed(b, n))
    passed = sums < draws * sums.between(-1, x.size(1), 2)  # rounding leaves the last sum a little off 1
    dtype = element_dtype(n.attrs.get("dtype", 6))
    return passed.cast(dtype.name).op("reduce_sum", axes=(2,), keep_dims=False).value


@converts("RandomUniform RandomUniformLike", "dtype seed shape low high")
@converts("RandomNormal RandomNormalLike", "dtype seed shape mean scale")
def _random(b: Builder, n: Source) -> Value:
    shape = b.op("shape", n[0]) if n[0] else n.required("shape")
    dtype = element_dtype(n.attrs["dtype"]) if "dtype" in n.attrs else n[0].dtype
    seed = _seed(b, n)
    draws = b.op("random", shape, seed=seed)
    if "Normal" in n.op:  # Box and Muller's transform
        angles = b.op("mul", b.op("random", shape, seed=seed + 1), 2 * math.pi)
        draws = b.op("mul", b.op("sqrt", b.op("mul", b.op("log", draws), -2)), b.op("cos", angles))
        offset, scale = n.attrs.get("mean", 0), n.attrs.get("scale", 1)
    else:
        offset, scale = n.attrs.get("low", 0), n.attrs.get("high", 1) - n.attrs.get("low", 0)
    return b.op("cast", b.op("add", b.op("mul", draws, scale), offset), to=dtype.name)
