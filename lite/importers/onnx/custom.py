"""Nodes whose op the application has registered."""

from __future__ import annotations

import json

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.onnx.protos import ProtoNode, text
from lite.importers.onnx.tensors import Unsupported
from lite.ops import custom


def is_custom(node: ProtoNode) -> bool:
    return custom.is_registered(text(node.proto.domain), text(node.proto.op_type))


def convert_custom(b: Builder, node: ProtoNode, inputs: list[Value]) -> list[Value]:
    settings = {
        name: [text(x) if isinstance(x, bytes) else x for x in value] if isinstance(value, tuple) else value
        for name, value in node.attrs.items()
    }
    for name, value in settings.items():
        if not custom.is_plain(value):
            raise Unsupported(f"attribute {name} of {node.op}, which is not numbers or text")
    identity = {"domain": text(node.proto.domain), "op_name": text(node.proto.op_type)}
    outputs = b.node("custom", inputs, {**identity, "settings": json.dumps(settings), "arity": len(inputs)})
    require(not any(node.outputs[len(outputs) :]), "its shape rule gives too few outputs")
    return outputs
