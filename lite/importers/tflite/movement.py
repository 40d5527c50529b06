"""Operators that shape, join, cut and pad tensors."""

from __future__ import annotations

import functools

import numpy as np

from lite.graph import Value
from lite.graph.op import require
from lite.importers.findings import check_rank
from lite.importers.operators import operator_results
from lite.importers.operators.terms import Term, filled, number, vector
from lite.importers.tflite.call import Call, converts
from lite.ops.checks import normal_axis

_END = np.iinfo(np.int64).max


def length_of(x: Term) -> int:
    require(x.rank == 1 and x.value.is_static, "it needs a vector of a fixed length")
    check_rank(x.value.count)
    return x.value.count


@converts("RESHAPE", "new_shape:[i]")
def _reshape(n: Call) -> Term:
    if n.has(1) and n.stored(1).rank == 1:
        length_of(n.stored(1))
        return n[0].op("reshape", n.sizes(1), allow_zero=True)
    shape = n.options["new_shape"]
    return n[0].reshape(() if shape == (0,) else shape)  # as old converters wrote a scalar's


@converts("SQUEEZE", "axes:[i]")
def _squeeze(n: Call) -> Term:
    x = n[0]
    if not n.options["axes"]:
        return n.standard("Squeeze", x)
    return x.op("squeeze", axes=tuple(sorted({normal_axis(axis, x.rank) for axis in n.options["axes"]})))


@converts("EXPAND_DIMS")
def _expand_dims(n: Call) -> Term:
    return n.standard("Unsqueeze", n[0], [n.axis(1)])


@converts("TRANSPOSE")
def _transpose(n: Call) -> Term:
    x = n[0]
    return x.transpose(*(normal_axis(axis, x.rank) for axis in n.ints(1, "axes")))


@converts("SHAPE")
def _shape(n: Call) -> Term:
    return n.stored(0).op("shape")


@converts("RANK")
def _rank(n: Call) -> Term:
    return number(n.b, n.stored(0).rank)


@converts("CONCATENATION", "axis:i activation:b")
def _concatenation(n: Call) -> Term:
    first, *rest = n.all()
    return first.op("concat", *rest, axis=n.options["axis"])


@converts("PACK", "count axis:i")
def _pack(n: Call) -> Term:
    first, *rest = (n.standard("Unsqueeze", x, [n.options["axis"]]) for x in n.all())
    return first.op("concat", *rest, axis=n.options["axis"])


def _parts(n: Call, x: Term, axis: int, sizes: list[Term]) -> list[Term]:
    parts = operator_results(n.b, "Split", len(sizes), x.value, vector(n.b, sizes).value, axis=axis)
    return [Term(n.b, part) for part in parts]


@converts("UNPACK", "count axis:i")
def _unpack(n: Call) -> list[Term]:
    axis = n.options["axis"]
    parts = _parts(n, n[0], axis, [number(n.b, 1)] * len(n.node.targets))
    return [part.op("squeeze", axes=(axis,)) for part in parts]


@converts("SPLIT")
def _split(n: Call) -> list[Term]:
    x, count = n[1], len(n.node.targets)
    axis = normal_axis(n.axis(0), x.rank)
    return _parts(n, x, axis, [x.size(axis) / count] * count)


@converts("SPLIT_V")
def _split_v(n: Call) -> list[Term]:
    x, sizes = n[0], n.sizes(1).entries(len(n.node.targets))
    axis = normal_axis(n.axis(2), x.rank)
    rest = functools.reduce(Term.__sub__, sizes, x.size(axis)) - 1
    return _parts(n, x, axis, [_or_rest(size, rest) for size in sizes])


def _or_rest(size: Term, rest: Term) -> Term:
    """A size of -1 takes what is left."""
    if size.value.scalar is None:
        return (size < 0).choose(rest, size)
    return rest if size.value.scalar == -1 else size


@converts("SLICE")
def _slice(n: Call) -> Term:
    x = n[0]
    starts, sizes = n.sizes(1).entries(x.rank), n.sizes(2).entries(x.rank)
    rests = [x.size(axis) - start for axis, start in enumerate(starts)]
    ends = vector(n.b, [start + _or_rest(size, rest) for start, size, rest in zip(starts, sizes, rests)])
    return x.op("slice", n.sizes(1), ends, axes=tuple(range(x.rank)), steps=(1,) * x.rank)


@converts("STRIDED_SLICE", "begin:i end:i ellipsis:i new_axis:i shrink:i offset:?")
def _strided_slice(n: Call) -> Term:
    x, steps = n[0], n.ints(3, "strides")
    begins, ends = n.sizes(1).entries(len(steps)), n.sizes(2).entries(len(steps))

    def marks(mask: str, index: int) -> bool:
        return bool(n.options[mask] >> index & 1)

    axis = 0
    for index, (begin, end, step) in enumerate(zip(begins, ends, steps)):
        if marks("ellipsis", index):
            axis = x.rank - sum(not marks("new_axis", later) for later in range(index + 1, len(steps)))
        elif marks("new_axis", index):
            x, axis = n.standard("Unsqueeze", x, [axis]), axis + 1
        elif marks("shrink", index):
            x = x.op("gather", 0 * begin if marks("begin", index) else begin, axis=axis)
        else:
            first, last = (0, _END) if step > 0 else (-1, -_END)
            start = first if marks("begin", index) else begin
            stop = last if marks("end", index) else begin + end if n.options["offset"] else end
            if not (marks("begin", index) and marks("end", index) and step == 1):
                x = x.op("slice", vector(n.b, [start]), vector(n.b, [stop]), axes=(axis,), steps=(step,))
            axis += 1
    return x


def reversed_along(x: Term, axis: int) -> Term:
    return x.op("slice", [-1], [-_END], axes=(axis,), steps=(-1,))


@converts("REVERSE_V2")
def _reverse(n: Call) -> Term:
    return functools.reduce(reversed_along, n.ints(1, "axes"), n[0])


@converts("PAD PADV2")
def _pad(n: Call) -> Term:
    x, pads = n[0], n.sizes(1).transpose(1, 0).op("reshape", [-1])
    if not n.has(2):
        return x.op("pad", pads, 0)
    value = n[2].only()
    known = value.value.scalar
    return x.op("pad", pads, value if known is None else known)


@converts("MIRROR_PAD", "repeats_edge:b")
def _mirror_pad(n: Call) -> Term:
    x, repeats = n[0], int(bool(n.options["repeats_edge"]))
    amounts = n.sizes(1).op("reshape", [-1]).entries(2 * x.rank)
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        if before.value.scalar != 0 or after.value.scalar != 0:
            size = x.size(axis)
            places = (before + size + after).positions() - before
            places = places.at_least(-places - repeats).at_most(size * 2 - 2 + repeats - places)
            x = x.op("gather", places, axis=axis)
    return x


@converts("TILE")
def _tile(n: Call) -> Term:
    return n.standard("Tile", n[0], n.sizes(1))


@converts("BROADCAST_TO")
def _broadcast_to(n: Call) -> Term:
    length_of(n.stored(1))
    return n[0].op("expand", n.sizes(1))


@converts("BROADCAST_ARGS")
def _broadcast_args(n: Call) -> Term:
    shapes = [n.sizes(index).entries(length_of(n.stored(index))) for index in (0, 1)]
    short, long = sorted(shapes, key=len)
    lead = len(long) - len(short)
    return vector(n.b, [*long[:lead], *(a.equals(1).choose(b, a) for a, b in zip(short, long[lead:]))])


@converts("FILL")
def _fill(n: Call) -> Term:
    length_of(n.stored(0))
    return n[1].only().op("expand", n.sizes(0))


def zeros(like: Term, sizes: list[Term]) -> Term:
    return filled(Term(like.b, Value.weight(np.zeros((), like.value.dtype))), sizes)


@converts("ZEROS_LIKE")
def _zeros_like(n: Call) -> Term:
    x = n[0]
    return zeros(x, x.sizes())


@converts("RANGE")
def _range(n: Call) -> Term:
    start, limit, step = ((x if x.value.dtype.kind == "f" else x.cast("int64")).only() for x in n.all())
    return start.op("range", limit, step)
