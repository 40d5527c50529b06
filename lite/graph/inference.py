"""Works out a node's outputs: their types, and their content where it is small and known."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lite.graph.dims import Dim
from lite.graph.ir import MAX_RANK, Array, Attributes, DType, Value
from lite.graph.op import Op, ShapeError

# Shape arithmetic works on vectors of about the rank's length, or twice that for pads.
_LARGEST_TRACKED = 8 * MAX_RANK
_LARGEST_SIZE = 1 << 46


def infer_outputs(op: Op, inputs: Sequence[Value], attrs: Attributes) -> list[Value]:
    types = op.infer(*inputs, **attrs)
    outputs = []
    for dtype, shape in types if isinstance(types, list) else (types,):
        if len(shape) > MAX_RANK:
            raise ShapeError(f"its output would have rank {len(shape)}, and the most is {MAX_RANK}")
        for size in shape:
            if type(size) is int and not 0 <= size <= _LARGEST_SIZE:
                raise ShapeError(f"its output would have the shape {list(shape)}")
        outputs.append(Value(dtype, shape))
    return outputs


def track_content(op: Op, inputs: Sequence[Value], attrs: Attributes, outputs: Sequence[Value]) -> None:
    """Gives small outputs their content, if it follows from constants and shapes."""
    if op.name == "shape" or (
        inputs[0].data is not None
        and op.is_foldable
        and all(v.is_static and v.count <= _LARGEST_TRACKED for v in outputs)
        and all(v.content is not None for v in inputs)
    ):
        compute_content(op, inputs, attrs, outputs)


def compute_content(op: Op, inputs: Sequence[Value], attrs: Attributes, outputs: Sequence[Value]) -> None:
    """Evaluates a node whose inputs all have content. The shape op needs none."""
    if op.name == "shape":
        results: Array | list[Array] | None = np.array(inputs[0].shape, object)
    else:
        arrays = [v.content if v else None for v in inputs]
        is_symbolic = any(array is not None and array.dtype.hasobject for array in arrays)
        with np.errstate(all="ignore"):
            results = op.symbolic(*arrays, **attrs) if is_symbolic else op.reference(*arrays, **attrs)
    if results is not None:
        for output, result in zip(outputs, results if isinstance(results, list) else [results]):
            output.data = as_content(result, output.dtype)


def as_content(result: object, dtype: DType) -> Array | None:
    array = np.asarray(result)
    if not array.dtype.hasobject:
        return array.astype(dtype, order="C", copy=False)
    if any(isinstance(item, Dim) for item in array.flat):
        return np.array([x if isinstance(x, Dim) else int(x) for x in array.flat], object).reshape(
            array.shape
        )
    try:
        return array.astype(dtype)
    except OverflowError:
        return None


def describe_failure(name: str, op: str, inputs: Sequence[Value], error: ShapeError) -> str:
    return f"Node {name!r} ({op}) cannot take {', '.join(repr(v) for v in inputs if v)}: {error}."
