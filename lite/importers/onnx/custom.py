"""Nodes whose op the application has registered."""

from __future__ import annotations

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.findings import custom_op
from lite.importers.onnx.protos import ProtoNode, text
from lite.ops import custom


def is_custom(node: ProtoNode) -> bool:
    return custom.is_registered(text(node.proto.domain), text(node.proto.op_type))


def convert_custom(b: Builder, node: ProtoNode, inputs: list[Value]) -> list[Value]:
    settings = {
        name: [text(x) if isinstance(x, bytes) else x for x in value] if isinstance(value, tuple) else value
        for name, value in node.attrs.items()
    }
    outputs = custom_op(b, text(node.proto.domain), text(node.proto.op_type), inputs, settings)
    require(not any(node.outputs[len(outputs) :]), "its shape rule gives too few outputs")
    return outputs
