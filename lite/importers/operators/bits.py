"""Bitwise operators, shifts and BitCast."""

import numpy as np

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.operators.node import Source, converts
from lite.importers.operators.types import element_dtype


@converts("BitwiseAnd BitwiseOr BitwiseXor")
def _bitwise(b: Builder, n: Source) -> Value:
    return b.op(f"bitwise_{n.op.removeprefix('Bitwise').lower()}", *n.inputs)


@converts("BitwiseNot")
def _not(b: Builder, n: Source) -> Value:
    return b.op("bitwise_xor", n[0], Value.weight(np.array(-1).astype(n[0].dtype)))


@converts("BitShift", direction=("LEFT", "RIGHT"))
def _shift(b: Builder, n: Source) -> Value:
    return b.op(f"shift_{n.required('direction').lower()}", *n.inputs)


@converts("BitCast", "to")
def _bit_cast(b: Builder, n: Source) -> Value:
    to = element_dtype(n.required("to"))
    require(to.itemsize == n[0].dtype.itemsize, f"{n[0].dtype} and {to} differ in width")
    # Kernels rely on a bool's being 0 or 1.
    is_plain = to == n[0].dtype or "b" in (to.kind, n[0].dtype.kind)
    return b.op("cast" if is_plain else "bit_cast", n[0], to=to.name)
