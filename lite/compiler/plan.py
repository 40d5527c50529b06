"""Compiles a graph whose shapes depend on data: as static pieces, with the steps between them."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from lite.compiler.compiled import CompiledGraph
from lite.compiler.cuts import bodies_of, stretches, with_shaping_layers_run
from lite.graph import Graph, Node, Value
from lite.graph.bodies import first_capture, varying
from lite.graph.fusions import FusionsOff
from lite.graph.ir import ancestors
from lite.simplify import simplify


class Piece(NamedTuple):
    compiled: CompiledGraph
    inputs: list[Value]  # the plan's values behind the compiled graph's inputs
    outputs: list[Value]


class Control(NamedTuple):
    node: Node
    captures: list[Value]  # those that the bodies take as inputs
    bodies: "list[Plan | str]"  # or why a branch cannot run
    inputs: list[Value]
    outputs: list[Value]


class _How(NamedTuple):
    optimize: bool
    precision: str
    fusions_off: FusionsOff
    cuts_control: bool
    last_pass: Callable[[Graph], Graph] | None


class Plan:
    """Values pass between the stages as arrays. `spent` lists, by stage, those that no later one needs."""

    def __init__(
        self,
        graph: Graph,
        optimize: bool = True,
        state_inputs: int | None = None,
        precision: str = "fp32",
        fusions_off: FusionsOff = frozenset(),
        cuts_control: bool = False,
        last_pass: Callable[[Graph], Graph] | None = None,
    ) -> None:
        """With `state_inputs`, the last piece ends a training step: it takes that many of the graph's last
        inputs as its own last, and gives all the outputs, under their names.

        With `cuts_control`, every if and loop is a stage, so that Python sees what happens inside it.
        """
        graph = with_shaping_layers_run(simplify(graph, fusions_off) if optimize else graph.pruned())
        how = _How(optimize, precision, fusions_off, cuts_control, last_pass)
        self.inputs, self.outputs = graph.inputs, list(graph.outputs.values())
        self.stages: list[Piece | Control] = []
        self.spent: list[list[Value]] = []
        # Backwards, so that each piece knows which of its values are wanted.
        wanted, pending = set(self.outputs), stretches(graph, cuts_control=cuts_control)
        fixed = [value for value in self.outputs if not varying([value])]
        if state_inputs is not None:
            last, state = pending.pop(), graph.inputs[len(graph.inputs) - state_inputs :]
            assert isinstance(last, list)
            self.stages, self.spent = [_compiled(last, graph.outputs, how, state)], [[]]
            wanted = set(self.stages[0].inputs)
            fixed = []
        for stretch in reversed(pending):
            stage = (
                _control(stretch, how) if isinstance(stretch, Node) else _piece(stretch, wanted, fixed, how)
            )
            if stage is not None:
                self.stages.append(stage)
                self.spent.append(
                    [v for v in dict.fromkeys([*stage.inputs, *stage.outputs]) if v not in wanted]
                )
                wanted.difference_update(stage.outputs)
                wanted.update(stage.inputs)
                fixed = [v for v in (*fixed, *stage.inputs) if v in wanted and not varying([v])]
        self.stages.reverse()
        self.spent.reverse()

    def pieces(self) -> Iterator[Piece]:
        for stage in self.stages:
            if isinstance(stage, Piece):
                yield stage
            else:
                yield from (
                    piece for body in stage.bodies if isinstance(body, Plan) for piece in body.pieces()
                )


def _control(node: Node, how: _How) -> Control:
    captures = varying(node.inputs[first_capture(node) :])
    bodies = [body if isinstance(body, str) else Plan(body, **how._asdict()) for body in bodies_of(node)]
    return Control(node, captures, bodies, node.inputs[: first_capture(node)] + captures, node.outputs)


def _piece(nodes: list[Node], wanted: Container[Value], fixed: list[Value], how: _How) -> Piece | None:
    """`fixed` are those of the `wanted` values that any piece can make."""
    made = (output for node in nodes for output in node.outputs if output in wanted)
    outputs = list(dict.fromkeys([*made, *fixed]))
    return _compiled(nodes, {str(i): value for i, value in enumerate(outputs)}, how) if outputs else None


def _compiled(nodes: list[Node], outputs: dict[str, Value], how: _How, state: Sequence[Value] = ()) -> Piece:
    """Whatever follows from weights and constants is made by the piece that needs it, and so packed there."""
    own = {*state, *(output for node in nodes for output in node.outputs)}
    used = [*outputs.values(), *(value for node in nodes for value in node.inputs)]
    nodes = ancestors(value for value in used if value.is_fixed) + [
        node for node in nodes if not node.output.is_fixed
    ]
    graph = Graph([], nodes, outputs).pruned()
    inputs = [*varying([value for value in dict.fromkeys(graph.used_values()) if value not in own]), *state]
    graph = graph.copy({value: Value(value.dtype, value.shape, value.name) for value in inputs})
    compiled = CompiledGraph(graph, how.optimize, True, how.precision, how.fusions_off, how.last_pass)
    return Piece(compiled, inputs, list(outputs.values()))
