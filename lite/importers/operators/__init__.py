"""ONNX's standard operators, said in core ops.

They are the widest vocabulary among the formats, so the other importers say their own ops in these where they
can. Nothing here needs the onnx package.
"""

import importlib
import pkgutil
from typing import Any

from lite.graph import Builder, Value
from lite.graph.builder import Operand, as_values
from lite.importers.operators.node import CONVERTERS, Source

# Each family registers its converters as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_OPSET = 24


def operator(b: Builder, op: str, *inputs: Operand, **attrs: Any) -> Value:
    """An operator's first result, as opset 24 defines it. Operands are as for `Builder.op`."""
    return operator_results(b, op, 1, *inputs, **attrs)[0]


def operator_results(b: Builder, op: str, count: int, *inputs: Operand, **attrs: Any) -> list[Value]:
    result = CONVERTERS[op].convert(b, Source(op, _OPSET, as_values(inputs), attrs, count))
    return result if isinstance(result, list) else [result]
