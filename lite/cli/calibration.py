"""The data that `lite quantize` calibrates and measures on."""

import argparse
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from lite.cli.inputs import only_image_input
from lite.cli.shapes import usual_sizes
from lite.cli.text import note
from lite.data.arrays import holds_arrays, read_arrays
from lite.data.folders import image_files
from lite.data.images import ImageFormat
from lite.data.metadata import normalisation
from lite.data.samples import read_samples
from lite.errors import InputError
from lite.format import Model
from lite.graph import Array


def read_calibration(options: argparse.Namespace, model: Model) -> Callable[[int], Any]:
    """A function that gives at most so many samples, spread evenly over the data."""
    path = options.calibration
    if os.path.isdir(path) or not holds_arrays(path):
        return _images(path, options, model)
    if options.mean or options.std:
        raise InputError(f"--mean and --std are for images, and {path!r} holds arrays.")
    names = [info.name for info in model.inputs]
    arrays: dict[str, Any] = read_arrays(path)
    if len(arrays) == len(names) == 1:
        arrays = dict(zip(names, arrays.values()))
    elif arrays.keys() >= set(names):
        arrays = {name: arrays[name] for name in names}
    elif "" in arrays:
        raise InputError(f"{path!r} holds one array, and the model has the inputs {names}. Use a .npz file.")
    else:
        arrays = dict(read_samples(path, names, None).inputs)

    def take(most: int) -> dict[str, Array]:
        counts = {len(array) if array.ndim else 0 for array in arrays.values()}
        most = max(most, *(i.shape[0] for i in model.inputs if i.shape and isinstance(i.shape[0], int)), 1)
        if len(counts) > 1 or (count := counts.pop()) <= most:
            return arrays
        return {name: array[_spread(count, most)] for name, array in arrays.items()}

    return take


def _images(path: str, options: argparse.Namespace, model: Model) -> Callable[[int], Any]:
    files = [os.fspath(file) for file in image_files(path)] if os.path.isdir(path) else [path]
    if not files:
        raise InputError(f"{path!r} has no images in it. Name a folder of images, or a .npy or .npz file.")
    info = only_image_input(model)
    # A photograph's own size may be far beyond any that the model will meet.
    sizes = usual_sizes([info], model.gears)
    info = info._replace(
        shape=tuple(sizes[n] if isinstance(n, str) and len(info.shape) == 4 else n for n in info.shape)
    )
    image_format = ImageFormat.of(info, *normalisation(model.metadata, options.mean, options.std))
    note(f"{info.name}: {min(len(files), options.samples)} of {len(files)} images, {image_format}")
    batch = info.shape[0] if "N" in image_format.layout and isinstance(info.shape[0], int) else 1

    def take(most: int) -> Any:
        rows = _spread(len(files), most)
        batches = np.resize(rows, (-(-len(rows) // batch), batch))  # the last is filled from the first
        return (np.concatenate([image_format.read(files[row]) for row in each]) for each in batches)

    return take


def _spread(count: int, most: int) -> Array:
    return np.arange(min(count, most)) * count // min(count, most)
