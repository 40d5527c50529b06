"""The precisions that the CPU computes in."""

from lite.runtime.cpu import ISAS
from lite.runtime.native import lib


def has_precision(isa: str, precision: str) -> bool:
    return precision == "fp32" or (precision == "bf16" and bool(lib.lite_has_bf16(ISAS.index(isa))))
