"""Slices, gathers and scatters."""

import numpy as np

from lite.graph.op import require
from lite.importers.operators import operator_results
from lite.importers.operators.terms import Term, filled, number, vector
from lite.importers.tensorflow.node import Call, converts
from lite.importers.tensorflow.shapes import unless_minus_one
from lite.ops.checks import normal_axis

_FIRST, _LAST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_MASKS = "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"
_SCATTERS = {"Update": "none", "Add": "add", "Sub": "add", "Max": "max", "Min": "min"}


def _strided(n: Call, x: Term) -> Term:
    steps = n.ints(3, "strides")
    begins, ends = ([bound.cast("int64") for bound in n[side].entries(len(steps))] for side in (1, 2))
    open_begin, open_end, ellipsis, new, shrunk = (
        {index for index in range(len(steps)) if n.attrs.get(mask, 0) >> index & 1} for mask in _MASKS.split()
    )
    skipped = x.rank - len(steps) + len(ellipsis | new)
    require(len(ellipsis) <= 1 and skipped >= 0, "it has more indices than axes, or two ellipses")
    axis = 0
    added: list[int] = []
    for index, step in enumerate(steps):
        if index in ellipsis:
            axis += skipped
        elif index in new:
            added.append(axis + len(added))
        elif index in shrunk:
            x = x.op("gather", number(n.b, 0) if index in open_begin else begins[index], axis=axis)
        else:
            begin = None if index in open_begin else begins[index]
            x = _stretch(x, axis, begin, None if index in open_end else ends[index], step)
            axis += 1
    return x.op("unsqueeze", axes=added) if added else x


def _stretch(x: Term, axis: int, begin: Term | None, end: Term | None, step: int) -> Term:
    if not begin and not end and step == 1:
        return x
    end = end or number(x.b, _LAST if step > 0 else _FIRST)
    if step < 0 and begin and (begin.value.scalar is None or begin.value.scalar < -1):
        end = (begin < -x.size(axis)).choose(_LAST, end)  # backwards from before the start there is nothing
    bounds = vector(x.b, [begin or (0 if step > 0 else -1)]), vector(x.b, [end])
    return x.op("slice", *bounds, axes=(axis,), steps=(step,))


@converts("StridedSlice", _MASKS)
def _strided_slice(n: Call) -> Term:
    return _strided(n, n[0])


@converts("TensorStridedSliceUpdate", _MASKS)
def _strided_update(n: Call) -> Term:
    x = n[0]
    places = _strided(n, x.count(range(x.rank)).positions().reshape_like(x))
    return x.flat().op("scatter", places.flat(), filled(n[4], places.sizes()).flat()).reshape_like(x)


@converts("Slice")
def _slice(n: Call) -> Term:
    x, begins = n[0], n.entries(1)
    require(len(begins) == x.rank, "it needs a start for each axis")
    lengths = [
        unless_minus_one(length, size - begin)
        for length, size, begin in zip(n.entries(2), x.sizes(), begins, strict=True)
    ]
    bounds = vector(n.b, begins), vector(n.b, [begin + length for begin, length in zip(begins, lengths)])
    # The reshape fails where the bounds were clamped.
    return x.op("slice", *bounds, axes=tuple(range(x.rank)), steps=(1,) * x.rank).reshape(lengths)


@converts("ReverseV2")
def _reverse(n: Call) -> Term:
    x = n[0]
    for axis in n.ints(1, "axes"):
        x = _stretch(x, axis, None, None, -1)
    return x


@converts("ReverseSequence", "seq_dim batch_dim")
def _reverse_sequence(n: Call) -> Term:
    first = [normal_axis(axis, n[0].rank) for axis in (n.required("seq_dim"), n.attrs.get("batch_dim", 0))]
    perm = [*first, *(axis for axis in range(n[0].rank) if axis not in first)]
    y = n.onnx("ReverseSequence", n[0].transpose(*perm), n[1].cast("int64"))
    return y.transpose(*map(perm.index, range(y.rank)))


@converts("Roll")
def _roll(n: Call) -> Term:
    x = n[0]
    for shift, axis in zip(n.entries(1), n.ints(2, "axes"), strict=True):
        size = x.size(axis)
        x = x.op("gather", (size.positions() - shift) % size.at_least(1), axis=axis)
    return x


@converts("Gather GatherV2", "validate_indices batch_dims")
def _gather(n: Call) -> Term:
    x, indices = n[0], n[1] if n[1].value.dtype.itemsize >= 4 else n[1].cast("int32")
    if x.rank > 1 and not indices.value.is_fixed:  # an embedding
        n.learned(0)
    axis = normal_axis(n.axis(2), x.rank) if n.op == "GatherV2" else 0
    shared = n.attrs.get("batch_dims", 0)
    shared += indices.rank * (shared < 0)
    if not shared:
        return x.op("gather", indices, axis=axis)
    require(0 < shared <= min(axis, indices.rank), "batch_dims is out of range")
    # The gathered axis comes next to the batch, and goes back afterwards.
    x = x.transpose(*range(shared), axis, *range(shared, axis), *range(axis + 1, x.rank))
    y = n.onnx("GatherND", x, indices.op("unsqueeze", axes=(-1,)), batch_dims=shared)
    end = indices.rank + axis - shared
    return y.transpose(
        *range(shared), *range(indices.rank, end), *range(shared, indices.rank), *range(end, y.rank)
    )


@converts("GatherNd", bad_indices_policy=["", "DEFAULT", "ERROR"])
def _gather_nd(n: Call) -> Term:
    return n.onnx("GatherND", *n)


@converts("ScatterNd", bad_indices_policy=["", "DEFAULT", "ERROR"])
def _scatter_nd(n: Call) -> Term:
    zeros = filled(number(n.b, 0, n[1].value.dtype.name), n.entries(2))
    return n.onnx("ScatterND", zeros, n[0], n[1], reduction="add")


@converts(" ".join(f"TensorScatter{kind}" for kind in _SCATTERS), bad_indices_policy=["", "DEFAULT", "ERROR"])
def _tensor_scatter(n: Call) -> Term:
    kind = n.op.removeprefix("TensorScatter")
    return n.onnx("ScatterND", n[0], n[1], -n[2] if kind == "Sub" else n[2], reduction=_SCATTERS[kind])


@converts("SparseToDense", "validate_indices")
def _sparse_to_dense(n: Call) -> Term:
    indices = n[0] if n[0].rank == 2 else n[0].flat().along(0, 2)
    return n.onnx("ScatterND", filled(n[3], n.entries(1)), indices, filled(n[2], [indices.size(0)]))


@converts("OneHot", "axis")
def _one_hot(n: Call) -> Term:
    axis = normal_axis(n.attrs.get("axis", -1), n[0].rank + 1)
    classes = n[1].cast("int64").positions().along(axis, n[0].rank + 1)
    return n[0].cast("int64").op("unsqueeze", axes=(axis,)).equals(classes).choose(n[2], n[3])


@converts("Where")
def _where(n: Call) -> Term:
    return n.onnx("NonZero", n[0]).transpose(1, 0)


@converts("Unique", outputs="y idx")
@converts("UniqueWithCounts", outputs="y idx count")
def _unique(n: Call) -> list[Term]:
    values, _, *numbers = (Term(n.b, x) for x in operator_results(n.b, "Unique", 4, n[0].value, sorted=0))
    return [values, *(x.cast(n.dtype("out_idx", "int32")) for x in numbers)]


@converts("MatrixBandPart")
def _band(n: Call) -> Term:
    x, below, above = n[0], n[1].cast("int64"), n[2].cast("int64")
    offsets = x.size(-1).positions() - x.size(-2).positions().along(0, 2)
    is_kept = ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above))
    return is_kept.choose(x, number(n.b, 0, x.value.dtype.name))
