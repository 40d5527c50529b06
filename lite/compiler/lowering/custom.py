"""A custom op's step says which op it is in a literal, so that the program stays plain data."""

import json

import numpy as np

from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import ABSENT, Node, Value
from lite.graph.dtypes import TYPE_CODES
from lite.graph.limits import MAX_RANK
from lite.graph.program import Kernel


def _described(value: Value) -> list[int]:
    return [TYPE_CODES[value.dtype] if value else 0, value.rank, *value.sizes, *[0] * (MAX_RANK - value.rank)]


@lowers("custom", "custom_grad", dtypes=TYPE_CODES)
def _custom(steps: Steps, node: Node) -> None:
    inputs, outputs, is_gradient = node.inputs, node.outputs, node.op == "custom_grad"
    if is_gradient:
        outputs = [y if x and x.dtype.kind == "f" else ABSENT for x, y in zip(inputs, outputs)]
    else:
        inputs = inputs[: node.attrs["arity"]]
    text = json.dumps(
        [node.attrs["domain"], node.attrs["op_name"], is_gradient, node.attrs["settings"]]
    ).encode()
    tensors = [*inputs, *outputs]
    operands = [steps.literal(np.frombuffer(text, np.uint8)), *(x if x.count else ABSENT for x in tensors)]
    steps.call(
        Kernel.CUSTOM,
        operands,
        len(text),
        len(inputs),
        len(outputs),
        *(n for x in tensors for n in _described(x)),
    )
