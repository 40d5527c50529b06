"""If, Loop and Scan."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lite.errors import ModelError
from lite.graph import Builder, Dim, Graph, Node, Value
from lite.graph.bodies import as_body, inline, untyped
from lite.graph.op import require
from lite.importers.onnx.node import Blocked, Source, converts
from lite.importers.onnx.tensors import Unsupported
from lite.ops.checks import normal_axis
from lite.ops.shaping import inverse

_BOOL, _INT64 = np.dtype(bool), np.dtype(np.int64)
# Larger constants may be some layer's weights, which must be found among the model's own.
_LARGEST_INSIDE = 64

Subgraph = Callable[[Builder, Sequence[Value]], list[Value]]


class _Draft:
    """A body, converted on values that it reads straight from the graph around it."""

    def __init__(self, formals: Sequence[Value], convert: Subgraph) -> None:
        b = Builder()
        self.formals = formals
        self.outputs = convert(b, formals)
        self._nodes = (
            Graph([], b.nodes, {str(i): value for i, value in enumerate(self.outputs)}).pruned().nodes
        )
        own = {*formals, *(output for node in self._nodes for output in node.outputs)}
        used = [*(value for node in self._nodes for value in node.inputs), *self.outputs]
        self.captures = [
            value for value in dict.fromkeys(used) if value not in own and not _stays_inside(value)
        ]

    def body(self, captures: Sequence[Value]) -> Graph:
        return as_body([*self.formals, *captures], self._nodes, self.outputs)


def _stays_inside(value: Value) -> bool:
    is_literal = value.dtype.kind != "f" or not value.rank or not value.name
    return value.role is not None and is_literal and value.count <= _LARGEST_INSIDE


def _failing(message: str, b: Builder, input_count: int, output_count: int) -> Graph:
    node = Node("fail", [Value.weight(np.array(False))], {"message": message}, [untyped()], b.sources)
    return Graph(
        [untyped() for _ in range(input_count)],
        [node],
        dict.fromkeys(map(str, range(output_count)), node.output),
    )


@converts("If", "then_branch else_branch", outputs=None)
def _if(b: Builder, n: Source) -> list[Value]:
    if n[0].scalar is not None and n[0].is_fixed:
        draft = _Draft([], n.required("then_branch" if n[0].scalar else "else_branch"))
        return inline(b, draft.body(draft.captures), draft.captures)
    drafts: dict[str, _Draft | str] = {}
    for name in "then_branch", "else_branch":
        try:
            drafts[name] = _Draft([], n.required(name))
        except ModelError as error:
            drafts[name] = str(error)
        except Blocked:  # go on, so that the other branch's problems are listed too
            pass
    if len(drafts) < 2:
        raise Blocked
    captures = list(
        dict.fromkeys(v for draft in drafts.values() if isinstance(draft, _Draft) for v in draft.captures)
    )
    bodies = {
        name: _failing(draft, b, len(captures), n.output_count)
        if isinstance(draft, str)
        else draft.body(captures)
        for name, draft in drafts.items()
    }
    return b.node("if", [n[0], *captures], bodies)


def _add_loop(
    b: Builder, limit: Value, condition: Value, carried: Sequence[Value], convert: Subgraph
) -> list[Value]:
    """A converter may go by the sizes that it sees, so those that change from turn to turn must be free."""
    types = [value.type for value in carried]
    while True:
        draft = _Draft([Value(_INT64, ()), Value(_BOOL, ()), *(Value(*each) for each in types)], convert)
        require(len(draft.outputs) > len(carried), "its body has too few outputs")
        loosened = [
            old._replace(
                shape=tuple(
                    Dim.unknown() if isinstance(m, int) and m != n else m
                    for m, n in zip(old.shape, new.shape)
                )
            )
            if len(old.shape) == new.rank
            else old
            for old, new in zip(types, draft.outputs[1:])
        ]
        if loosened == types:
            attrs = {"body": draft.body(draft.captures), "carried": len(carried)}
            return b.node("loop", [limit, condition, *carried, *draft.captures], attrs)
        types = loosened


@converts("Loop", "body", outputs=None)
def _loop(b: Builder, n: Source) -> list[Value]:
    limit = n[0] or Value.weight(np.array(np.iinfo(np.int64).max))
    return _add_loop(b, limit, n[1] or Value.weight(np.array(True)), n.inputs[2:], n.required("body"))


def _reversed(b: Builder, x: Value) -> Value:
    return b.op("slice", x, [-1], [np.iinfo(np.int64).min], axes=(0,), steps=(-1,))


def _axis_first(axis: int, rank: int) -> tuple[int, ...]:
    axis = normal_axis(axis, rank)
    return (axis, *range(axis), *range(axis + 1, rank))


def _settings(n: Source, side: str, count: int) -> list[tuple[Any, Any]]:
    """The (axis, is reversed) of each scanned input or output."""
    axes, directions = (n.attrs.get(f"scan_{side}_{name}", (0,) * count) for name in ("axes", "directions"))
    require(
        len(axes) == len(directions) == count, f"it needs an axis and a direction for each scanned {side}"
    )
    return list(zip(axes, directions))


@converts(
    "Scan",
    "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
    outputs=None,
)
def _scan(b: Builder, n: Source) -> list[Value]:
    if n.opset < 9:
        raise Unsupported("Scan of opset 8")
    count = len(n.inputs) - n.required("num_scan_inputs")
    require(0 <= count < len(n.inputs), "it scans no input, or more than it has")
    scanned = []
    for x, (axis, is_reversed) in zip(n.inputs[count:], _settings(n, "input", len(n.inputs) - count)):
        x = b.op("transpose", x, perm=_axis_first(axis, x.rank))
        scanned.append(_reversed(b, x) if is_reversed else x)

    def turn(inner: Builder, formals: Sequence[Value]) -> list[Value]:
        number, condition, *state = formals
        inner.sources = b.sources
        return [
            condition,
            *n.required("body")(inner, [*state, *(inner.op("gather", x, number) for x in scanned)]),
        ]

    length = b.op("gather", b.op("shape", scanned[0]), 0)
    results = list(_add_loop(b, length, Value.weight(np.array(True)), n.inputs[:count], turn))
    for index, (axis, is_reversed) in enumerate(_settings(n, "output", len(results) - count), count):
        stack = _reversed(b, results[index]) if is_reversed else results[index]
        results[index] = b.op("transpose", stack, perm=inverse(_axis_first(axis, stack.rank)))
    return results
