"""Folders of images, and a data set that is one such folder a class."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lite.data.images import ImageFormat
from lite.data.samples import Samples
from lite.errors import InputError
from lite.format.files import PathLike
from lite.graph import Array

# Here the name decides, so that a damaged image is an error and not taken for a stray file.
_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm")


class ImageFolder:
    """Each folder in `root` that holds images, at any depth, is a class. Hidden files and folders are not."""

    def __init__(self, root: PathLike) -> None:
        self.root = os.fspath(root)
        found = {each.name: list(_images(each)) for each in _visible(Path(root)) if each.is_dir()}
        self._files = {name: files for name, files in found.items() if files}
        self.classes = list(self._files)
        if not self.classes:
            raise InputError(
                f"{self.root!r} has no folder with images in it. Give each class its own, as in cat/1.jpg."
            )

    def samples(self, input_name: str, image_format: ImageFormat, classes: Sequence[str]) -> Samples:
        """Labels are places in `classes`. The format must fix the height and the width."""
        numbers = {name: number for number, name in enumerate(classes)}
        if unknown := [name for name in self.classes if name not in numbers]:
            raise InputError(
                f"{self.root!r} has classes that are not trained: {unknown}. Rename or move them."
            )
        paths = [path for files in self._files.values() for path in files]
        labels = [numbers[name] for name, files in self._files.items() for _ in files]
        return Samples({input_name: _Images(paths, image_format)}, np.array(labels, np.int64))


def image_files(root: PathLike) -> list[Path]:
    """The images in a folder, at any depth and in the order of their names."""
    return list(_images(Path(root)))


class _Images:
    """Decodes images as they are asked for, so that a data set need not fit in memory."""

    def __init__(self, paths: Sequence[Path], image_format: ImageFormat) -> None:
        self.shape = (len(paths), *image_format.read(paths[0]).shape[1:])
        self._paths = paths
        self._format = image_format

    def __getitem__(self, rows: Array) -> Array:
        return np.concatenate([self._format.read(self._paths[row]) for row in rows])


def _visible(folder: Path) -> list[Path]:
    return sorted((each for each in folder.iterdir() if not each.name.startswith(".")), key=lambda x: x.name)


def _images(folder: Path) -> Iterator[Path]:
    for each in _visible(folder):
        if each.is_file() and each.suffix.lower() in _EXTENSIONS:
            yield each
        elif each.is_dir() and not each.is_symlink():  # a link could lead in a circle
            yield from _images(each)
