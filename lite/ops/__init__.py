"""The core ops, by family. Importing this package registers them all."""

from lite.ops import convolution, elementwise, indexing, matmul, norms, pooling, reduction, shaping

__all__ = ["convolution", "elementwise", "indexing", "matmul", "norms", "pooling", "reduction", "shaping"]
