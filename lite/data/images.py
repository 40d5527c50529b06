"""Turns image files into what a model's input takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lite.data.pixels import MODES_BY_CHANNELS, read_pixels
from lite.errors import InputError
from lite.format import TensorInfo
from lite.format.files import PathLike
from lite.graph import Array, DType

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# By rank. The first that fits is taken.
_LAYOUTS = {4: ("NCHW", "NHWC"), 3: ("CHW", "HWC", "NHW")}


@dataclass(frozen=True)
class ImageFormat:
    """How an input takes an image. Floats are `(pixel / 255 - mean) / std`; bytes are plain pixels."""

    layout: str
    channels: int
    height: int | None  # None where the model leaves it free
    width: int | None
    dtype: DType
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @staticmethod
    def of(
        info: TensorInfo, mean: Sequence[float] | None = None, std: Sequence[float] | None = None
    ) -> ImageFormat:
        """With neither `mean` nor `std`, three channels of floats get ImageNet's."""
        layout = image_layout(info.shape)
        if layout is None or 0 in info.shape or not (info.dtype.kind == "f" or info.dtype == np.uint8):
            raise InputError(
                f"Input {info.name!r} is {info.dtype} {list(info.shape)}, which does not take an image. "
                "Give it a .npy file."
            )
        sizes = {axis: size for axis, size in zip(layout, info.shape) if isinstance(size, int)}
        channels = sizes.get("C", 3 if "C" in layout else 1)
        if info.dtype == np.uint8 and (mean or std):
            raise InputError(
                f"Input {info.name!r} is uint8, and takes pixels as they are, with no mean or std."
            )
        if channels == 3 and not (mean or std):
            mean, std = IMAGENET_MEAN, IMAGENET_STD
        mean, std = _checked("mean", mean or (0,), channels), _checked("std", std or (1,), channels)
        if 0 in std:
            raise InputError("The std cannot be 0.")
        return ImageFormat(layout, channels, sizes.get("H"), sizes.get("W"), info.dtype, mean, std)

    def read(self, path: PathLike) -> Array:
        """The image, in a batch of one if the input has a batch axis."""
        pixels = read_pixels(path, self.channels, self.height, self.width)
        if self.dtype.kind == "f":
            pixels = (pixels / np.float32(255) - np.array(self.mean, "f4")) / np.array(self.std, "f4")
        if "CH" in self.layout:
            pixels = pixels.transpose(2, 0, 1)
        elif "C" not in self.layout:
            pixels = pixels[..., 0]
        return np.ascontiguousarray(pixels[None] if "N" in self.layout else pixels, self.dtype)

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in (self.mean, self.std))
        values = f"pixels 0 to 1, mean {mean}, std {std}" if self.dtype.kind == "f" else "pixels 0 to 255"
        return (
            f"{'grey' if self.channels == 1 else MODES_BY_CHANNELS[self.channels]}, {self.layout}, {values}"
        )


def image_layout(shape: Sequence[int | str]) -> str | None:
    """The order of the axes, if `shape` can be that of an image."""
    layouts = _LAYOUTS.get(len(shape), ())
    for layout in layouts:
        if "C" not in layout or _counts_channels(shape[layout.index("C")]):
            return layout
    return "NCHW" if layouts and isinstance(shape[1], str) and isinstance(shape[3], str) else None


def _counts_channels(size: int | str) -> bool:
    return size in MODES_BY_CHANNELS if isinstance(size, int) else "channel" in size.lower()


def _checked(what: str, numbers: Sequence[float], channels: int) -> tuple[float, ...]:
    if len(numbers) not in (1, channels):
        raise InputError(f"The {what} has {len(numbers)} numbers. Give one, or one a channel ({channels}).")
    if not all(0 <= number <= 1 for number in numbers):
        raise InputError(
            f"The {what} is for pixels from 0 to 1, and {list(numbers)} is outside that range. "
            "Divide by 255 if it is meant for pixels from 0 to 255."
        )
    return tuple(numbers)
