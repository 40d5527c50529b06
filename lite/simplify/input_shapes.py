"""Gives a model other input shapes, and frees the batch size that its exporter baked in."""

import itertools
import operator
from collections.abc import Mapping, Sequence

from lite.errors import InputError, ModelError, is_among, unknown_name
from lite.graph import Builder, Dim, Graph, Node, Shape, Size, Value, dims
from lite.graph.builder import Operand, rebuild


def parse_shape(name: str, shape: Sequence[int | str | None]) -> Shape:
    """A shape as users write it: a str names a free dimension, and None or -1 is one without a name."""

    def parse(axis: int, size: int | str | None) -> Size:
        if size is None or isinstance(size, str) or is_among(size, [-1]):
            return Dim.symbol(size if size and isinstance(size, str) else f"{name}:{axis}")
        if not 0 <= operator.index(size) < 1 << 63:
            raise TypeError
        return operator.index(size)

    try:
        if isinstance(shape, str):
            raise TypeError
        return tuple(itertools.starmap(parse, enumerate(shape)))
    except TypeError:
        raise InputError(f"The shape of {name!r} must be a list of sizes and names, not {shape!r}.") from None


def with_input_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    inputs = {value.name: value for value in graph.inputs}
    for name, shape in shapes.items():
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        if len(shape) != inputs[name].rank:
            raise InputError(
                f"Input {name!r} has the shape {list(inputs[name].shape)}; {list(shape)} has another rank."
            )
    try:
        graph = _with_batch(graph, shapes)
        return rebuild(
            graph, {v: Value(v.dtype, shapes[v.name], v.name) for v in graph.inputs if v.name in shapes}
        )
    except ModelError as error:
        raise InputError(f"The model cannot take these input shapes. {error}") from None


def with_free_batch(graph: Graph) -> Graph:
    """Frees the first input's first size, wherever an input starts with it, if the model can take that."""
    first = graph.inputs[0] if graph.inputs else None
    if first is None or first.rank < 2 or not isinstance(first.shape[0], int):
        return graph
    batch = Dim.symbol("batch")
    while any(batch in value.shape for value in graph.inputs):
        batch = Dim.symbol(f"{batch}_")
    try:
        return _with_batch(graph, {v.name: (batch,) for v in graph.inputs if v.shape[:1] == first.shape[:1]})
    except ModelError:
        return graph


def _with_batch(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """Changes only the first dimensions that were fixed."""
    changed = [
        v
        for v in graph.inputs
        if v.name in shapes and v.rank and isinstance(v.shape[0], int) and v.shape[0] != shapes[v.name][0]
    ]
    if not changed:
        return graph
    batch = changed[0].sizes[0]

    def adjust(b: Builder, node: Node, inputs: list[Value]) -> Sequence[Operand]:
        if node.op == "reshape" and node.inputs[1].is_fixed:
            return [inputs[0], _freed_target(node, inputs[0], batch) or inputs[1]]
        return _with_batch_for_all(b, node, inputs) if node.op == "concat" else inputs

    return rebuild(
        graph, {v: Value(v.dtype, (shapes[v.name][0], *v.shape[1:]), v.name) for v in changed}, adjust
    )


def _freed_target(reshape: Node, x: Value, batch: int) -> Shape | None:
    """The old output shape with -1 where the batch went, if that can be told."""
    before, after = reshape.inputs[0].shape, reshape.output.shape
    changed = [axis for axis in range(x.rank) if x.shape[axis] != before[axis]]
    # The target's other entries stay where they can: a 0 or a -1 among them may have another size to follow.
    content = reshape.inputs[1].content
    target = () if content is None else tuple(content.tolist())
    if target and changed == [0] and after[:1] == before[:1] and not reshape.attrs["allow_zero"]:
        return (0, *target[1:])
    if len(changed) != 1 or not reshape.output.is_static:
        return None
    (axis,) = changed
    # Output axes, by how many elements of the input each step along them must lie within.
    start, end = dims.product(before[:axis]), dims.product(before[: axis + 1])
    spans = list(itertools.accumulate(reshape.output.sizes, operator.mul, initial=1))[:-1]
    if not isinstance(start, int) or start not in spans or not isinstance(end, int):
        return None
    chosen = spans.index(start)
    if before[axis] != batch:  # the batch was merged with another axis, and may be coming out again
        chosen = next((i for i in range(chosen, len(after)) if spans[i] <= end and after[i] == batch), chosen)
    if target[chosen : chosen + 1] == (-1,):
        return target
    return tuple(-1 if i == chosen else size for i, size in enumerate(after))


def _with_batch_for_all(b: Builder, concat: Node, parts: list[Value]) -> list[Value]:
    """Repeats for each sample a part that was made for the only one, such as a class token."""
    grown = next((new for old, new in zip(concat.inputs, parts) if old.shape[0] == 1 != new.shape[0]), None)
    if grown is None or concat.attrs["axis"] % grown.rank == 0 or all(part.shape[0] != 1 for part in parts):
        return parts
    size = b.op("slice", b.op("shape", grown), [0], [1], axes=(0,), steps=(1,))
    shape = b.op("concat", size, [1] * (grown.rank - 1))
    return [b.op("expand", part, shape) if part.shape[0] == 1 else part for part in parts]
