"""The primitives that quantize. Converters see reals, and the walk stores each result as its tensor says."""

from lite.importers.findings import Unsupported
from lite.importers.mindspore.converters import Attrs, converts
from lite.importers.mindspore.schema import DTYPES
from lite.importers.operators.terms import Term
from lite.ops.checks import normal_axes

_TINY = 1e-30


@converts("QuantDTypeCast")
def _requantize(a: Attrs, x: Term, *numbers: Term) -> Term:
    if numbers or x.value.dtype.kind != "f":
        raise Unsupported("QuantDTypeCast whose scales are not its tensors' own")
    return x


@converts("DynamicQuant")
def _dynamic(a: Attrs, x: Term) -> Term:
    """Gives the reals that the integers stand for."""
    if DTYPES.get(a["dst_type"]) != "int8":
        raise Unsupported("DynamicQuant to another type than int8")
    if not (a["symmetric"] or a["activation_channel"]):
        return Term(x.b, x.b.op("dequantize", *x.b.node("quantize_dynamic", [x.value], {})))
    kept = normal_axes(a["prefer_axes"] or (a["prefer_axis"],), x.rank) if a["activation_channel"] else ()
    axes = tuple(axis for axis in range(x.rank) if axis not in kept)
    if a["symmetric"]:
        step = abs(x).op("reduce_max", axes=axes) / 127
    else:
        step = (x.op("reduce_max", axes=axes) - x.op("reduce_min", axes=axes)) / 255
    return (step > _TINY).choose((x / step.at_least(_TINY)).op("round") * step, x)
