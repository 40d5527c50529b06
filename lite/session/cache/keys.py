"""Names all that a model's programs follow from.

The compiler never reads a parameter or a statistic, so only their types count. That keeps a key quick to
find for a model of any size and from any source, and right for one whose weights have been tuned.
"""

import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from lite.format.cache import digest
from lite.graph import ABSENT, Dim, Graph, Value
from lite.version import __version__

_COMPILING_PACKAGES = ("graph", "ops", "simplify", "compiler", "runtime")


def key_of(graph: Graph, *settings: object) -> bytes:
    """The settings are told apart by their `repr`."""
    constants: list[Any] = []
    text = ascii((__version__, np.__version__, _library_files(), settings, _described(graph, constants)))
    return digest([text.encode(), *constants])


def _described(graph: Graph, constants: list[Any]) -> list[object]:
    """Plain data, with values numbered as they are met. It adds the constants' memory to `constants`."""
    numbers: dict[Value, int] = {ABSENT: 0}
    lines: list[object] = []

    def number(value: Value) -> int:
        if value not in numbers:  # an input or a weight
            numbers[value] = len(numbers)
            content, symbolic = value.content, None
            if content is not None and content.dtype.hasobject:
                symbolic = _sizes(content.flat)
            elif content is not None:
                constants.append(np.ascontiguousarray(content).reshape(-1).view(np.uint8))
            role = int(value.role or 0)
            lines.append((value.dtype.str, _sizes(value.shape), role, value.is_fixed, symbolic))
        return numbers[value]

    lines.append([(value.name, number(value)) for value in graph.inputs])
    for node in graph.nodes:
        attrs = {k: _described(v, constants) if isinstance(v, Graph) else v for k, v in node.attrs.items()}
        lines.append((node.op, node.sources, attrs, list(map(number, node.inputs)), len(node.outputs)))
        for output in node.outputs:
            numbers[output] = len(numbers)
    lines.append([(name, number(value)) for name, value in graph.outputs.items()])
    return lines


def _sizes(sizes: Any) -> list[object]:
    return [size.key if isinstance(size, Dim) else size for size in sizes]


@functools.cache
def _library_files() -> list[tuple[str, int, int]]:
    """A source checkout changes, and keeps its version."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return sorted(file for package in _COMPILING_PACKAGES for file in _files(os.path.join(root, package)))


def _files(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith((".py", ".so")):
            status = entry.stat()
            yield entry.name, status.st_size, status.st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files(entry.path)
