"""Writes docs/operators.md from the importer's table. Run `python -m tools.operators`."""

from pathlib import Path

import lite.importers.onnx  # noqa: F401
from lite.importers.onnx.node import CONVERTERS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"

_INTRODUCTION = """\
# ONNX operators

<!-- Written by `python -m tools.operators`. -->

These have converters, for opset 7 and later. Where an attribute is listed with values, only those are
supported. Layers and softmax take float32, and float16, which they compute in float32. Functions such as
`Exp` take float64 too. Arithmetic, comparisons, reductions and ops that move elements also take bool and the
integers.
A model's own functions are expanded, and so is any other operator that the specification defines by a
function body, such as Attention; it runs if all in that body does. `lite convert` lists all that a given
model lacks.

| Operator | Attributes |
|---|---|
"""


def page() -> str:
    rows = []
    for op, converter in sorted(CONVERTERS.items()):
        attributes = [
            f"`{name}`" + (f" ({', '.join(str(value) for value in values if value != '')})" if values else "")
            for name, values in sorted(converter.attributes.items())
        ]
        rows.append(f"| {op} | {', '.join(attributes)} |\n")
    return _INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
