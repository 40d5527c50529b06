"""A compiled graph, ready to run: its packed weights, and a bounded cache of programs by input shape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lite.format import Model
from lite.graph import Array, Graph
from lite.graph.fusions import FusionsOff, fusions_off
from lite.graph.program import FIRST_TENSOR_REGION, LITERALS, PACKED, Place, Program, Step
from lite.graph.records import Record
from lite.runtime import LoadedProgram, WholeRun
from lite.session.claims import MemoryUsage
from lite.session.packing import Packed
from lite.session.resources import Resources

if TYPE_CHECKING:
    from lite.compiler import CompiledGraph, Specialization

CACHED_PROGRAMS = 32
# Mapped source weights are let go after packing this many bytes, so that both are never whole in memory.
_BYTES_BETWEEN_RELEASES = 4 << 20


class Shaped(Record):
    """An engine's program for one set of input shapes."""

    symbols: Mapping[Any, Any]
    specialization: Specialization
    loaded: LoadedProgram
    literals: Array
    whole_run: WholeRun | None


class State(Record):
    """Memory that lasts from run to run, and the steps that end each program by updating it."""

    inputs: Sequence[Array] = ()  # behind the graph's last inputs
    outputs: Sequence[Array] = ()  # and its last outputs
    blocks: Sequence[Array] = ()  # the regions that `steps` add
    # Takes the first block's region, and the places of the graph's outputs.
    steps: Callable[[int, Mapping[str, Place]], list[Step]] = lambda *_: []


class Host(Record):
    """What an engine works with, besides its graph."""

    resources: Resources
    model: Model  # whose weights the graph has
    find_packed: Callable[[CompiledGraph], Packed]
    state: State | None = None
    precision: str = "fp32"
    fusions_off: FusionsOff = frozenset()
    last_pass: Callable[[Graph], Graph] | None = None

    @staticmethod
    def of(model: Model, resources: Resources, state: State | None = None, precision: str = "fp32") -> Host:
        off, pieces, store = fusions_off(model.metadata), itertools.count(), resources.store
        return Host(
            resources,
            model,
            lambda compiled: store.packed(model, compiled, (precision, off, next(pieces))),
            state,
            precision,
            off,
        )

    def compile(self, graph: Graph, optimize: bool) -> CompiledGraph:
        from lite.compiler import CompiledGraph  # a session that finds its programs cached does without

        self.model.require_unchanged()
        return CompiledGraph(graph, optimize, False, self.precision, self.fusions_off, self.last_pass)


class Engine:
    def __init__(self, compiled: CompiledGraph, host: Host) -> None:
        self.compiled = compiled
        self._resources = resources = host.resources
        self._model = host.model
        self._state = state = host.state or State()
        self._cache: dict[object, Shaped] = {}
        # The tensors that whoever runs the engine gives memory to.
        self.inputs = compiled.inputs[: len(compiled.inputs) - len(state.inputs)]
        self.output_names = list(compiled.outputs)[: len(compiled.outputs) - len(state.outputs)]

        self._first_output = FIRST_TENSOR_REGION + len(compiled.inputs)
        first_weight = self._first_output + len(compiled.outputs)
        first_block = first_weight + len(compiled.weights)
        self.workspace = resources.new_workspace(first_block + len(state.blocks))
        self._bind(first_weight, self._weight_arrays())
        self._bind(self._first_output - len(state.inputs), state.inputs)
        self._bind(first_weight - len(state.outputs), state.outputs, writable=True)
        self._bind(first_block, state.blocks, writable=True)
        places = {name: (region, 0) for region, name in enumerate(compiled.outputs, self._first_output)}
        self._last_steps = state.steps(first_block, places)

        self._need = MemoryUsage(compiled.packed_size)
        self._packed = host.find_packed(compiled)
        self.prepare()

    def _weight_arrays(self) -> list[Array]:
        """Runs do not depend on the model's file, unless they read too much of it to copy."""
        arrays = [weight.data for weight in self.compiled.weights if weight.data is not None]
        if file := self._model.file:
            file.require_unchanged()
            unpacked = self.compiled.unpacked
            for index, array in zip(unpacked, file.copies([arrays[index] for index in unpacked])):
                arrays[index] = array
                if file.holds(array):
                    self.workspace.check = file.require_unchanged
            file.require_unchanged()
            self._model.release_pages()
        return arrays

    def prepare(self) -> None:
        """Folds and packs the weights, as they are now."""
        program = self.compiled.prepare
        loaded = LoadedProgram(program, self._resources.pool)
        arena, scratch = (
            max(self._need.arena, program.region_sizes[0]),
            max(self._need.scratch, loaded.scratch_size),
        )
        self._resources.reserve(
            self.workspace, self._need._replace(arena=arena, scratch=scratch), self._packed
        )
        self.workspace.bind(PACKED, self._packed.refresh(lambda memory: self._pack(loaded, memory)))

    def _pack(self, loaded: LoadedProgram, memory: Array) -> None:
        literals = self.workspace.arrays[LITERALS]
        self.workspace.bind(PACKED, memory, writable=True)
        self.workspace.bind(LITERALS, _literals(loaded.program))
        try:
            self._run_releasing_sources(loaded)
        finally:
            self.workspace.bind(PACKED, memory)
            if literals is not None:
                self.workspace.bind(LITERALS, literals)

    def _run_releasing_sources(self, loaded: LoadedProgram) -> None:
        first = released_at = 0
        for end, step in enumerate(loaded.program.steps, 1):
            reached = max((offset for region, offset in step.operands if region == PACKED), default=0)
            if reached - released_at >= _BYTES_BETWEEN_RELEASES or end == len(loaded.program.steps):
                self._model.require_unchanged()
                loaded.run(self.workspace, first, end)
                self._model.require_unchanged()
                self._model.release_pages()
                first, released_at = end, reached

    def shaped(self, symbols: Mapping[Any, Any]) -> Shaped:
        """The program for these sizes of the free dimensions. The least recently used is dropped."""
        key = tuple(symbols.items())
        shaped = self._cache.pop(key, None)
        if shaped is None:
            self._model.require_unchanged()  # shapes follow from constants
            specialization = self.compiled.specialize(symbols)
            self._model.require_unchanged()
            steps, sizes, literals = specialization.program
            program = Program(
                steps + self._last_steps, sizes + [b.nbytes for b in self._state.blocks], literals
            )
            loaded = LoadedProgram(program, self._resources.pool)
            shaped = Shaped(
                symbols, specialization, loaded, _literals(program), loaded.whole_run(self.workspace)
            )
            if len(self._cache) >= CACHED_PROGRAMS:
                del self._cache[next(iter(self._cache))]
        self._cache[key] = shaped
        return shaped

    def reserve(self, shaped: Shaped, owns_tensors: bool = True) -> None:
        """Raises `ResourceError` unless there is room for the program, with its inputs and outputs."""
        sizes = shaped.loaded.program.region_sizes
        tensors = (
            sizes[FIRST_TENSOR_REGION:][: len(self.inputs)]
            + sizes[self._first_output :][: len(self.output_names)]
        )
        need = MemoryUsage(
            self.compiled.packed_size, sizes[0], shaped.loaded.scratch_size, sum(tensors) * owns_tensors
        )
        self._resources.reserve(self.workspace, need, self._packed)
        self._need = need

    def trim(self) -> None:
        """Forgets its programs, and claims no more than the last one needed."""
        self._cache.clear()
        self._resources.reserve(self.workspace, self._need, self._packed)
        self._model.release_pages()

    def release(self) -> None:
        """Gives up its claim to memory, until the next `reserve`."""
        self._resources.release(self.workspace)

    def bind(self, shaped: Shaped, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.workspace.bind(LITERALS, shaped.literals)
        self._bind(FIRST_TENSOR_REGION, inputs)
        self.bind_outputs(outputs)

    def bind_outputs(self, outputs: Sequence[Array]) -> None:
        self._bind(self._first_output, outputs, writable=True)

    def _bind(self, first_region: int, arrays: Sequence[Array], writable: bool = False) -> None:
        for region, array in enumerate(arrays, first_region):
            self.workspace.bind(region, array, writable)


# A way to run an engine's program, once that has its memory.
Execute = Callable[[Engine, Shaped], object]


def _literals(program: Program) -> Array:
    return np.frombuffer(program.literals, np.uint8)
