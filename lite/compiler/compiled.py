"""A graph after all the work that does not depend on its input shapes."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lite.compiler import fuse, layout, legalize
from lite.compiler.kinds import LARGEST_TENSOR
from lite.compiler.lowering import refuse_unsupported
from lite.compiler.schedule import Layout, Schedule
from lite.compiler.storage import Roots, shape_nodes
from lite.errors import ResourceError
from lite.graph import OPS, Builder, Graph, Node, Rewriter, Rules, Value, dims
from lite.graph.program import FIRST_TENSOR_REGION, PACKED, Place, Program, aligned
from lite.simplify import canonical, share, simplify

_LAY_OUT = Rules(canonical.transposes, layout.rules, legalize.rules, share.rules)
_FUSE = Rules(fuse.rules, share.rules)


class Specialization(NamedTuple):
    """The program for one set of input shapes."""

    program: Program
    outputs: list[Value]  # their concrete types
    layout: Layout


class CompiledGraph:
    """After the first three, its programs' regions are the `inputs`, the `outputs` and the `weights`.

    `prepare` fills the packed region from the weights. It runs before any other program, and again whenever
    a weight changes.
    """

    def __init__(self, graph: Graph, optimize: bool = True) -> None:
        """Unoptimized, each node runs by itself in every run, on tensors in the source's layout."""
        graph = simplify(graph) if optimize else graph.copy()
        refuse_unsupported(graph.nodes, shape_nodes(graph.nodes))
        # Unoptimized only: the model's nodes, on the values that the schedule knows.
        self.source_nodes: list[Node] = []
        if optimize:
            graph = _FUSE.apply(_LAY_OUT.apply(graph))
        else:
            graph, self.source_nodes = _legalize_apart(graph)
        evaluated = shape_nodes(graph.nodes)
        once = [node for node in graph.nodes if optimize and node.output.is_fixed and node not in evaluated]
        skipped = set(once)
        roots = Roots(node for node in graph.nodes if node not in evaluated)
        copies, self.outputs = _own_outputs(graph, roots, skipped | evaluated)
        every_run = [node for node in graph.nodes if node not in skipped] + copies

        self.inputs = graph.inputs
        self.weights = [
            root
            for root in _operand_roots([*once, *every_run], evaluated, roots)
            if root.role and root.is_fixed
        ]
        tensors = [*self.inputs, *(roots[value] for value in self.outputs.values()), *self.weights]
        homes: dict[Value, Place] = {value: (FIRST_TENSOR_REGION + i, 0) for i, value in enumerate(tensors)}
        packed = [root for root in _operand_roots(every_run, evaluated, roots) if root.producer in skipped]
        *offsets, self.packed_size = itertools.accumulate(
            (aligned(value.nbytes) for value in packed), initial=0
        )
        homes.update((value, (PACKED, offset)) for value, offset in zip(packed, offsets))

        self._weight_sizes = [weight.nbytes for weight in self.weights]
        self.schedule = Schedule(every_run, evaluated, roots, homes, in_place=optimize)
        preparation = [
            node for node in graph.nodes if node.output.is_fixed and (node in skipped or node in evaluated)
        ]
        preparation_layout = Schedule(
            preparation, evaluated.intersection(preparation), roots, homes, optimize
        ).lay_out({})
        self.prepare = self._program(preparation_layout, [0] * (len(self.inputs) + len(self.outputs)))

    def specialize(self, symbols: Mapping[str, int]) -> Specialization:
        """Raises `InputError` if some node cannot take these sizes of the free dimensions."""
        laid_out = self.schedule.lay_out(symbols)
        outputs = [self.schedule.locate(laid_out, value)[0] for value in self.outputs.values()]
        inputs = [bound_input(value, symbols) for value in self.inputs]
        for value, bound in zip(self.inputs, inputs):
            if bound.nbytes > LARGEST_TENSOR:
                raise ResourceError(f"Input {value.name!r} would be {bound}, which is too large.")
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


def bound_input(value: Value, symbols: Mapping[str, int]) -> Value:
    return Value(value.dtype, tuple(dims.evaluate(size, symbols) for size in value.shape))


class _KeepingTransposes(Rewriter):
    """Cancelling one of the model's own transposes would hide that node from callbacks."""

    def transpose(self, value: Value, perm: Sequence[int]) -> Value:
        return self.op("transpose", value, perm=perm)


def _legalize_apart(graph: Graph) -> tuple[Graph, list[Node]]:
    """Legalizes the graph, and also gives its old nodes with their inputs and outputs in the new one."""
    graph = graph.pruned()
    rewriter = _KeepingTransposes(legalize.rules, graph)
    legal = rewriter.run()
    for node in graph.nodes:
        for index, old in enumerate(node.outputs):
            node.outputs[index] = rewriter.replaced.get(old, old)
            node.outputs[index].name = old.name
    return legal, graph.nodes


def _own_outputs(graph: Graph, roots: Roots, not_run: set[Node]) -> tuple[list[Node], dict[str, Value]]:
    """Copies each output that no step would write into a region of its own. Returns the copies too."""
    builder = Builder()
    outputs, taken = {}, set()
    for name, value in graph.outputs.items():
        root = roots[value]
        if root.producer is None or root.producer in not_run or root in taken:
            builder.sources = value.producer.sources if value.producer else (name,)
            value = builder.op("copy", value)
        outputs[name] = value
        taken.add(root)
    return builder.nodes, outputs


def _operand_roots(nodes: list[Node], evaluated: set[Node], roots: Roots) -> list[Value]:
    """The roots of what the nodes' steps may read."""
    operands = (
        value
        for node in nodes
        if node not in evaluated
        for index, value in enumerate(node.inputs)
        if value and index not in OPS[node.op].shape_inputs
    )
    return list(dict.fromkeys(roots[value] for value in operands))
