"""The core ops, by family. Importing this package makes them all available in `OPS`."""

from lite.graph import OPS
from lite.ops import convolution, elementwise, indexing, matmul, norms, pooling, reduction, shaping

OPS.defer(
    "lite.ops.backward",
    "lite.ops.bits",
    "lite.ops.control",
    "lite.ops.detection",
    "lite.ops.ordered",
    "lite.ops.recurrent",
)

__all__ = ["convolution", "elementwise", "indexing", "matmul", "norms", "pooling", "reduction", "shaping"]
