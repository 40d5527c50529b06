"""A compiled graph's programs, with their regions placed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lite.compiler import CompiledGraph, Specialization
from lite.errors import UnsupportedError
from lite.format import plan
from lite.format.plan import Place, Space
from lite.graph import Value
from lite.graph.program import FIRST_TENSOR_REGION, Kernel, Program
from lite.ops.custom import definition, parse_settings
from lite.runtime import LoadedProgram, Pool
from lite.runtime.custom import description_of
from lite.session.engine import State
from lite.session.observe import source_node_ends
from lite.session.plans.memory import Memory

# "input", "output" or "unlisted", and a name, which tensors of different kinds may share.
TensorKey = tuple[str, str]


class Staged(NamedTuple):
    """A mode's graph at each of the plan's shapes."""

    compiled: CompiledGraph
    state: State
    shapes: Sequence[Specialization]
    # The name that the C library gives each output, in its order. The others are there, but not listed.
    output_names: Mapping[str, str]
    symbols: Sequence[Mapping[str, int]]  # of each shape

    def tensors(self, shape: Specialization) -> dict[TensorKey, Value]:
        """The inputs and outputs that are not the state's, in the order of their regions."""
        compiled, state = self.compiled, self.state
        inputs = compiled.inputs[: len(compiled.inputs) - len(state.inputs)]
        names = list(compiled.outputs)[: len(compiled.outputs) - len(state.outputs)]
        found = {("input", x.name): compiled.schedule.concrete(shape.layout, x) for x in inputs}
        for name, y in zip(names, shape.outputs):
            found[
                ("output", self.output_names[name]) if name in self.output_names else ("unlisted", name)
            ] = y
        return found


def largest_tensors(modes: Sequence[Staged]) -> dict[TensorKey, int]:
    """Each one's size in bytes, at the shape that makes it largest."""
    largest: dict[TensorKey, int] = {}
    for staged in modes:
        for shape in staged.shapes:
            for key, value in staged.tensors(shape).items():
                largest[key] = max(largest.get(key, 0), value.nbytes)
    return largest


def verified(program: Program, regions: Sequence[Place]) -> plan.Program:
    # Without its literals, no custom op's library is opened: that may be for the target.
    LoadedProgram(Program(program.steps, [place.size for place in regions]), Pool(1, "scalar"))
    return plan.Program(program.steps, regions, custom_steps=list(_custom_steps(program)))


def _custom_steps(program: Program) -> Iterator[plan.CustomStep]:
    problems = []
    for index, step in enumerate(program.steps):
        if step.kernel is Kernel.CUSTOM:
            domain, name, is_gradient, settings = description_of(step, program)
            defined = definition(domain, name)
            if not isinstance(defined.gradient if is_gradient else defined.function, str):
                problems.append(
                    (step.sources[0], f"the Python {'gradient' if is_gradient else 'function'} of {name}")
                )
            yield plan.CustomStep(index, domain, name, is_gradient, parse_settings(settings))
    if problems:
        raise UnsupportedError.listing(
            problems, mend="A plan runs without Python. Register C functions for these."
        )


class ModeBuilder:
    """`homes` has the inputs and outputs, and `activations` is the rest of the arena."""

    def __init__(
        self, staged: Staged, memory: Memory, homes: Mapping[TensorKey, Place], activations: Place
    ) -> None:
        self._staged, self._memory, self._homes, self._activations = staged, memory, homes, activations
        self._packed = memory.take(Space.LASTING, staged.compiled.packed_size)
        self._weights = list(map(memory.weight, staged.compiled.weights))

    def mode(self) -> plan.Mode:
        compiled = self._staged.compiled
        unused = [Place()] * (len(compiled.inputs) + len(compiled.outputs))
        prepare = verified(
            compiled.prepare, [*self._first_regions(compiled.prepare), *unused, *self._weights]
        )
        return plan.Mode(prepare, list(map(self._program, self._staged.shapes)))

    def _first_regions(self, program: Program) -> list[Place]:
        return [self._activations, self._packed, self._memory.literals(program.literals)]

    def _program(self, shape: Specialization) -> plan.Program:
        compiled, state, _, output_names, _ = self._staged
        tensors = {
            key: plan.Tensor(key[1], value, self._homes[key]._replace(size=value.nbytes))
            for key, value in self._staged.tensors(shape).items()
        }
        regions = self._first_regions(shape.program)
        for kinds, lasting in (["input"], state.inputs), (["output", "unlisted"], state.outputs):
            regions += [tensor.place for key, tensor in tensors.items() if key[0] in kinds]
            regions += [self._memory.mirrored(view) or Place() for view in lasting]
        regions += self._weights
        first_output = FIRST_TENSOR_REGION + len(compiled.inputs)
        last_steps = state.steps(
            len(regions), {name: (i, 0) for i, name in enumerate(compiled.outputs, first_output)}
        )
        regions += [self._memory.mirrored(block) or Place() for block in state.blocks]
        return verified(shape.program._replace(steps=shape.program.steps + last_steps), regions)._replace(
            nodes=list(self._nodes(shape, regions)),
            inputs=[tensor for key, tensor in tensors.items() if key[0] == "input"],
            outputs=[tensors["output", name] for name in output_names.values()],
        )

    def _nodes(self, shape: Specialization, regions: Sequence[Place]) -> Iterator[plan.Node]:
        compiled = self._staged.compiled

        def activations(values: Sequence[Value]) -> Iterator[plan.Tensor]:
            for value in values:
                if (
                    not value.is_fixed
                    and not value.role
                    and (value.producer is None or value.producer in ends)
                ):
                    concrete, at = compiled.schedule.locate(shape.layout, value)
                    if at is not None and (home := regions[at[0]]).space is Space.ARENA:
                        yield plan.Tensor(
                            value.name, concrete, Place(home.space, home.offset + at[1], concrete.nbytes)
                        )

        ends, step = dict(zip(compiled.schedule.nodes, shape.layout.step_ends)), 0
        for node, end in source_node_ends(compiled, ends) if compiled.source_nodes else ends.items():
            if end > step or (compiled.source_nodes and end == step):
                yield plan.Node(
                    node.name, node.op, end, list(activations(node.inputs)), list(activations(node.outputs))
                )
                step = end
