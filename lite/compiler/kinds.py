"""Infers and lowers nodes for concrete shapes, once for each kind of node.

Nodes with the same op, attributes and symbolic input types get the same steps whatever the sizes turn out
to be. A deep network repeats a few such kinds, which is what makes a new input shape cheap.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lite.compiler.lowering import LOWERINGS, Lowered, Steps
from lite.compiler.storage import is_view, read_values
from lite.errors import InputError, ResourceError
from lite.graph import ABSENT, OPS, Dim, Node, Role, ShapeError, Value, dims
from lite.graph.inference import compute_content, describe_failure, infer_outputs

LARGEST_TENSOR = 1 << 46
_LARGEST_COMPUTED = 1 << 28
_NOTHING = Lowered([], [], [])


class Kinds:
    """Numbers the distinct types ("slots") and the distinct nodes ("kinds") of a graph."""

    def __init__(self, nodes: Sequence[Node], evaluated: Collection[Node]) -> None:
        self._evaluated = evaluated
        self._slot_numbers: dict[object, int] = {ABSENT: 0}
        self._slots: dict[Value, int] = {ABSENT: 0}
        self._examples: list[Value] = [ABSENT]  # a value of each slot
        self._read = read_values(nodes, evaluated)

        numbers: dict[object, int] = {}
        self._kinds: list[tuple[Node, list[int], list[int]]] = []
        self.of: dict[Node, int] = {}
        for node in nodes:
            inputs, outputs = list(map(self.slot, node.inputs)), list(map(self.slot, node.outputs))
            number = numbers.setdefault((node.op, *node.attrs.values(), *inputs, *outputs), len(numbers))
            if number == len(self._kinds):
                self._kinds.append((node, inputs, outputs))
            self.of[node] = number
        self._static: dict[int, Lowered] = {}

    def slot(self, value: Value) -> int:
        if value not in self._slots:
            key: object = value.type
            if value in self._read or _is_symbolic_constant(value):
                is_small = value.role and value.data is not None and value.data.size <= 16
                key = (key, *value.data.flat) if is_small and value.data is not None else value
            self._slots[value] = self._slot_numbers.setdefault(key, len(self._examples))
            if self._slots[value] == len(self._examples):
                self._examples.append(value)
        return self._slots[value]

    def specialize(self, symbols: Mapping[Any, Any]) -> tuple[list[Value], list[Lowered]]:
        """A concrete value for each slot, and the steps of each kind. See `CompiledGraph.specialize`."""
        concrete = [value if value.producer else _bind(value, symbols) for value in self._examples]
        lowered = []
        for number, (node, inputs, outputs) in enumerate(self._kinds):
            if number in self._static:
                lowered.append(self._static[number])
                continue
            values = [_fresh(concrete[slot]) for slot in inputs]
            try:
                results, steps = self._lower(node, values, symbols)
                for slot, result in zip(outputs, results):
                    if concrete[slot].is_static and concrete[slot].shape != result.shape:
                        raise ShapeError(f"it gives {result} where {concrete[slot]} is needed")
                    concrete[slot] = result
            except ShapeError as error:
                raise InputError(
                    describe_failure(node.name, node.op, values, error) + _baked_batch_hint(node)
                ) from None
            lowered.append(steps)
            is_plain = node not in self._evaluated and not OPS[node.op].has_blocks
            if is_plain and all(map(self._is_settled, (*inputs, *outputs))):
                self._static[number] = steps
        return concrete, lowered

    def _is_settled(self, slot: int) -> bool:
        """Whether all that matters about a slot is the same for every input shape."""
        example = self._examples[slot]
        return example.is_static and (example.is_fixed if example.role else example not in self._read)

    def _lower(
        self, node: Node, inputs: list[Value], symbols: Mapping[Any, Any]
    ) -> tuple[list[Value], Lowered]:
        op = OPS[node.op]
        if op.has_blocks:
            outputs = [_fresh(_bind(output, symbols)) for output in node.outputs]
        else:
            outputs = infer_outputs(op, inputs, node.attrs)
        limit = _LARGEST_COMPUTED if node in self._evaluated else LARGEST_TENSOR
        if any(output.nbytes > limit for output in outputs):
            raise ResourceError(
                f"Node {node.name!r} would make {outputs}, which is too large. Use smaller inputs."
            )
        if node in self._evaluated:
            compute_content(op, inputs, node.attrs, outputs)
            return outputs, _NOTHING
        if is_view(node) or not any(output.count for output in outputs):
            return outputs, _NOTHING
        steps = Steps([*inputs, *outputs], symbols)
        LOWERINGS[node.op].lower(steps, Node(node.op, inputs, node.attrs, outputs, node.sources))
        return outputs, steps.lowered


def _is_symbolic_constant(value: Value) -> bool:
    return value.role is Role.CONSTANT and not value.is_fixed


def _bind(value: Value, symbols: Mapping[Any, Any]) -> Value:
    if value in symbols:
        return Value.weight(np.frombuffer(symbols[value], value.dtype).reshape(value.sizes))
    if value.data is not None and _is_symbolic_constant(value):
        numbers = [dims.evaluate(size, symbols) for size in value.data.flat]
        return Value.weight(np.array(numbers).astype(value.dtype).reshape(value.data.shape))
    if value.is_static:
        return value
    return Value(value.dtype, tuple(dims.evaluate(size, symbols) for size in value.shape))


def _fresh(value: Value) -> Value:
    """Lowerings tell operands apart by identity, so inputs of one slot each need an object of their own."""
    return Value(value.dtype, value.shape, "", value.content) if value else value


def _baked_batch_hint(node: Node) -> str:
    """Names the reshape before `node`, if there is one, that turned a free batch size into a fixed one."""
    seen, pending = {node}, [node]
    for candidate in pending:
        x, y = candidate.inputs[0], candidate.output
        if (
            candidate.op == "reshape"
            and x.rank
            and y.rank
            and isinstance(x.shape[0], Dim)
            and isinstance(y.shape[0], int)
        ):
            return (
                f" Node {candidate.name!r} has a batch size of {y.shape[0]} built in. Export the model "
                "with a free batch size, or with a fixed one and then convert it with `input_shapes`."
            )
        producers = [v.producer for v in candidate.inputs if v.producer and v.producer not in seen]
        seen.update(producers)
        pending += producers
    return " Check the shapes of the model's inputs."
