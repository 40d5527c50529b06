"""From a node with concrete shapes to kernel calls. Importing this package registers every lowering."""

from lite.compiler.lowering import elementwise, movement, norms, products, rows, windows
from lite.compiler.lowering.steps import LOWERINGS, Lowered, Steps, missing_kernels, refuse_unsupported

LOWERINGS.defer(
    "lite.compiler.lowering.control",
    "lite.compiler.lowering.ordered",
    "lite.compiler.lowering.transposed",
    "lite.compiler.lowering.recurrent",
    "lite.compiler.lowering.bits",
    "lite.compiler.lowering.detection",
    "lite.compiler.lowering.quantized",
    "lite.compiler.lowering.integer",
    "lite.compiler.lowering.any_type",
    "lite.compiler.lowering.images",
    "lite.compiler.lowering.custom",
)

__all__ = [
    "LOWERINGS",
    "Lowered",
    "Steps",
    "elementwise",
    "missing_kernels",
    "movement",
    "norms",
    "products",
    "refuse_unsupported",
    "rows",
    "windows",
]
