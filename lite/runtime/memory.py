"""Memory for kernels to work in."""

import math

import numpy as np

from lite.errors import ResourceError
from lite.graph import Array
from lite.graph.program import ALIGNMENT
from lite.runtime.native import ffi


def allocate(*shape: int, dtype: "np.typing.DTypeLike" = np.uint8) -> Array:
    """Zeros, on a cache line's boundary. Large blocks take up memory only once they are touched."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        block = np.zeros(size + ALIGNMENT, np.uint8)
        start = -int(ffi.cast("uintptr_t", ffi.from_buffer(block))) % ALIGNMENT
        return np.ndarray(shape, dtype, block, start)
    except (MemoryError, ValueError):
        raise ResourceError(
            f"The system cannot give {size:,} bytes. Use smaller inputs or a smaller model."
        ) from None
