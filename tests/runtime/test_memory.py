import numpy as np
import pytest

from lite import ResourceError
from lite.runtime import allocate


@pytest.mark.parametrize("shape", [(), (1,), (3, 5), (1 << 20,)])
def test_memory_is_zeroed_and_starts_a_cache_line(shape):
    memory = allocate(*shape, dtype=np.float32)
    assert (memory.shape, memory.dtype, memory.ctypes.data % 64) == (shape, np.float32, 0)
    assert not memory.any()


@pytest.mark.parametrize("size", [1 << 60, 1 << 70])
def test_more_than_the_system_has(size):
    with pytest.raises(ResourceError, match=f"{size:,} bytes"):
        allocate(size)
