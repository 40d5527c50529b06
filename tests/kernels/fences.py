"""Memory between pages that cannot be touched. A stray access kills the process, so use it in a child."""

import ctypes
import functools
import mmap

import numpy as np

from lite.runtime import Workspace
from tests.support.running import POISON

CAPACITY = 1 << 24

_PROT_NONE = 0


@functools.cache
def _enclosure(number):
    memory = np.frombuffer(mmap.mmap(-1, CAPACITY + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for page in (memory[: mmap.PAGESIZE], memory[-mmap.PAGESIZE :]):
        assert mprotect(page.ctypes.data, mmap.PAGESIZE, _PROT_NONE) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


def fenced(number, size, at_end):
    """`size` bytes of enclosure `number`, which touch its last or its first fence."""
    assert size <= CAPACITY
    return _enclosure(number)[CAPACITY - size :] if at_end else _enclosure(number)[:size]


def fenced_workspace(contents, scratch_size, at_end):
    """A workspace with a copy of each array of bytes as a region."""
    workspace = Workspace(len(contents))
    for region, content in enumerate(contents):
        memory = fenced(region, content.size, at_end)
        memory[:] = content
        workspace.bind(region, memory, writable=True)
    scratch = fenced("scratch", scratch_size, at_end)
    scratch[:] = POISON
    workspace.bind_scratch(scratch)
    return workspace
