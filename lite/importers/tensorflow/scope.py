"""Converts the nodes of a graph, of a function, or of a loop or branch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lite.graph import Builder, Value
from lite.graph.limits import MAX_CALL_DEPTH
from lite.graph.op import require
from lite.importers.findings import Findings, Unsupported, custom_op
from lite.importers.operators.terms import Term
from lite.importers.tensorflow.frames import Frames
from lite.importers.tensorflow.node import CONVERTERS, Body, Call, Composite, Node
from lite.importers.tensorflow.protos import TypeCode, dtype_of, text
from lite.importers.tensorflow.reading import read_function
from lite.importers.walk import Walk
from lite.ops import custom

DOMAIN = "tensorflow"
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", "ResourceGather")
_UNFROZEN = (
    "a variable, whose value is not in the file. Freeze the graph with convert_variables_to_constants_v2, "
    "or with tf.compat.v1.graph_util.convert_variables_to_constants"
)


class Library:
    """What all the scopes of one file share."""

    def __init__(self, proto: Any) -> None:
        self._protos = {text(function.signature.name): function for function in proto.library.function}
        self._functions: dict[str, Body] = {}
        # A body is converted several times, and must find the same weights in each.
        self.constants: dict[Node, Value] = {}
        nodes = [*proto.node, *(node for function in self._protos.values() for node in function.node_def)]
        self.ops = {text(node.op) for node in nodes}

    def __contains__(self, name: str) -> bool:
        return name in self._protos

    def function(self, name: str) -> Body:
        require(name in self, f"the file lacks the function {name!r}")
        if name not in self._functions:
            nodes, body = read_function(self._protos[name])
            self._functions[name] = body._replace(nodes=Frames(nodes).structured(body.nodes))
        return self._functions[name]


class Scope(Walk[Node]):
    def __init__(
        self,
        b: Builder,
        findings: Findings,
        nodes: Sequence[Node],
        library: Library,
        callers: tuple[Scope, ...] = (),
    ) -> None:
        super().__init__(b, findings, nodes, ())
        self.library, self._callers = library, callers

    def run(
        self, b: Builder, body: Body, arguments: Sequence[Value], around: Mapping[str, Value]
    ) -> list[Value]:
        """Adds a body's nodes to `b`."""
        require(len(arguments) == len(body.formals), "its function takes another number of inputs")
        callers = (*self._callers, self)
        if len(callers) > MAX_CALL_DEPTH or any(scope.nodes is body.nodes for scope in callers):
            raise Unsupported(f"functions that are recursive, or nested more than {MAX_CALL_DEPTH} deep")
        inner = Scope(b, self.findings, body.nodes, self.library, callers)
        return inner.subgraph({**around, **dict(zip(body.formals, arguments))}, body.results)

    def declare(self, value: Value) -> None:
        if value.role and value.name and value.rank and value.dtype.kind == "f":
            self.findings.declared.add(value)

    def op_of(self, node: Node) -> str:
        return node.op

    def problem_of(self, node: Node) -> str | None:
        if custom.is_registered(DOMAIN, node.op) or node.op in self.library:
            return None
        if node.op in _VARIABLES:
            return _UNFROZEN
        if node.op not in CONVERTERS:
            return f"the op {node.op}"
        converter = CONVERTERS[node.op]
        for name, value in node.attrs.items():
            if name not in converter.attributes and not _is_types(value):
                return f"{node.op} with the attribute {name}"
            if (allowed := converter.attributes.get(name)) and value not in allowed:
                return f"{node.op} with {name}={value!r}"
        if converter.output_names and len(node.outputs) > len(converter.output_names):
            return f"{node.op} with outputs after {converter.output_names[-1]} in use"
        return None

    def convert(self, node: Node, inputs: list[Value]) -> list[Value]:
        call = Call(self, node, inputs)
        if custom.is_registered(DOMAIN, node.op):
            return self._custom(call)
        if node.op in self.library:
            return self.run(self.b, self.library.function(node.op), inputs, {})
        result = CONVERTERS[node.op].convert(call)
        results = [result] if isinstance(result, Term | Value) else result
        return [each.value if isinstance(each, Term) else each for each in results]

    def _custom(self, n: Call) -> list[Value]:
        def setting(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(setting, value))
            return dtype_of(value).name if isinstance(value, TypeCode) else value

        settings = {name: setting(value) for name, value in n.attrs.items()}
        results = custom_op(self.b, DOMAIN, n.op, [x.value for x in n], settings)
        if len(results) > 1 and n.node.name.partition("/")[0] in self.library:
            raise Unsupported(f"{n.op} in a function, which names its outputs without giving their order")
        return results

    def name(self, value: Value, name: str, inputs: Sequence[Value]) -> Value:
        """A weight keeps its first name, so that all its readers share it. Bodies' tensors have none."""
        if self._callers or isinstance(value, Composite) or (value.role and value.name):
            return value
        return super().name(value, name, inputs)


def _is_types(value: Any) -> bool:
    return all(isinstance(item, TypeCode) for item in (value if isinstance(value, list) else [value]))
