"""Walks a graph and makes an ONNX model of it."""

import os

import onnx
from onnx import helper

from lite.errors import UnsupportedError
from lite.exporters.onnx.expansion import expand
from lite.exporters.onnx.names import name_nodes, name_tensors
from lite.exporters.onnx.nodes import BASE_OPSET, EXPORTERS
from lite.exporters.onnx.weights import element_type, write_with_weights
from lite.format import Model
from lite.format.files import PathLike
from lite.graph import Array, Builder, Graph, Size, Value, dims
from lite.version import __version__

# For each opset that a node may ask for, the first version of the file format that has it.
_IR_VERSIONS = {18: 8, 19: 9, 20: 9, 22: 10}


def export_onnx(model: Model, path: PathLike) -> None:
    """Writes `model` atomically, at opset 18 unless some node needs a later one.

    Weights that come to 2 GB or so, which is all that protobuf holds, go to `path` + ".data".
    """
    if lacking := [node for node in model.graph.pruned().nodes if node.op in ("if", "loop")]:
        problems = [(node.name, f"export of {node.op} to ONNX") for node in lacking]
        raise UnsupportedError.listing(problems, mend="Export a .lite file.")
    proto, weights = _without_weights(_with_own_outputs(expand(model.graph)))
    helper.set_model_props(proto, dict(model.metadata))
    write_with_weights(proto, weights, os.fspath(path))


def _with_own_outputs(graph: Graph) -> Graph:
    """ONNX knows an output by its tensor's name, so a tensor that has another goes through an identity."""
    builder, outputs = Builder(), dict(graph.outputs)
    for name, value in graph.outputs.items():
        if value.name != name and (value.name or not value.producer):
            builder.sources = (f"{name}/identity",)
            value = outputs[name] = builder.op("identity", value)
        if value.producer:
            value.name = name
    return Graph(graph.inputs, graph.nodes + builder.nodes, outputs)


def _without_weights(graph: Graph) -> tuple[onnx.ModelProto, dict[str, Value]]:
    """The model, and the initializers that it lacks."""
    exported = [EXPORTERS[node.op](node) for node in graph.nodes]
    operands = [[_as_value(operand) for operand in each.inputs] for each in exported]
    node_names = name_nodes(graph.nodes)
    names = name_tensors(graph, node_names, operands)
    opset = max((each.opset for each in exported), default=BASE_OPSET)

    proto = onnx.ModelProto(
        ir_version=_IR_VERSIONS[opset], producer_name="Lite", producer_version=__version__
    )
    proto.opset_import.add(domain="", version=opset)
    proto.graph.name = "main"
    proto.graph.input.extend(_declaration(value.name, value) for value in graph.inputs)
    proto.graph.output.extend(_declaration(name, value) for name, value in graph.outputs.items())
    for node, name, each, inputs in zip(graph.nodes, node_names, exported, operands):
        # ONNX takes a missing list for its default, and cannot tell the type of an empty one.
        attrs = {key: value for key, value in each.attrs.items() if value != ()}
        read, made = [names[value] for value in inputs], [names[value] for value in node.outputs]
        while not read[-1]:
            read.pop()
        proto.graph.node.append(helper.make_node(each.op, read, made, name, **attrs))
    return proto, {name: value for value, name in names.items() if value and value.role}


def _as_value(operand: Value | Array) -> Value:
    return operand if isinstance(operand, Value) else Value.weight(operand)


def _declaration(name: str, value: Value) -> onnx.ValueInfoProto:
    def dimension(size: Size) -> int | str | None:
        return size if isinstance(size, int) else str(size) if dims.are_determined([size]) else None

    return helper.make_tensor_value_info(name, element_type(value.dtype), list(map(dimension, value.shape)))
