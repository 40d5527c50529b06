"""Reads a .lite file. Nothing in one is trusted: the graph is built anew, and so checked, node by node."""

import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from lite.errors import ModelError, UnsupportedError
from lite.format.generated import model_generated as schema
from lite.format.layout import FORMAT_VERSION, TYPE_CODES, has_identifier
from lite.graph import ABSENT, OPS, Array, Builder, Dim, Graph, Role, Shape, Value
from lite.graph.ir import MAX_RANK
from lite.graph.program import ALIGNMENT

_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}
_MEND = "Download or convert it again."


def read_model(buffer: memoryview) -> tuple[Graph, dict[str, str]]:
    """The graph, whose weights are views of `buffer`, and the metadata."""
    if not has_identifier(bytes(buffer[:8])):
        raise ModelError("This is not a .lite file. `lite.convert` makes one from another format.")
    try:
        return _Reader(buffer).read()
    # The generated readers check nothing; these are how Python tells of their straying out of bounds.
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise ModelError(f"The .lite file is damaged or cut short. {_MEND}") from None


def _check(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(f"The .lite file is damaged: {problem}. {_MEND}")


def _text(raw: bytes | None) -> str:
    return raw.decode() if raw else ""


def _numbers(vector: Any) -> list[int]:
    """The generated readers give 0 for a vector that is absent."""
    numbers: list[int] = [] if isinstance(vector, int) else vector.tolist()
    return numbers


def _each(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


class _Reader:
    def __init__(self, buffer: memoryview) -> None:
        self._buffer = buffer
        self._model = schema.Model.GetRootAs(buffer)
        self._values: dict[int, Value] = {-1: ABSENT}
        self._arrays: dict[object, Array] = {}
        self._attributes: dict[int, tuple[str, Any]] = {}

    def read(self) -> tuple[Graph, dict[str, str]]:
        model = self._model
        if model.FormatVersion() > FORMAT_VERSION:
            raise ModelError(
                f"The file has format version {model.FormatVersion()} (from {_text(model.Producer())!r}), but "
                f"this Lite reads up to version {FORMAT_VERSION}. Upgrade Lite."
            )
        extent = model.Data()
        _check(extent and model.GraphsLength(), "it has no graph")
        start, end = extent.Offset(), extent.Offset() + extent.Size()
        if end > len(self._buffer):
            raise ModelError(
                f"The .lite file is cut short: it has {len(self._buffer)} of {end} bytes. {_MEND}"
            )
        _check(start % ALIGNMENT == 0, "its data are misaligned")
        self._data = self._buffer[start:end]
        # Read again through the header alone, so that no damaged offset leads into the data.
        self._model = model = schema.Model.GetRootAs(self._buffer[:start])
        self._value_count = model.ValuesLength()
        metadata = {_text(entry.Key()): _text(entry.Value()) for entry in _each(model, "Metadata")}
        return self._graph(model.Graphs(0)), metadata

    def _graph(self, table: Any) -> Graph:
        inputs = [
            self._define(index, self._input(self._stored(index))) for index in _numbers(table.InputsAsNumpy())
        ]
        _check(len({value.name for value in inputs}) == len(inputs), "two inputs have one name")
        nodes = [(_text(n.Name()), _text(n.Op()), self._attributes_of(n), n) for n in _each(table, "Nodes")]
        _refuse_unknown(nodes)

        builder = Builder()
        for name, op, attrs, node in nodes:
            builder.sources = (name,)
            outputs = builder.node(op, [self._use(index) for index in _numbers(node.InputsAsNumpy())], attrs)
            for index, output in zip(_numbers(node.OutputsAsNumpy()), outputs, strict=True):
                output.name = _text(self._stored(index).Name())
                self._define(index, output)
        named = {_text(output.Name()): self._use(output.Value()) for output in _each(table, "Outputs")}
        _check(named and all(named.values()), "it has no outputs")
        return Graph(inputs, builder.nodes, named)

    def _attributes_of(self, node: Any) -> dict[str, Any]:
        pairs = []
        for table in _each(node, "Attributes"):
            if table._tab.Pos not in self._attributes:
                self._attributes[table._tab.Pos] = _text(table.Name()), _attribute_value(table)
            pairs.append(self._attributes[table._tab.Pos])
        return dict(pairs)

    def _stored(self, index: int) -> Any:
        _check(0 <= index < self._value_count, "a value's index is out of range")
        return self._model.Values(index)

    def _define(self, index: int, value: Value) -> Value:
        _check(index not in self._values, "a value is defined twice")
        self._values[index] = value
        return value

    def _use(self, index: int) -> Value:
        if index not in self._values:
            self._values[index] = self._weight(self._stored(index))
        return self._values[index]

    def _input(self, table: Any) -> Value:
        symbols = [Dim.symbol(_text(name)) for name in _each(table, "Symbols")]
        shape: Shape = tuple(symbols.pop(0) if size == -1 else size for size in _sizes(table, least=-1))
        return Value(_dtype(table), shape, _text(table.Name()))

    def _weight(self, table: Any) -> Value:
        role, extent = table.Role(), table.Data()
        _check(role and extent, "a value is used before it is made")
        dtype, shape, offset, size = _dtype(table), _sizes(table, least=0), extent.Offset(), extent.Size()
        _check(size == math.prod(shape) * dtype.itemsize, "a weight's size does not match its shape")
        _check(offset % ALIGNMENT == 0 and offset + size <= len(self._data), "a weight lies outside the data")
        key = offset, dtype, shape
        if key not in self._arrays:
            self._arrays[key] = np.frombuffer(self._data[offset : offset + size], dtype).reshape(shape)
        return Value.weight(self._arrays[key], Role(role), _text(table.Name()))


def _dtype(table: Any) -> "np.dtype[Any]":
    dtype = _DTYPES.get(table.Type())
    if dtype is None or table.Quantization():
        raise UnsupportedError(
            f"Tensor {_text(table.Name())!r} has a type that this Lite lacks. Upgrade Lite."
        )
    return dtype


def _sizes(table: Any, least: int) -> tuple[int, ...]:
    sizes = tuple(_numbers(table.ShapeAsNumpy()))
    _check(len(sizes) <= MAX_RANK and min(sizes, default=0) >= least, "a shape is impossible")
    return sizes


def _attribute_value(table: Any) -> Any:
    """None for a type that no op of this version takes."""
    kinds, kind = schema.AttributeType, table.Type()
    if kind == kinds.INTS:
        return tuple(_numbers(table.IntegersAsNumpy()))
    if kind == kinds.TEXT:
        return _text(table.Text())
    return table.Integer() if kind == kinds.INT else table.Real() if kind == kinds.FLOAT else None


def _refuse_unknown(nodes: list[tuple[str, str, dict[str, Any], Any]]) -> None:
    problems = []
    for name, op, attrs, _ in nodes:
        if op not in OPS or OPS[op].is_internal:
            problems.append((name, f"op {op!r}, perhaps from a newer Lite"))
        else:
            unknown = attrs.keys() - OPS[op].attributes.keys()
            problems += [(name, f"attribute {key!r} of {op}, perhaps from a newer Lite") for key in unknown]
    if problems:
        raise UnsupportedError.listing(problems)
