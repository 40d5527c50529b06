"""From a node with concrete shapes to kernel calls. Importing this package registers every lowering."""

from lite.compiler.lowering import elementwise, movement, norms, products, rows, transposed, windows
from lite.compiler.lowering.steps import LOWERINGS, Lowered, Steps, missing_kernels, refuse_unsupported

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
    "transposed",
    "windows",
]
