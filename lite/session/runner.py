"""An engine with the memory of its inputs and outputs, at one shape at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lite.errors import StateError
from lite.graph import Array, Shape, Value
from lite.runtime import allocate
from lite.session.engine import Engine, Shaped
from lite.session.feeds import as_array, bind_symbols, by_name


class Runner:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.types: dict[str, Value] = {value.name: value for value in engine.inputs}
        self.declared: dict[str, Shape] = {name: value.shape for name, value in self.types.items()}
        # These are empty, and `_shaped` is None, until the first `resize`.
        self.symbols: dict[str, int] = {}
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array] = {}
        self._shaped: Shaped | None = None
        # The ids of the arrays that own the inputs' memory, to tell a view of it that comes back as a feed.
        self._input_owners: set[int] = set()

    @property
    def is_sized(self) -> bool:
        return self._shaped is not None

    def require_sizes(self) -> Shaped:
        if self._shaped is None:
            free = {name: list(shape) for name, shape in self.declared.items()}
            raise StateError(f"The inputs have free dimensions: {free}. Call `resize` first.")
        return self._shaped

    def resize(
        self, shapes: Mapping[str, tuple[int, ...]], adopted: Mapping[str, Array] | None = None
    ) -> None:
        """Takes a shape for every input, and for some the memory too. If it fails, nothing has changed."""
        arrays = {**self.inputs, **(adopted or {})}
        symbols = bind_symbols(self.declared, shapes)
        shaped = self.engine.shaped(symbols)
        self.engine.reserve(shaped)
        inputs = {
            name: _reuse(arrays.get(name), Value(v.dtype, shapes[name])) for name, v in self.types.items()
        }
        names = self.engine.output_names
        outputs = {
            name: _reuse(self.outputs.get(name), v) for name, v in zip(names, shaped.specialization.outputs)
        }
        self.engine.bind(shaped, list(inputs.values()), list(outputs.values()))
        self.symbols, self.inputs, self.outputs, self._shaped = symbols, inputs, outputs, shaped
        self._input_owners = {id(array.base) for array in inputs.values()}

    def swap_inputs(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Gives up its inputs' memory for this, which the next `resize` or `feed` keeps where it fits."""
        old, self.inputs = self.inputs, {name: arrays[name] for name in self.types if name in arrays}
        self._input_owners, self._shaped = {id(array.base) for array in self.inputs.values()}, None
        return old

    def feed(self, given: Any) -> None:
        """Copies the caller's inputs in, resizing if need be."""
        if type(given) is not dict or len(given) != len(self.types):
            given = by_name(given, self.types)
        # Most calls repeat the last one's types, and for a tiny model the full checks would be half the run.
        for name, target in self.inputs.items():
            array = given.get(name)
            if (
                type(array) is not np.ndarray
                or array.dtype is not target.dtype
                or array.shape != target.shape
                or id(array.base) in self._input_owners
            ):
                break
        else:
            if self._shaped is not None:
                for name, target in self.inputs.items():
                    target[...] = given[name]
                return

        arrays = {
            name: array.copy() if id(array.base) in self._input_owners else array
            for name, array in self.checked(given).items()
        }
        if self._shaped is None or any(
            array.shape != self.inputs[name].shape for name, array in arrays.items()
        ):
            self.resize({name: array.shape for name, array in arrays.items()})
        for name, array in arrays.items():
            self.inputs[name][...] = array

    def checked(self, given: Any) -> dict[str, Array]:
        return {
            name: as_array(x, self.types[name].dtype, f"Input {name!r}")
            for name, x in by_name(given, self.types).items()
        }

    def run(self) -> None:
        (self._shaped or self.require_sizes()).loaded.run(self.engine.workspace)


def _reuse(array: Array | None, wanted: Value) -> Array:
    fits = array is not None and (array.dtype, array.shape) == wanted.type
    return array if array is not None and fits else allocate(*wanted.sizes, dtype=wanted.dtype)
