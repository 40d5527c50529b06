"""Convolution, plain and transposed."""

from collections.abc import Sequence

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.findings import Unsupported
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term, vector
from lite.importers.operators.volumes import convolved, spread
from lite.importers.operators.windows import PADDING, WINDOW, window_of

_TOO_MUCH_PADDING = "ConvTranspose with an output padding as large as its stride"


@converts("Conv", f"{WINDOW} group", auto_pad=list(PADDING))
def _conv(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("Conv with free dimensions in its weight")
    return convolved(Term(b, n[0]), Term(b, n[1]), n[2], n.attrs.get("group", 1), window_of(n)).value


@converts("ConvTranspose", f"{WINDOW} group output_padding output_shape", auto_pad=list(PADDING))
def _conv_transpose(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("ConvTranspose with free dimensions in its weight")
    window, rank = window_of(n), n[0].rank - 2
    strides, dilations = window["strides"] or (1,) * rank, window["dilations"] or (1,) * rank
    extra = n.attrs.get("output_padding", (0,) * rank)
    if any(e >= s for e, s in zip(extra, strides)):
        raise Unsupported(_TOO_MUCH_PADDING)
    attrs = window | {"groups": n.attrs.get("group", 1), "output_padding": extra}
    x, weight = Term(b, n[0]), Term(b, n[1])
    if "output_shape" in n.attrs:
        most = tuple(stride - 1 for stride in strides)
        whole = spread(x, weight, n[2], attrs | {"padding": "explicit", "pads": (), "output_padding": most})
        spare = [m - e for m, e in zip(most, extra)]
        return _cropped(
            whole, n.attrs["output_shape"][-rank:], spare, window["padding"] != "same_upper"
        ).value
    if window["padding"] != "explicit":
        # What the output would be without padding, beyond size * stride.
        totals = [(k - 1) * d + 1 + e - s for k, d, e, s in zip(n[1].sizes[2:], dilations, extra, strides)]
        totals = [max(total, 0) for total in totals]
        before = [(total + (window["padding"] != "same_upper")) // 2 for total in totals]
        attrs |= {"padding": "explicit", "pads": (*before, *(t - a for t, a in zip(totals, before)))}
    return spread(x, weight, n[2], attrs).value


def _cropped(y: Term, sizes: Sequence[int], spare: Sequence[int], rounds_up: bool) -> Term:
    """Cuts as much from each side, but for the `spare` at the end. How much follows the input's size."""
    require(
        len(sizes) == len(spare) == y.rank - 2, "the output shape must have a size for each axis of space"
    )
    if any(isinstance(most, int) and most < size for most, size in zip(y.value.shape[2:], sizes)):
        raise Unsupported(_TOO_MUCH_PADDING)
    excess = [(y.size(axis) - size).at_least(0) for axis, size in enumerate(sizes, 2)]
    before = [((total - end).at_least(0) + int(rounds_up)) / 2 for total, end in zip(excess, spare)]
    pads = vector(
        y.b, [0, 0, *(-cut for cut in before), 0, 0, *(cut - total for cut, total in zip(before, excess))]
    )
    return y.op("pad", pads).reshape([y.size(0), y.size(1), *sizes])  # which fails if it is too small
