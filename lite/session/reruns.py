"""`run` on inputs like the last ones, in one function: with a tiny model every Python call shows."""

from typing import Any

import numpy as np

from lite.graph import Array
from lite.runtime import WholeRun

_NDARRAY = np.ndarray  # numpy's attributes are slow to look up


class Rerun:
    """A program with the memory of its inputs and outputs."""

    def __init__(self, run: WholeRun, inputs: dict[str, Array], outputs: dict[str, Array]) -> None:
        self._run = run
        self._inputs = [(name, array, array.dtype, array.shape) for name, array in inputs.items()]
        self._owners = {id(array.base) for array in inputs.values()}
        self._outputs = list(outputs.items())

    def on(self, given: Any) -> dict[str, Array] | None:
        """Copies of the outputs; or None, with nothing changed, if `given` needs the full checks."""
        inputs = self._inputs
        if len(inputs) == 1:
            name, target, dtype, shape = inputs[0]
            if type(given) is dict and len(given) == 1:
                given = given.get(name)
            if type(given) is not _NDARRAY or given.dtype != dtype or given.shape != shape:
                return None
            target[...] = given
        elif type(given) is dict and len(given) == len(inputs):
            for name, _, dtype, shape in inputs:
                array = given.get(name)
                if type(array) is not _NDARRAY or array.dtype != dtype or array.shape != shape:
                    return None
                if id(array.base) in self._owners:  # copying one input could overwrite another
                    return None
            for name, target, _, _ in inputs:
                target[...] = given[name]
        else:
            return None
        self._run.run()
        results = {}
        for name, array in self._outputs:
            results[name] = array.copy()
        return results
