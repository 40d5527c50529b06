"""A model's file in the cache: a head that its programs share, and a program for each of some shapes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lite.errors import LiteError
from lite.format import cache
from lite.graph import Graph, Value
from lite.graph.program import FIRST_TENSOR_REGION, LITERALS, PACKED, Kernel, Program
from lite.graph.records import Record
from lite.runtime import LoadedProgram, Pool

if TYPE_CHECKING:
    from lite.compiler import CompiledGraph

KEPT_SHAPES = 8
UNUSABLE = (*cache.MALFORMED, LiteError)


class Entry:
    """One that cannot be read is empty, and one that cannot be written stays as it was."""

    def __init__(self, folder: str, key: bytes) -> None:
        self._path, self._key = os.path.join(folder, f"{key.hex()}.programs"), key
        self._writes_left = KEPT_SHAPES  # or a decoder would write a file for each token
        self.head = b""
        self._programs: dict[bytes, bytes] = {}
        if os.path.isfile(self._path):
            with contextlib.suppress(OSError, *cache.MALFORMED):
                head, *rest = cache.read_entry(self._path, key)
                self.head, self._programs = head, dict(zip(rest[::2], rest[1::2], strict=True))

    def start_again(self, head: bytes) -> None:
        self.head, self._programs = head, {}

    def program(self, symbols: Mapping[str, int]) -> bytes | None:
        return self._programs.get(_shape_key(symbols))

    def add(self, symbols: Mapping[str, int], program: Program, outputs: list[Value]) -> None:
        """The shape that was added longest ago makes room."""
        if not self._writes_left or self.program(symbols):
            return
        self._writes_left -= 1
        types = [cache.encode_value(Value(value.dtype, value.shape)) for value in outputs]
        self._programs[_shape_key(symbols)] = cache.join([cache.encode_program(program), *types])
        self._programs = dict(list(self._programs.items())[-KEPT_SHAPES:])
        parts = [self.head, *(part for pair in self._programs.items() for part in pair)]
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            cache.write_entry(self._path, self._key, parts)

    def drop(self, symbols: Mapping[str, int]) -> None:
        del self._programs[_shape_key(symbols)]


def _shape_key(symbols: Mapping[str, int]) -> bytes:
    return ascii(sorted(symbols.items())).encode()


def head_of(compiled: CompiledGraph, graph: Graph) -> bytes:
    """Its `prepare` program and its weights: the graph's by number, and the constants that it made."""
    numbers = {weight: number for number, weight in enumerate(graph.weights())}
    made = [weight for weight in compiled.weights if weight not in numbers]
    numbers.update((weight, number) for number, weight in enumerate(made, len(numbers)))
    order = " ".join(str(numbers[weight]) for weight in compiled.weights)
    lists = order.encode(), " ".join(map(str, compiled.unpacked)).encode()
    return cache.join([cache.encode_program(compiled.prepare), *lists, *map(cache.encode_value, made)])


class _Specialization(Record):
    program: Program
    outputs: list[Value]


class StoredGraph:
    """As much of a `CompiledGraph` as an engine needs to run. It raises `UNUSABLE` for a bad head."""

    def __init__(self, entry: Entry, graph: Graph, pool: Pool) -> None:
        self._entry, self._pool = entry, pool
        self._found: dict[bytes, _Specialization] = {}
        prepare, order, unpacked, *made = cache.split(entry.head)
        weights = [*graph.weights(), *map(cache.decode_value, made)]
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.weights = [weights[int(number)] for number in order.split()]
        self.unpacked = [range(len(self.weights))[int(index)] for index in unpacked.split()]
        if any(weight.data is None for weight in self.weights):
            raise ValueError("a constant has no content")
        self.prepare = cache.decode_program(prepare)
        self.packed_size = self.prepare.region_sizes[PACKED]
        self._verify(self.prepare, [0] * len(self.outputs))

    def has(self, symbols: Mapping[str, int]) -> bool:
        if (stored := self._entry.program(symbols)) is None:
            return False
        try:
            if _shape_key(symbols) not in self._found:
                code, *types = cache.split(stored)
                found = _Specialization(cache.decode_program(code), list(map(cache.decode_value, types)))
                self._verify(found.program, [value.nbytes for value in found.outputs])
                self._found[_shape_key(symbols)] = found
        except UNUSABLE:
            self._entry.drop(symbols)
            return False
        return True

    def specialize(self, symbols: Mapping[Any, Any]) -> _Specialization:
        """For sizes that it `has`."""
        return self._found[_shape_key(symbols)]

    def _verify(self, program: Program, output_sizes: list[int]) -> None:
        sizes = program.region_sizes
        found = [sizes[PACKED], sizes[LITERALS], *sizes[FIRST_TENSOR_REGION + len(self.inputs) :]]
        wanted = [self.packed_size, len(program.literals), *output_sizes, *(w.nbytes for w in self.weights)]
        if found != wanted or any(step.kernel is Kernel.CUSTOM for step in program.steps):
            raise ValueError("the program is not this graph's")
        LoadedProgram(program, self._pool)
