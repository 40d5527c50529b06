"""The core ops, by family. Importing this package registers them all."""

from lite.ops import backward, convolution, elementwise, indexing, matmul, norms, pooling, reduction, shaping

__all__ = [
    "backward",
    "convolution",
    "elementwise",
    "indexing",
    "matmul",
    "norms",
    "pooling",
    "reduction",
    "shaping",
]
