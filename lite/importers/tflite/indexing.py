"""Operators that pick, place or order elements by their positions."""

from __future__ import annotations

import numpy as np

from lite.graph.op import require
from lite.importers.findings import Unsupported
from lite.importers.operators import operator_results
from lite.importers.operators.terms import Term, filled, number
from lite.importers.tflite.call import Call, converts
from lite.importers.tflite.movement import length_of, zeros
from lite.ops.checks import normal_axis


@converts("GATHER", "axis:i batch_dims:i")
def _gather(n: Call) -> Term:
    x, indices = n[0], n.sizes(1)
    axis, shared = normal_axis(n.options["axis"], x.rank), n.options["batch_dims"]
    shared += indices.rank if shared < 0 else 0
    require(0 <= shared <= min(axis, indices.rank), "batch_dims is out of range")
    if not shared:
        return x.op("gather", indices, axis=axis)
    # GatherND takes the axis right after the shared ones, so those between move behind it and back.
    x = x.transpose(*range(shared), axis, *range(shared, axis), *range(axis + 1, x.rank))
    y = n.standard("GatherND", x, indices.op("unsqueeze", axes=(indices.rank,)), batch_dims=shared)
    end = indices.rank + axis - shared
    return y.transpose(
        *range(shared), *range(indices.rank, end), *range(shared, indices.rank), *range(end, y.rank)
    )


@converts("GATHER_ND")
def _gather_nd(n: Call) -> Term:
    return n.standard("GatherND", n[0], n.sizes(1))


@converts("EMBEDDING_LOOKUP")
def _embedding_lookup(n: Call) -> Term:
    if n.tensor(1).type == "uint8" and n.node.targets[0].type == "float32":
        raise Unsupported("EMBEDDING_LOOKUP of floats in uint8, as the first converters wrote it")
    return n[1].op("gather", n.sizes(0))


@converts("ONE_HOT", "axis:i")
def _one_hot(n: Call) -> Term:
    indices = n.sizes(0)
    axis = normal_axis(n.options["axis"], indices.rank + 1)
    classes = n.sizes(1).only().positions().along(axis, indices.rank + 1)
    return indices.op("unsqueeze", axes=(axis,)).equals(classes).choose(n[2].only(), n[3].only())


@converts("TOPK_V2")
def _top_k(n: Call) -> tuple[Term, Term]:
    return n[0].best(n.sizes(1).only())


@converts("WHERE")
def _where(n: Call) -> Term:
    return n.standard("NonZero", n.stored(0)).transpose(1, 0)


@converts("UNIQUE")
def _unique(n: Call) -> list[Term]:
    values, _, places, _ = operator_results(n.b, "Unique", 4, n.stored(0).value, sorted=0)
    return [Term(n.b, values), Term(n.b, places)]


def _shape_in(n: Call, index: int) -> list[Term]:
    return n.sizes(index).entries(length_of(n.stored(index)))


@converts("SCATTER_ND")
def _scatter_nd(n: Call) -> Term:
    updates = n[1]
    return n.standard("ScatterND", zeros(updates, _shape_in(n, 2)), n.sizes(0), updates, reduction="add")


@converts("SPARSE_TO_DENSE")
def _sparse_to_dense(n: Call) -> Term:
    shape = _shape_in(n, 1)
    indices = n.sizes(0).reshape([-1, len(shape)])
    return n.standard("ScatterND", filled(n[3].only(), shape), indices, filled(n[2], [indices.size(0)]))


@converts("SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN")
def _segments(n: Call) -> Term:
    x, ids, dtype = n[0], n.sizes(1), n[0].value.dtype
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    kinds = {"SUM": ("add", 0), "PROD": ("mul", 1), "MAX": ("max", limits.min), "MIN": ("min", limits.max)}
    reduction, empty = kinds[n.op.rpartition("_")[2]]
    count = ids.op("gather", -1) + 1 if n.op == "SEGMENT_SUM" else n.sizes(2).only()
    # Negative ids are to be dropped: they go to a first row that is then cut off.
    start = filled(number(n.b, empty, dtype.name), [count + 1, *x.sizes()[ids.rank :]])
    rows = (ids + 1).at_least(0).op("unsqueeze", axes=(ids.rank,))
    return n.standard("ScatterND", start, rows, x, reduction=reduction).between(1, count + 1, 0)


@converts("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(n: Call) -> Term:
    """By masks, so that no shape depends on where the update goes."""
    x, update = n[0], n[1]
    require(x.rank == update.rank, "the ranks differ")
    is_inside = number(n.b, True, "bool")
    for axis, start in enumerate(n.sizes(2).entries(x.rank)):
        size, length = x.size(axis), update.size(axis)
        places = size.positions() - start.at_most(size - length).at_least(0)
        is_inside &= ((places >= 0) & (places < length)).along(axis, x.rank)
        update = update.op("gather", places.at_most(length - 1).at_least(0), axis=axis)
    return is_inside.choose(update, x)


@converts("REVERSE_SEQUENCE", "seq_dim:i batch_dim:i")
def _reverse_sequence(n: Call) -> Term:
    x = n[0]
    first = [normal_axis(n.options[name], x.rank) for name in ("seq_dim", "batch_dim")]
    perm = [*first, *(axis for axis in range(x.rank) if axis not in first)]
    return n.standard("ReverseSequence", x.transpose(*perm), n.sizes(1)).transpose(
        *map(perm.index, range(x.rank))
    )


@converts("MATRIX_DIAG")
def _matrix_diag(n: Call) -> Term:
    x = n[0]
    places = x.size(x.rank - 1).positions()
    return places.along(0, 2).equals(places).choose(x.op("unsqueeze", axes=(x.rank,)), 0)


@converts("MATRIX_SET_DIAG")
def _matrix_set_diag(n: Call) -> Term:
    x, diagonal = n[0], n[1]
    rows, columns = x.size(x.rank - 2), x.size(x.rank - 1)
    by_row = diagonal.padded(0, rows - diagonal.size(x.rank - 2), x.rank - 2).op(
        "unsqueeze", axes=(x.rank - 1,)
    )
    return rows.positions().along(0, 2).equals(columns.positions()).choose(by_row, x)
