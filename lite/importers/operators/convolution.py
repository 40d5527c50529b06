"""Convolution, plain and transposed."""

from lite.graph import Builder, Value
from lite.importers.findings import Unsupported
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term
from lite.importers.operators.volumes import convolved, spread
from lite.importers.operators.windows import PADDING, WINDOW, window_of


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
    if "output_shape" in n.attrs or window["padding"] != "explicit":
        # What the output would be without padding, beyond size * stride.
        totals = [(k - 1) * d + 1 + e - s for k, d, e, s in zip(n[1].sizes[2:], dilations, extra, strides)]
        if "output_shape" in n.attrs:
            wanted = n.attrs["output_shape"][-rank:]
            totals = [t + size * s - w for t, size, s, w in zip(totals, n[0].shape[2:], strides, wanted)]
            if not all(isinstance(total, int) for total in totals):
                raise Unsupported("ConvTranspose with output_shape, on free dimensions")
            extra = tuple(e + max(-total, 0) for e, total in zip(extra, totals))
        totals = [max(total, 0) for total in totals]
        before = [(total + (window["padding"] != "same_upper")) // 2 for total in totals]
        window |= {"padding": "explicit", "pads": (*before, *(t - a for t, a in zip(totals, before)))}
    if any(e >= s for e, s in zip(extra, strides)):
        raise Unsupported("ConvTranspose with an output padding as large as its stride")
    attrs = window | {"groups": n.attrs.get("group", 1), "output_padding": extra}
    return spread(Term(b, n[0]), Term(b, n[1]), n[2], attrs).value
