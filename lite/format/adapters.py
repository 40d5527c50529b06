"""Adapter files: safetensors, with the metadata that docs/formats.md describes."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from lite.errors import ModelError, missing_extra
from lite.format.files import PathLike, atomic_write, require_path
from lite.graph import Array

VERSION = 1
_VERSION_KEY, _ALPHA_KEY = "lite.adapters", "lora_alpha"


def write_adapters(path: PathLike, tensors: Mapping[str, Array], alpha: float) -> None:
    metadata = {_VERSION_KEY: str(VERSION), _ALPHA_KEY: repr(alpha)}
    data = _safetensors().numpy.save(dict(tensors), metadata)
    with atomic_write(path) as file:
        file.write(data)


def read_adapters(path: PathLike) -> tuple[dict[str, Array], float]:
    """The tensors, which are all finite float32, and alpha."""
    require_path(path)
    safetensors = _safetensors()
    open(path, "rb").close()  # for Python's own errors, which name the file
    name = os.fspath(path)
    try:
        with safetensors.safe_open(name, "numpy") as file:
            alpha, keys = _alpha(name, file.metadata() or {}), file.keys()
            if others := [key for key in keys if file.get_slice(key).get_dtype() != "F32"]:
                raise ModelError(f"{name!r} holds {others[0]!r}, which is not float32. Save it as that.")
            tensors = {key: np.array(file.get_tensor(key)) for key in keys}
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise ModelError(f"{name!r} is damaged, or is not a safetensors file ({error}).") from None
    for key, array in tensors.items():
        if not np.isfinite(array).all():
            raise ModelError(f"{name!r} is damaged: {key!r} holds NaN or infinity.")
    return tensors, alpha


def _alpha(name: str, metadata: Mapping[str, str]) -> float:
    if _VERSION_KEY not in metadata or _ALPHA_KEY not in metadata:
        raise ModelError(
            f"{name!r} lacks the metadata {_VERSION_KEY!r} or {_ALPHA_KEY!r}, so it holds no adapters of "
            "Lite's. Write it with `save_adapters`."
        )
    version, alpha = int(metadata[_VERSION_KEY]), float(metadata[_ALPHA_KEY])
    if version != VERSION:
        raise ModelError(
            f"{name!r} has adapters of version {version}, and this Lite reads {VERSION}. Upgrade."
        )
    if not (math.isfinite(alpha) and 0 < alpha < 1e30):
        raise ValueError(f"its alpha is {alpha}")
    return alpha


def check_package() -> None:
    """For a caller that will write a file only after long work."""
    _safetensors()


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise missing_extra("safetensors", "safetensors", "An adapter file") from None
    return safetensors
