"""CumProd."""

from lite.graph import Builder, Value
from lite.importers.operators.axes import is_computed
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term, number
from lite.ops.ordered import moved_on


def _around(x: Term, axis: Term) -> Term:
    """`x` with three axes, of which `axis` has become the middle one."""
    # The lookup resolves a negative axis, and fails for one out of range.
    axis = number(x.b, x.rank).positions().op("gather", axis).only()
    outer = inner = number(x.b, 1)
    for index in range(x.rank):
        outer *= (axis > index).choose(x.size(index), 1)
        inner *= (axis < index).choose(x.size(index), 1)
    return x.reshape([outer, x.op("shape").op("gather", axis), inner])


@converts("CumProd", "exclusive reverse")
def _cumprod(b: Builder, n: Source) -> Value:
    reverse = bool(n.attrs.get("reverse"))

    def along(x: Value, axis: int) -> Value:
        factors = moved_on(b, x, 1, axis=axis, reverse=reverse) if n.attrs.get("exclusive") else x
        return b.op("cumprod", factors, axis=axis, reverse=reverse)

    if is_computed(n[1]):
        x = Term(b, n[0])
        return Term(b, along(_around(x, Term(b, n[1])).value, 1)).reshape_like(x).value
    (axis,) = n.constant_ints(1, "axis") or ()
    return along(n[0], axis)
