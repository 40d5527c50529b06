"""Pad, in all its modes."""

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.onnx.node import Source, converts
from lite.importers.onnx.terms import Term, vector
from lite.ops.checks import normal_axes, require_shape


@converts("Pad", "pads value", mode=("constant", "reflect", "edge", "wrap"))
def _pad(b: Builder, n: Source) -> Value:
    rank, mode = n[0].rank, n.attrs.get("mode", "constant")
    pads = n[1] or vector(b, n.required("pads")).value
    axes = n.constant_ints(3, "axes")
    if axes is not None:
        axes = normal_axes(axes, rank)
        require_shape(pads, (2 * len(axes),), "the pads")
        # Each axis takes its amounts from `pads`, or else the 0 that is put after them.
        picks = [
            axes.index(a) + half * len(axes) if a in axes else -1 for half in (0, 1) for a in range(rank)
        ]
        pads = b.op("gather", b.op("concat", pads, [0]), picks)
    if mode == "constant":
        return b.op("pad", n[0], pads, n[2] if n[1] else n.attrs.get("value", 0))
    require(pads.shape == (2 * rank,), "pads must hold two numbers an axis")
    x = Term(b, n[0])
    for axis in range(rank) if axes is None else axes:
        before, after = (Term(b, pads).entry(index) for index in (axis, axis + rank))
        if before.value.scalar != 0 or after.value.scalar != 0:
            x = _extended(x, axis, before, after, mode)
    return x.value


def _extended(x: Term, axis: int, before: Term, after: Term, mode: str) -> Term:
    # Negative amounts crop first, and the rest repeats what is left.
    if any(amount.value.scalar is None or amount.value.scalar < 0 for amount in (before, after)):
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
