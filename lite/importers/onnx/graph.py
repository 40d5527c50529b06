"""Walks an ONNX graph and hands each node to its converter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from lite.errors import InputError, ModelError, UnsupportedError
from lite.format import Model
from lite.graph import ABSENT, Builder, Dim, Graph, Role, Shape, ShapeError, Size, Value
from lite.graph.inference import describe_failure
from lite.graph.naming import resolve_outputs, without_unused_inputs, without_unused_nodes
from lite.graph.op import require
from lite.importers.kernels import kernel_problems
from lite.importers.onnx.node import CONVERTERS, Source
from lite.importers.onnx.tensors import Unsupported, check_rank, element_dtype, read_tensor
from lite.importers.roles import assign_roles

_OLDEST_OPSET = 7
_DEFAULT_DOMAINS = ("", "ai.onnx")
# Exporters give these names to dimensions that have nothing to do with each other.
_ANONYMOUS = ("", "?", "None", "-1", "*")
# Lite's exporter notes each initializer's role in its doc string. A literal is a constant that had no name.
_LITERAL_NOTE = "lite:literal"
_ROLE_NOTES = {f"lite:{role.name.lower()}": role for role in Role} | {_LITERAL_NOTE: Role.CONSTANT}


def import_onnx(
    source: "str | bytes | bytearray | memoryview",
    outputs: Sequence[str] | None,
    fallback_shapes: Mapping[str, Shape],
) -> Model:
    path = source if isinstance(source, str) else None
    proto = _parse(source)
    graph = _Importer(proto, path, fallback_shapes).run(outputs)
    return Model(graph, {_text(entry.key): _text(entry.value) for entry in proto.metadata_props})


def _parse(source: "str | bytes | bytearray | memoryview") -> onnx.ModelProto:
    try:
        if isinstance(source, str):
            proto = onnx.load_model(source, format="protobuf", load_external_data=False)
        else:
            proto = onnx.load_model_from_string(bytes(source))
    except (DecodeError, ValueError):
        proto = onnx.ModelProto()
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(
            "The file is not a whole ONNX model: it is cut short, damaged or in another format. "
            "Download or export it again."
        )
    return proto


def _text(text: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def _plain_attribute(attribute: onnx.AttributeProto) -> Any:
    try:
        value = onnx.helper.get_attribute_value(attribute)
    except ValueError:
        return None
    return tuple(value) if isinstance(value, list) else _text(value) if isinstance(value, bytes) else value


class _Node:
    def __init__(self, proto: onnx.NodeProto, index: int) -> None:
        is_standard = proto.domain in _DEFAULT_DOMAINS
        self.op = _text(proto.op_type) if is_standard else f"{_text(proto.domain)}.{_text(proto.op_type)}"
        self.name = _text(proto.name) or f"{self.op}_{index}"
        self.inputs = [_text(name) for name in proto.input]
        self.outputs = [_text(name) for name in proto.output]
        self.attrs = {_text(attribute.name): _plain_attribute(attribute) for attribute in proto.attribute}


class _Importer:
    def __init__(
        self, proto: onnx.ModelProto, path: str | None, fallback_shapes: Mapping[str, Shape]
    ) -> None:
        self._graph = proto.graph
        self._path = path
        self._fallback_shapes = fallback_shapes
        self._opset = max(
            (o.version for o in proto.opset_import if o.domain in _DEFAULT_DOMAINS), default=_OLDEST_OPSET
        )
        self._initializers = {_text(tensor.name): tensor for tensor in proto.graph.initializer}
        self._sparse = {_text(tensor.values.name) for tensor in proto.graph.sparse_initializer}
        self._nodes = [_Node(node, index) for index, node in enumerate(proto.graph.node)]
        self._builder = Builder()
        self._values: dict[str, Value] = {"": ABSENT}
        self._declared: set[Value] = set()
        self._stated: dict[Value, Role] = {}
        self._problems: list[tuple[str, str]] = []

    def run(self, wanted: Sequence[str] | None) -> Graph:
        if self._opset < _OLDEST_OPSET:
            raise UnsupportedError(
                f"The model has opset {self._opset}, and Lite reads {_OLDEST_OPSET} and later. "
                "Upgrade it with onnx.version_converter."
            )
        inputs = [info for info in self._graph.input if _text(info.name) not in self._initializers]
        given = [_text(info.name) for info in inputs]
        outputs = [_text(info.name) for info in self._graph.output]
        if wanted is not None:
            tensors = dict.fromkeys(
                [*given, *(name for node in self._nodes for name in node.outputs if name)]
            )
            outputs = resolve_outputs(wanted, tensors, [(node.name, node.outputs) for node in self._nodes])
        nodes = _in_order(self._nodes, outputs, {"", *given, *self._initializers, *self._sparse})
        used = {*outputs, *(name for node in nodes for name in node.inputs)} - {""}

        for info in inputs:
            if wanted is None or _text(info.name) in used:
                self._add_input(info)
        for node in nodes:
            problems = list(_static_problems(node, used))
            self._problems += [(node.name, problem) for problem in problems]
            if not problems:
                self._convert(node)
        results = {name: self._value(name, name) for name in outputs}
        values = [self._values[name] for name in dict.fromkeys(given) if name in self._values]
        if self._problems:
            raise UnsupportedError.listing([*self._problems, *kernel_problems(values, self._builder.nodes)])
        graph = Graph(values, self._builder.nodes, {name: value for name, value in results.items() if value})
        if len(graph.outputs) < len(results):
            raise ModelError("An output of the model has no name. Export it again.")
        graph = assign_roles(without_unused_nodes(graph), self._declared, self._stated)
        return graph if wanted is None else without_unused_inputs(graph)

    def _add_input(self, info: onnx.ValueInfoProto) -> None:
        name, tensor = _text(info.name), info.type.tensor_type
        try:
            if not info.type.HasField("tensor_type"):
                raise Unsupported("an input that is not a tensor")
            dtype = element_dtype(tensor.elem_type)
            check_rank(len(tensor.shape.dim))
        except Unsupported as problem:
            self._problems.append((name, str(problem)))
            return
        if tensor.HasField("shape"):
            shape = tuple(_size(dim, f"{name}:{axis}") for axis, dim in enumerate(tensor.shape.dim))
        elif name in self._fallback_shapes:
            shape = self._fallback_shapes[name]
        else:
            raise InputError(
                f"The model does not say what shape its input {name!r} has. Give it in `input_shapes`."
            )
        self._values[name] = Value(dtype, shape, name)

    def _value(self, name: str, user: str) -> Value | None:
        """None if something unsupported stands in the way."""
        if name in self._sparse:
            self._problems.append((user, "a sparse initializer"))
        elif name not in self._values and name in self._initializers:
            try:
                self._values[name] = self._weight(name, self._initializers[name])
            except Unsupported as problem:
                self._problems.append((user, str(problem)))
        return self._values.get(name)

    def _weight(self, name: str, tensor: onnx.TensorProto) -> Value:
        note = tensor.doc_string
        weight = Value.weight(read_tensor(tensor, self._path), name="" if note == _LITERAL_NOTE else name)
        self._declared.add(weight)
        if note in _ROLE_NOTES:
            self._stated[weight] = _ROLE_NOTES[note]
        return weight

    def _convert(self, node: _Node) -> None:
        found = [self._value(name, node.name) for name in node.inputs]
        inputs = [value for value in found if value is not None]
        if len(inputs) < len(found):
            return
        self._builder.sources = (node.name,)
        try:
            attrs = {name: self._attribute(name, value) for name, value in node.attrs.items()}
            result = CONVERTERS[node.op].convert(
                self._builder, Source(node.op, self._opset, inputs, attrs, len(node.outputs))
            )
        except Unsupported as problem:
            self._problems.append((node.name, str(problem)))
            return
        # The others come of an attribute of the wrong type or length, which ONNX's parser lets through.
        except (ShapeError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            raise ModelError(describe_failure(node.name, node.op, inputs, ShapeError(error))) from None
        for name, value in zip(node.outputs, result if isinstance(result, list) else [result]):
            if name:
                self._values[name] = self._named(value, name, inputs)

    def _attribute(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple) and name != "value_floats":
            require(all(type(item) is int for item in value), f"attribute {name!r} must hold integers")
        return read_tensor(value, self._path) if isinstance(value, onnx.TensorProto) else value

    def _named(self, value: Value, name: str, inputs: list[Value]) -> Value:
        if value in self._declared and value not in self._stated:
            # Other exporters store equal weights once and give them their other names through Identity.
            # Each name is still a weight of its own, which must train apart from the others.
            assert value.data is not None
            value = Value.weight(value.data)
            self._declared.add(value)
        elif value in inputs:
            value = self._builder.op("identity", value)
        value.name = name
        return value


def _size(dim: "onnx.TensorShapeProto.Dimension", place: str) -> Size:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return Dim.symbol(place if dim.dim_param in _ANONYMOUS else _text(dim.dim_param))


def _static_problems(node: _Node, used: set[str]) -> Iterator[str]:
    """What can be told without the inputs, and so also for the nodes after an unsupported one."""
    converter = CONVERTERS.get(node.op)
    if converter is None:
        yield f"op {node.op}"
        return
    for name, value in node.attrs.items():
        if name not in converter.attributes:
            yield f"attribute {name} of {node.op}"
        elif value not in (converter.attributes[name] or [value]):
            yield f"{node.op} with {name}={value!r}"
    if converter.outputs is not None and used.intersection(node.outputs[converter.outputs :]):
        yield f"the optional outputs of {node.op}"


def _in_order(nodes: list[_Node], outputs: list[str], given: set[str]) -> list[_Node]:
    """The nodes that `outputs` need, in the file's order where that is one that they can run in."""
    producers: dict[str, _Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise ModelError(f"The model defines the tensor {name!r} twice. Export it again.")
            producers[name] = node

    def producer(name: str) -> _Node:
        if name not in producers:
            raise ModelError(f"Nothing in the model makes the tensor {name!r}. Export it again.")
        return producers[name]

    needed: set[_Node] = set()
    pending = list(outputs)
    while pending:
        name = pending.pop()
        if name not in given and producer(name) not in needed:
            needed.add(producers[name])
            pending += producers[name].inputs

    ordered: dict[_Node, None] = {}
    entered: set[_Node] = set()
    stack = [node for node in reversed(nodes) if node in needed]
    while stack:
        node = stack[-1]
        waiting = [
            producers[name] for name in node.inputs if name not in given and producers[name] not in ordered
        ]
        if not waiting:
            ordered[stack.pop()] = None
        elif node in entered:
            raise ModelError(f"Node {node.name!r} depends on its own output. Export the model again.")
        entered.add(node)
        stack += waiting
    return list(ordered)
