"""Writes docs/operators.md from the importer's table. Run `python -m tools.operators`."""

import textwrap
from pathlib import Path

import lite.importers.onnx  # noqa: F401
from lite.importers.operators.node import CONVERTERS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"

_INTRODUCTION = """\
# ONNX operators

<!-- Written by `python -m tools.operators`. -->

These have converters, for opset 7 and later. Where an attribute is listed with values, only those are
supported. A model's own functions are expanded, and so is any other operator that the specification defines
by a function body. `lite convert` lists all that a given model lacks, and [custom ops](custom-ops.md) can
supply it.

## Types

| Type | What takes it |
|---|---|
| float32 | everything |
| float16, bfloat16 | the same, computed in float32. bfloat16 needs the `bfloat16` extra |
| float64 | all but transposed convolution, recurrent layers, DFT, STFT and NonMaxSuppression. It is slow |
| bool, integers | arithmetic, comparisons, reductions, MatMul, MaxPool and all that moves elements |
| int4, uint4 | quantizing operators, as stored weights or between nodes; not a model's inputs or outputs |

Strings, maps, 2-bit integers and floats of 8 bits or fewer are not supported, nor an optional value whose
presence only a run can tell.

## Notes

| Operator | Note |
|---|---|
| Attention | Softmax is in float32, whatever `softmax_precision` says |
| BatchNormalization | `training_mode=1` uses the batch's statistics. It has no saved mean or variance |
| Det | Needs a fixed size of at most 256 rows |
| Dropout | The session's mode says whether it drops. Its mask counts an input of zero as kept |
| DynamicQuantizeLSTM | Only its weights are quantized: the input and the state stay in float32 |
| GatherBlockQuantized | An index out of range is an error, as in Gather |
| MatMulNBits | No `g_idx`, and no empty weights |
| NonMaxSuppression | Ignores NaN scores, and takes the earlier of equal ones first |
| QLinear operators | The result has one scale, and may be one step from another runtime's |
| Resize | No `tf_crop_and_resize` with scales; only `nearest` on integers |
| RNN, GRU, LSTM | `clip` bounds the gates' sums and not the cell, as in ONNX Runtime |
| Squeeze | Without axes it needs fixed sizes: give `input_shapes` |
| com.microsoft | Taken apart into core ops, so that their weights train. No shared or quantized caches |

## Converters

"""


def page() -> str:
    plain, rows = [], []
    for op, converter in sorted(CONVERTERS.items()):
        attributes = [
            f"`{name}`" + (f" ({', '.join(str(value) for value in values if value != '')})" if values else "")
            for name, values in sorted(converter.attributes.items())
        ]
        if attributes:
            rows.append(f"- {op}: {', '.join(attributes)}\n")
        else:
            plain.append(op)
    listed = textwrap.fill(f"With no attributes: {', '.join(plain)}.", 120)
    return f"{_INTRODUCTION}{listed}\n\n{''.join(rows)}"


if __name__ == "__main__":
    PAGE.write_text(page())
