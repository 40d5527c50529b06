"""What a model's metadata says of its data: the class names, and the images' normalisation. Each is JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from lite.errors import ModelError

CLASSES, MEAN, STD = "lite.classes", "lite.image_mean", "lite.image_std"

Numbers: TypeAlias = Sequence[float] | None


def class_names(metadata: Mapping[str, str]) -> list[str]:
    return _read_list(metadata, CLASSES, (str,))


def normalisation(metadata: Mapping[str, str], mean: Numbers, std: Numbers) -> tuple[Numbers, Numbers]:
    """The given mean and std; with neither, the model's own."""
    if mean or std:
        return mean, std
    return _read_list(metadata, MEAN, (int, float)), _read_list(metadata, STD, (int, float))


def _read_list(metadata: Mapping[str, str], key: str, kinds: tuple[type, ...]) -> list[Any]:
    try:
        items = json.loads(metadata.get(key, "[]"))
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list) or not all(type(item) in kinds for item in items):
        raise ModelError(f"The model's metadata {key!r} is damaged: not a JSON list of {kinds[-1].__name__}.")
    return items
