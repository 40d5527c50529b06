"""Shapes, and the primitives that make, join, cut or repeat tensors."""

from lite.graph.op import require
from lite.importers.findings import check_rank
from lite.importers.idioms.arithmetic import lin_space
from lite.importers.idioms.movement import Masks, mirrored, reversed_along, strided_slice
from lite.importers.mindspore.converters import (
    Attrs,
    alike,
    choice,
    converts,
    entries,
    known,
    onnx,
    onnx_results,
    sizes,
)
from lite.importers.mindspore.tensors import dtype_of
from lite.importers.operators.terms import Term, filled, number, vector
from lite.ops.checks import normal_axes, normal_axis


@converts("Depend")
def _depend(a: Attrs, x: Term, *_: Term) -> Term:
    return x


@converts("Shape")
def _shape(a: Attrs, x: Term) -> Term:
    return x.op("shape").cast("int32")


@converts("Size")
def _size(a: Attrs, x: Term) -> Term:
    return x.count(range(x.rank)).cast("int32")


@converts("Rank")
def _rank(a: Attrs, x: Term) -> Term:
    return vector(x.b, [x.rank]).cast("int32")


@converts("Reshape")
def _reshape(a: Attrs, x: Term, shape: Term) -> Term:
    return x.op("reshape", sizes(shape))


@converts("Flatten")
def _flatten(a: Attrs, x: Term) -> Term:
    return x.op("flatten", axis=a["axis"])


@converts("Squeeze Unsqueeze")
def _squeeze(a: Attrs, x: Term, axes: Term | None = None) -> Term:
    return onnx(a["op"], x, axes, axes=a["axis"] or None)


@converts("ExpandDims")
def _expand_dims(a: Attrs, x: Term, axis: Term) -> Term:
    return onnx("Unsqueeze", x, sizes(axis))


@converts("Transpose")
def _transpose(a: Attrs, x: Term, perm: Term) -> Term:
    order = normal_axes(known(perm, "permutations"), x.rank)
    return x.transpose(*(order or reversed(range(x.rank))))


@converts("BroadcastTo")
def _broadcast(a: Attrs, x: Term, shape: Term | None = None) -> Term:
    wanted = entries(shape) if shape else [number(x.b, size) for size in a["shape"]]
    check_rank(len(wanted))
    return filled(x, [1 if size.value.scalar == -1 else size for size in wanted])


@converts("TileFusion")
def _tile(a: Attrs, x: Term, multiples: Term) -> Term:
    given = entries(multiples)
    axes = normal_axes(a["dims"] or range(x.rank - len(given), x.rank), x.rank)
    times = dict(zip(axes, given, strict=True))
    return onnx("Tile", x, vector(x.b, [times.get(axis, 1) for axis in range(x.rank)]))


@converts("Fill")
def _fill(a: Attrs, value: Term, shape: Term) -> Term:
    return value.only().op("expand", sizes(shape))


@converts("FillV2")
def _fill_shape_first(a: Attrs, shape: Term, value: Term) -> Term:
    return _fill(a, value, shape)


@converts("ConstantOfShape")
def _constant_of_shape(a: Attrs, shape: Term) -> Term:
    (value,) = a["value"]
    return _fill(a, number(shape.b, value, dtype_of(a["data_type"]).name), shape)


@converts("ZerosLike OnesLike")
def _filled_like(a: Attrs, x: Term) -> Term:
    return number(x.b, a["op"] == "OnesLike", x.value.dtype.name).op("expand", x.op("shape"))


@converts("Range")
def _range(a: Attrs, *given: Term) -> Term:
    if len(given) != 3:
        given = tuple(number(a["b"], a[name], "int32") for name in ("start", "limit", "delta"))
    return onnx("Range", *(each.only() for each in alike(*given)))


@converts("LinSpace")
def _lin_space(a: Attrs, start: Term, stop: Term, count: Term) -> Term:
    return lin_space(start.only(), stop.only(), count.only().cast("int64"))


@converts("Concat")
def _concat(a: Attrs, *parts: Term) -> Term:
    return onnx("Concat", *alike(*parts), axis=a["axis"])


@converts("Stack")
def _stack(a: Attrs, *parts: Term) -> Term:
    return _concat(a, *(onnx("Unsqueeze", part, axes=(a["axis"],)) for part in parts))


@converts("Unstack")
def _unstack(a: Attrs, x: Term) -> list[Term]:
    return [x.op("gather", number(x.b, index), axis=a["axis"]) for index in range(a["output_count"])]


@converts("Split")
def _split(a: Attrs, x: Term, parts: Term | None = None) -> list[Term]:
    axis = normal_axis(a["axis"], x.rank)
    lengths = a["size_splits"] or (known(parts, "parts") if parts else ())
    if not any(lengths):
        return onnx_results("Split", a["output_count"], x, axis=axis)
    rest = x.size(axis) - sum(length for length in lengths if length != -1)
    parts = vector(x.b, [rest if length == -1 else length for length in lengths])
    return onnx_results("Split", a["output_count"], x, parts, axis=axis)


@converts("SliceFusion")
def _slice(a: Attrs, x: Term, begin: Term, size: Term) -> Term:
    starts = entries(begin)
    for axis, start, length in zip(a["axes"] or range(len(starts)), starts, entries(size), strict=True):
        axis = normal_axis(axis, x.rank)
        x = x.between(start, (length < 0).choose(x.size(axis), start + length), axis)
    return x


@converts("StridedSlice")
def _strided_slice(a: Attrs, x: Term, begin: Term, end: Term, *rest: Term) -> Term:
    if len(rest) == 2:  # ONNX's form, with axes and steps
        return onnx("Slice", x, *map(sizes, (begin, end, *rest)))
    starts, masks = entries(begin), Masks(*(a[f"{name}_mask"] for name in Masks._fields))
    steps = known(rest[0], "strides") if rest else [1] * len(starts)
    return strided_slice(x, starts, entries(end), steps, masks)


@converts("Crop")
def _crop(a: Attrs, x: Term, like: Term) -> Term:
    axes = range(normal_axis(a["axis"], x.rank), x.rank)
    offsets = a["offsets"] if len(a["offsets"]) > 1 else (a["offsets"] or (0,)) * len(axes)
    for axis, offset in zip(axes, offsets, strict=True):
        x = x.between(offset, like.size(axis) + offset, axis)
    return x


@converts("ReverseV2")
def _reverse(a: Attrs, x: Term, axes: Term | None = None) -> Term:
    return reversed_along(x, *(known(axes, "axes") if axes else a["axis"]))


@converts("PadFusion")
def _pad(a: Attrs, x: Term, paddings: Term | None = None, value: Term | None = None) -> Term:
    amounts = entries(paddings) if paddings else [number(x.b, amount) for amount in a["paddings"]]
    require(len(amounts) == 2 * x.rank, "it needs two amounts for each axis")
    mode = choice(("constant", "reflect", "symmetric"), a["padding_mode"], "padding mode")
    if mode == "symmetric":
        return mirrored(x, amounts, repeats_edge=True)
    fill = value.only().cast_like(x) if value else number(x.b, a["constant_value"], x.value.dtype.name)
    return onnx("Pad", x, vector(x.b, [*amounts[::2], *amounts[1::2]]), fill, mode=mode)
