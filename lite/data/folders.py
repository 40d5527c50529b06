"""Folders of images, and a data set that is one such folder a class."""

import os
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lite.data.images import ImageFormat
from lite.data.samples import Samples
from lite.errors import InputError
from lite.format.files import PathLike
from lite.graph import Array

# Here the name decides, so that a damaged image is an error and not taken for a stray file.
_EXTENSIONS = ".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .pnm"
_KINDS_SHOWN = 5


class ImageFolder:
    """Each folder in `root` that holds images, at any depth, is a class. Hidden files and folders are not."""

    def __init__(self, root: PathLike) -> None:
        self.root = os.fspath(root)
        self._files: dict[str, list[Path]] = {}
        loose: list[Path] = []
        for path in image_files(root):
            folder, *rest = path.relative_to(root).parts
            (self._files.setdefault(_portable(folder), []) if rest else loose).append(path)
        self.classes = list(self._files)
        if not self.classes:
            raise InputError(
                f"{self.root!r} has no folder with images in it. Give each class its own, as in cat/1.jpg."
            )
        _warn_of(loose, "not in a class's folder")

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
    images: list[Path] = []
    others: list[Path] = []
    for path in _walk(Path(root), follows_links=True):
        (images if path.suffix.lower() in _EXTENSIONS.split() and path.is_file() else others).append(path)
    _warn_of(others, "not an image format that Lite reads")
    return images


class _Images:
    """Decodes images as they are asked for, so that a data set need not fit in memory."""

    def __init__(self, paths: Sequence[Path], image_format: ImageFormat) -> None:
        self.shape = (len(paths), *image_format.read(paths[0]).shape[1:])
        self._paths = paths
        self._format = image_format

    def __getitem__(self, rows: Array) -> Array:
        return np.concatenate([self._format.read(self._paths[row]) for row in rows])


def _walk(folder: Path, follows_links: bool = False) -> Iterator[Path]:
    """Links to folders are followed only at the top, since they could lead in a circle."""
    visible = (each for each in folder.iterdir() if not each.name.startswith("."))
    for each in sorted(visible, key=lambda each: (_portable(each.name), each.name)):
        if each.is_dir() and (follows_links or not each.is_symlink()):
            yield from _walk(each)
        else:
            yield each


def _portable(name: str) -> str:
    """The same text in any locale, and whether or not macOS has split the accents from their letters."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def _warn_of(paths: Sequence[Path], reason: str) -> None:
    """Names one of each kind, so that a phone's .heic files stand out among the stray ones."""
    if paths:
        examples = list({path.suffix.lower(): repr(os.fspath(path)) for path in paths}.values())
        files = f"{len(paths):,} file{'s' * (len(paths) > 1)}"
        warnings.warn(
            f"Passed over {files} ({reason}), such as {', '.join(examples[:_KINDS_SHOWN])}.", stacklevel=3
        )
