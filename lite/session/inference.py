"""The part of a session that runs a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from lite.compiler import CompiledGraph
from lite.compiler.compiled import bound_input
from lite.errors import InputError, unknown_name
from lite.format import Model
from lite.graph import Dim, Shape
from lite.session.context import is_whole
from lite.session.engine import Engine
from lite.session.feeds import bind_symbols
from lite.session.observe import Callback, run_with_callbacks
from lite.session.resources import Resources
from lite.session.runner import Runner


class Inference:
    """A model with its runner. Where the model itself must change, a new one takes this one's place."""

    def __init__(self, model: Model, resources: Resources, optimize: bool) -> None:
        self.model = model
        self._resources = resources
        self._optimize = optimize
        self._unfused: Engine | None = None
        self.runner = Runner(self._engine(optimize))
        if all(value.is_static for value in model.graph.inputs):
            self.runner.resize({value.name: value.sizes for value in model.graph.inputs})

    def _engine(self, optimize: bool) -> Engine:
        engine = Engine(CompiledGraph(self.model.graph, optimize), self._resources)
        engine.prepare(self.model.release_pages)
        return engine

    def run_with_callbacks(self, before: Callback | None, after: Callback | None) -> None:
        _ = self.runner.shaped
        try:
            self._unfused = self._unfused or self._engine(optimize=False)
            run_with_callbacks(self._unfused, self.runner, before, after)
        finally:
            self.runner.reclaim_memory()

    def resized(self, given: Mapping[str, Sequence[int]]) -> "Inference":
        """This one with new input shapes, or a new one if they change a size that the model fixes."""
        declared = self.runner.declared
        shapes = _checked_shapes(given, declared)
        freed = {name: _freed(name, declared[name], shape) for name, shape in shapes.items()}
        resized = self
        if any(shape != declared[name] for name, shape in freed.items()):
            from lite.simplify.input_shapes import with_input_shapes

            model = self.model.with_graph(with_input_shapes(self.model.graph, freed))
            resized = Inference(model, self._resources, self._optimize)

        # The other inputs keep their sizes, except where they share a dimension with these.
        symbols = self.runner.symbols | bind_symbols(resized.runner.declared, shapes)
        missing = [
            name
            for name, shape in declared.items()
            if any(isinstance(n, Dim) and str(n) not in symbols for n in shape)
        ]
        if missing:
            raise InputError(
                f"The inputs {missing} have free dimensions too. Give their shapes in the same call."
            )
        resized.runner.resize(
            {name: bound_input(v, symbols).sizes for name, v in resized.runner.types.items()}
        )
        for name, array in self.runner.inputs.items():
            if resized is not self and resized.runner.inputs[name].shape == array.shape:
                resized.runner.inputs[name][...] = array
        return resized


def _checked_shapes(given: Any, declared: Mapping[str, Shape]) -> dict[str, tuple[int, ...]]:
    if not isinstance(given, Mapping):
        raise InputError("`resize` takes a dict of shapes by input name.")
    for name, shape in given.items():
        if name not in declared:
            raise unknown_name("input", name, declared)
        if (
            not (isinstance(shape, Sequence) or getattr(shape, "ndim", None) == 1)
            or len(shape) != len(declared[name])
            or not all(is_whole(n, 0, 1 << 46) for n in shape)
        ):
            raise InputError(
                f"Input {name!r} is {list(declared[name])}, and needs as many whole sizes, not {shape!r}."
            )
    return {name: tuple(map(int, shape)) for name, shape in given.items()}


def _freed(name: str, declared: Shape, wanted: tuple[int, ...]) -> Shape:
    return tuple(
        Dim.symbol(f"{name}:{axis}") if isinstance(size, int) and size != new else size
        for axis, (size, new) in enumerate(zip(declared, wanted))
    )
