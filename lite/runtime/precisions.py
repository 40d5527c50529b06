"""The precisions that the CPU computes in."""

from lite.runtime.cpu import ISAS
from lite.runtime.native import lib


def has_precision(isa: str, precision: str) -> bool:
    asks = {"bf16": lib.lite_has_bf16, "fp16": lib.lite_has_fp16}
    return precision == "fp32" or bool(asks[precision](ISAS.index(isa)))
