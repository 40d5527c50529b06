"""Labelled samples for training, and reading them from a .npz file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lite.data.arrays import holds_arrays, read_arrays
from lite.errors import InputError
from lite.format.files import PathLike
from lite.graph import Array

_INPUT_KEYS = ("x", "x_train", "inputs", "images", "features", "data")
_LABEL_KEYS = ("labels", "label", "y", "y_train", "targets", "target")


class Rows(Protocol):
    """An array, or what stands for one in `fit`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Array, /) -> Array: ...


class _Selection:
    """Some rows of another array, with no copy."""

    def __init__(self, source: Rows, rows: Array) -> None:
        self.shape = (len(rows), *source.shape[1:])
        self._source = source
        self._rows = rows

    def __getitem__(self, rows: Array) -> Array:
        return self._source[self._rows[rows]]


class Samples(NamedTuple):
    inputs: Mapping[str, Rows]
    labels: Array | None

    @property
    def size(self) -> int:
        return next(iter(self.inputs.values())).shape[0]

    def split(self, fraction: float, seed: int) -> tuple[Samples, Samples]:
        """What is left, and a random `fraction` of at least one sample."""
        held = max(1, round(self.size * fraction))
        if held >= self.size:
            raise InputError(
                f"Holding out {held} of {self.size} samples leaves none to train on. Hold out less."
            )
        order = np.random.default_rng(seed).permutation(self.size)
        return self._take(order[held:]), self._take(order[:held])

    def _take(self, rows: Array) -> Samples:
        inputs = {name: _Selection(array, rows) for name, array in self.inputs.items()}
        return Samples(inputs, None if self.labels is None else self.labels[rows])


def read_samples(path: PathLike, inputs: Sequence[str], labelled: str | None) -> Samples:
    """`labelled` names the output that needs labels, if one does."""
    file = repr(os.fspath(path))
    if not holds_arrays(path) or "" in (arrays := read_arrays(path)):
        raise InputError(f"{file} is not a .npz file or a folder of images. Save arrays with numpy.savez.")
    found = list(arrays)

    def take(what: str, name: str, usual: Sequence[str]) -> Array:
        keys = [name] if name in arrays else [key for want in usual for key in arrays if key.lower() == want]
        if not keys:
            names = " or ".join(map(repr, dict.fromkeys([*usual[:1], name])))
            raise InputError(f"{file} holds {found}, and none is for {what}. Name its array {names}.")
        return arrays.pop(keys[0])

    feeds = {name: take(f"input {name!r}", name, _INPUT_KEYS if len(inputs) == 1 else ()) for name in inputs}
    labels = None if labelled is None else take("the labels", labelled, _LABEL_KEYS)
    counts = [len(array) if array.ndim else 0 for array in (*feeds.values(), labels) if array is not None]
    if len(set(counts)) != 1 or not counts[0]:
        raise InputError(f"The arrays in {file} hold {counts} samples. Each needs one row a sample.")
    return Samples(feeds, labels)
