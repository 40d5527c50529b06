"""A graph after all the work that does not depend on its input shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lite.compiler.passes import run_passes
from lite.compiler.schedule import Layout, Schedule
from lite.compiler.storage import Roots, operand_roots, own_outputs, read_values, shape_nodes
from lite.graph import Graph, Value
from lite.graph.fusions import FusionsOff
from lite.graph.limits import MAX_TENSOR_BYTES, too_large
from lite.graph.program import FIRST_TENSOR_REGION, PACKED, Place, Program, aligned
from lite.graph.records import Record

if TYPE_CHECKING:
    from lite.compiler.budget.drafts import Savings


class Specialization(Record):
    """The program for one set of input shapes."""

    program: Program
    outputs: list[Value]  # their concrete types
    layout: Layout
    savings: Savings | None = None  # if it has a budget


class CompiledGraph:
    """After the first three, its programs' regions are the `inputs`, the `outputs` and the `weights`.

    `prepare` fills the packed region from the weights. It runs before any other program, and again whenever
    a weight changes.
    """

    def __init__(
        self,
        graph: Graph,
        optimize: bool = True,
        reads_inputs: bool = False,
        precision: str = "fp32",
        fusions_off: FusionsOff = frozenset(),
        last_pass: Callable[[Graph], Graph] | None = None,
    ) -> None:
        """Unoptimized, each node runs by itself in every run, on tensors in the source's layout.

        With `reads_inputs`, shapes may depend on the content of inputs, which are then the `read_inputs`.
        Optimized, layers with fixed weights multiply in `precision`, if it has kernels.
        """
        readable = graph.inputs if reads_inputs else []
        # Unoptimized only: the model's nodes, on the values that the schedule knows.
        graph, self.source_nodes = run_passes(graph, optimize, readable, precision, fusions_off)
        if optimize and last_pass:
            graph = last_pass(graph)
        evaluated = shape_nodes(graph.nodes, readable)
        self.read_inputs = read_values(graph.nodes, evaluated).intersection(readable)
        once = [node for node in graph.nodes if optimize and node.output.is_fixed and node not in evaluated]
        skipped = set(once)
        roots = Roots(node for node in graph.nodes if node not in evaluated)
        copies, self.outputs = own_outputs(
            graph, roots, lambda node: node not in skipped and node not in evaluated
        )
        every_run = [node for node in graph.nodes if node not in skipped] + copies

        self.inputs = graph.inputs
        self.weights = [
            root
            for root in operand_roots([*once, *every_run], evaluated, roots)
            if root.role and root.is_fixed
        ]
        tensors = [*self.inputs, *(roots[value] for value in self.outputs.values()), *self.weights]
        homes: dict[Value, Place] = {value: (FIRST_TENSOR_REGION + i, 0) for i, value in enumerate(tensors)}
        operands = dict.fromkeys(operand_roots(every_run, evaluated, roots))
        # The places among the weights of those that runs read as they are, unpacked.
        self.unpacked = [index for index, weight in enumerate(self.weights) if weight in operands]
        packed = [root for root in operands if root.producer in skipped]
        *offsets, self.packed_size = itertools.accumulate(
            (aligned(value.nbytes) for value in packed), initial=0
        )
        self.packed_offsets = dict(zip(packed, offsets))
        homes.update((value, (PACKED, offset)) for value, offset in zip(packed, offsets))

        self._weight_sizes = [weight.nbytes for weight in self.weights]
        self.schedule = Schedule(every_run, evaluated, roots, homes, optimize, self.inputs)
        preparation = [
            node for node in graph.nodes if node.output.is_fixed and (node in skipped or node in evaluated)
        ]
        preparation_layout = Schedule(
            preparation, evaluated.intersection(preparation), roots, homes, optimize
        ).lay_out({})
        self.prepare = self._program(preparation_layout, [0] * (len(self.inputs) + len(self.outputs)))

    def specialize(self, symbols: Mapping[Any, Any]) -> Specialization:
        """Raises `InputError` if some node cannot take these sizes.

        `symbols` has each free dimension's size by its name. For a piece of a model it also has the sizes of
        the inputs by `Dim`, and the bytes of the `read_inputs` by `Value`.
        """
        laid_out = self.schedule.lay_out(symbols)
        outputs = [self.schedule.locate(laid_out, value)[0] for value in self.outputs.values()]
        inputs = [self.schedule.concrete(laid_out, value) for value in self.inputs]
        for value, bound in zip(self.inputs, inputs):
            if bound.nbytes > MAX_TENSOR_BYTES:
                raise too_large(f"Input {value.name!r} would be {bound}")
        return Specialization(
            self._program(laid_out, [v.nbytes for v in inputs + outputs]), outputs, laid_out
        )

    def _program(self, laid_out: Layout, tensor_sizes: list[int]) -> Program:
        sizes = [
            laid_out.arena_size,
            self.packed_size,
            len(laid_out.literals),
            *tensor_sizes,
            *self._weight_sizes,
        ]
        return Program(laid_out.steps, sizes, laid_out.literals)
