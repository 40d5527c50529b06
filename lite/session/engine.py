"""A compiled graph, ready to run: its packed weights, and a bounded cache of programs by input shape."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lite.compiler import CompiledGraph, Specialization
from lite.graph import Array
from lite.graph.program import FIRST_TENSOR_REGION, LITERALS, PACKED
from lite.runtime import LoadedProgram, allocate
from lite.session.resources import MemoryUsage, Resources

CACHED_PROGRAMS = 32
# Mapped source weights are let go after packing this many bytes, so that both are never whole in memory.
_BYTES_BETWEEN_RELEASES = 4 << 20


class Shaped(NamedTuple):
    """An engine's program for one set of input shapes."""

    specialization: Specialization
    loaded: LoadedProgram
    literals: Array


class Engine:
    def __init__(self, compiled: CompiledGraph, resources: Resources) -> None:
        self.compiled = compiled
        self._resources = resources
        self._cache: dict[tuple[tuple[str, int], ...], Shaped] = {}
        self.workspace = resources.new_workspace(len(compiled.prepare.region_sizes))
        first_weight = FIRST_TENSOR_REGION + len(compiled.inputs) + len(compiled.outputs)
        for region, weight in enumerate(compiled.weights, first_weight):
            assert weight.data is not None
            self.workspace.bind(region, weight.data)

    def prepare(self, release_sources: Callable[[], None]) -> None:
        """Folds and packs the weights."""
        program = self.compiled.prepare
        loaded = LoadedProgram(program, self._resources.pool)
        self._reserve(loaded, tensor_bytes=0)
        packed = allocate(self.compiled.packed_size)
        self.workspace.bind(PACKED, packed, writable=True)
        self.workspace.bind(LITERALS, _literals(loaded))
        first = released_at = 0
        for end, step in enumerate(program.steps, 1):
            reached = max((offset for region, offset in step.operands if region == PACKED), default=0)
            if reached - released_at >= _BYTES_BETWEEN_RELEASES or end == len(program.steps):
                loaded.run(self.workspace, first, end)
                release_sources()
                first, released_at = end, reached
        self.workspace.bind(PACKED, packed)

    def shaped(self, symbols: Mapping[str, int]) -> Shaped:
        """The program for these sizes of the free dimensions. The least recently used is dropped."""
        key = tuple(symbols.items())
        shaped = self._cache.pop(key, None)
        if shaped is None:
            specialization = self.compiled.specialize(symbols)
            loaded = LoadedProgram(specialization.program, self._resources.pool)
            shaped = Shaped(specialization, loaded, _literals(loaded))
            if len(self._cache) >= CACHED_PROGRAMS:
                del self._cache[next(iter(self._cache))]
        self._cache[key] = shaped
        return shaped

    def reserve(self, shaped: Shaped) -> None:
        """Raises `ResourceError` unless there is room for the program, with its inputs and outputs."""
        end = FIRST_TENSOR_REGION + len(self.compiled.inputs) + len(self.compiled.outputs)
        self._reserve(shaped.loaded, sum(shaped.loaded.program.region_sizes[FIRST_TENSOR_REGION:end]))

    def bind(self, shaped: Shaped, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.workspace.bind(LITERALS, shaped.literals)
        for index, array in enumerate((*inputs, *outputs)):
            self.workspace.bind(FIRST_TENSOR_REGION + index, array, writable=index >= len(inputs))

    def _reserve(self, loaded: LoadedProgram, tensor_bytes: int) -> None:
        arena, packed = loaded.program.region_sizes[:2]
        self._resources.reserve(MemoryUsage(packed, arena, loaded.scratch_size, tensor_bytes))


def _literals(loaded: LoadedProgram) -> Array:
    return np.frombuffer(loaded.program.literals, np.uint8)
