"""`run` on inputs like the last ones, in one function: with a tiny model every Python call shows."""

from __future__ import annotations

import _thread
from typing import Any

import numpy as np

from lite.graph import Array
from lite.runtime import WholeRun

_NDARRAY = np.ndarray  # numpy's attributes are slow to look up


class Rerun:
    """A program with the memory of its inputs and outputs. Its flags change only under the `lock`."""

    def __init__(
        self, lock: _thread.RLock, run: WholeRun, inputs: dict[str, Array], outputs: dict[str, Array]
    ) -> None:
        self.is_withdrawn = self.is_under_way = False
        self._lock, self._run = lock, run
        self._inputs = [(name, array, array.dtype, array.shape) for name, array in inputs.items()]
        self._only_input = self._inputs[0] if len(inputs) == 1 else None
        self._owners = {id(array.base) for array in inputs.values()}
        self._outputs = list(outputs.items())

    def on(self, given: Any) -> dict[str, Array] | None:
        """Copies of the outputs; or None, with nothing changed, if the call must take the long way."""
        with self._lock:
            if self.is_withdrawn or self.is_under_way:  # a signal handler can call in
                return None
            try:
                self.is_under_way = True
                if self._only_input:
                    name, target, dtype, shape = self._only_input
                    if type(given) is dict and len(given) == 1:
                        given = given.get(name)
                    if type(given) is not _NDARRAY or given.dtype != dtype or given.shape != shape:
                        return None
                    target[...] = given
                elif not self._feed_several(given):
                    return None
                if status := self._run.call():
                    raise self._run.failure(status)
                results = {}
                for name, array in self._outputs:
                    results[name] = array.copy()
                return results
            finally:
                self.is_under_way = False

    def _feed_several(self, given: Any) -> bool:
        if type(given) is not dict or len(given) != len(self._inputs):
            return False
        for name, _, dtype, shape in self._inputs:
            array = given.get(name)
            if type(array) is not _NDARRAY or array.dtype != dtype or array.shape != shape:
                return False
            if id(array.base) in self._owners:  # copying one input could overwrite another
                return False
        for name, target, _, _ in self._inputs:
            target[...] = given[name]
        return True
