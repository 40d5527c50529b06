"""Pad, in all its modes."""

from lite.graph import Builder, Value
from lite.importers.operators.axes import ComputedAxes, is_computed
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term, are_zeros, vector
from lite.ops.checks import normal_axes


@converts("Pad", "pads value", mode=("constant", "reflect", "edge", "wrap"))
def _pad(b: Builder, n: Source) -> Value:
    x, mode, pads = Term(b, n[0]), n.attrs.get("mode", "constant"), _for_every_axis(b, n)
    if mode == "constant":
        return x.op("pad", pads, n[2] if n[1] else n.attrs.get("value", 0)).value
    amounts = pads.entries(2 * x.rank)
    for axis, (before, after) in enumerate(zip(amounts, amounts[x.rank :])):
        if not are_zeros(before, after):
            x = _extended(x, axis, before, after, mode)
    return x.value


def _for_every_axis(b: Builder, n: Source) -> Term:
    pads, rank = Term(b, n[1]) if n[1] else vector(b, n.required("pads")), n[0].rank
    if not n[3]:
        return pads
    count = n.sizes(3).count
    amounts = pads.entries(2 * count)
    halves = amounts[:count], amounts[count:]
    if is_computed(n[3]):
        computed = ComputedAxes(b, n[3], rank)
        return vector(b, [amount for half in halves for amount in computed.spread(half, 0)])
    axes = normal_axes(n.constant_ints(3, "axes") or (), rank)
    return vector(b, [half[axes.index(a)] if a in axes else 0 for half in halves for a in range(rank)])


def _extended(x: Term, axis: int, before: Term, after: Term, mode: str) -> Term:
    # Negative amounts crop first, and the rest repeats what is left.
    if any(amount.literal is None or amount.literal < 0 for amount in (before, after)):
        x = x.between((-before).at_least(0), (x.size(axis) + after.at_most(0)).at_least(0), axis)
        before, after = before.at_least(0), after.at_least(0)
    size = x.size(axis)
    places = (before + size + after).positions() - before
    if mode == "edge":
        places = places.at_most(size - 1).at_least(0)
    elif mode == "wrap":
        places %= size.at_least(1)
    else:
        period = (size * 2 - 2).at_least(1)
        places %= period
        places = places.at_most(period - places)
    return x.op("gather", places, axis=axis)
