"""Makes an update of shared weights whole, though its writer dies halfway.

The update goes to a file first. Whoever next finds the mark of an unfinished copy makes it from there.
"""

import struct
from collections.abc import Mapping
from typing import Any

from lite.graph import Array

_PLACE = struct.Struct("<QQ")  # where in the model's memory the bytes that follow belong, and how many


def record(file: Any, arrays: Mapping[int, Array]) -> None:
    """Takes contiguous arrays by their places."""
    file.truncate(0)
    file.seek(0)
    for start, array in arrays.items():
        for rest in memoryview(_PLACE.pack(start, array.nbytes)), array.reshape(-1).view("u1").data:
            while rest:
                rest = rest[file.write(rest) :]


def replay(file: Any, memory: Array) -> None:
    file.seek(0)
    while place := file.read(_PLACE.size):
        start, size = _PLACE.unpack(place)
        rest = memory[start : start + size].data
        while count := file.readinto(rest):
            rest = rest[count:]
