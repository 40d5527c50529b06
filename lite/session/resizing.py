"""What a call of `resize` asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lite.errors import InputError, unknown_name
from lite.format.model import Shapes as Shapes
from lite.graph import Dim, Graph, Shape, dims
from lite.session.context import is_whole
from lite.session.feeds import bind_symbols


def checked_shapes(given: Any, graph: Graph) -> Shapes:
    declared = _declared(graph)
    if not isinstance(given, Mapping):
        raise InputError("`resize` takes a dict of shapes by input name.")
    for name in given:
        if name not in declared:
            raise unknown_name("input", name, declared)
    return {name: checked_shape(name, shape, declared[name]) for name, shape in given.items()}


def checked_shape(name: str, shape: Any, declared: Shape | None = None) -> tuple[int, ...]:
    """With no `declared` shape, any rank will do."""
    if (
        not (isinstance(shape, Sequence) or getattr(shape, "ndim", None) == 1)
        or (declared is not None and len(shape) != len(declared))
        or not all(is_whole(n, 0, 1 << 46) for n in shape)
    ):
        need = "needs" if declared is None else f"is {list(declared)}, and needs as many"
        raise InputError(f"Input {name!r} {need} whole sizes, not {shape!r}.")
    return tuple(map(int, shape))


def freed_for(graph: Graph, shapes: Shapes, before_rebuilding: Callable[[], None] | None = None) -> Graph:
    """The graph, with each fixed size that `shapes` would change set free."""
    declared = _declared(graph)
    freed = {
        name: tuple(
            Dim.symbol(f"{name}:{axis}") if isinstance(size, int) and size != new else size
            for axis, (size, new) in enumerate(zip(declared[name], shape))
        )
        for name, shape in shapes.items()
    }
    if all(shape == declared[name] for name, shape in freed.items()):
        return graph
    from lite.simplify.input_shapes import with_input_shapes

    if before_rebuilding:
        before_rebuilding()
    return with_input_shapes(graph, freed)


def completed(graph: Graph, shapes: Shapes, current: Mapping[str, int]) -> Shapes:
    """A shape for every input. The others keep their `current` sizes, except any shared with these."""
    symbols = {**current, **bind_symbols(_declared(graph), shapes)}
    missing = [
        v.name for v in graph.inputs if any(isinstance(n, Dim) and str(n) not in symbols for n in v.shape)
    ]
    if missing:
        raise InputError(
            f"The inputs {missing} have free dimensions too. Give their shapes in the same call."
        )
    return {v.name: tuple(dims.evaluate(size, symbols) for size in v.shape) for v in graph.inputs}


def static_shapes(graph: Graph) -> Shapes | None:
    return {v.name: v.sizes for v in graph.inputs} if all(v.is_static for v in graph.inputs) else None


def _declared(graph: Graph) -> dict[str, Shape]:
    return {value.name: value.shape for value in graph.inputs}
