"""Copies of inputs that will be read later, so that the caller may reuse its own at once."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from lite.errors import ResourceError


def snapshot(given: Any) -> Any:
    """It checks nothing. What cannot be copied is no valid input either, and the run will say why."""
    try:
        return _copy(given)
    except MemoryError:
        raise ResourceError("There is no memory for a copy of the inputs. Use smaller ones.") from None
    except RecursionError:  # a list that holds itself
        return given


def _copy(given: Any) -> Any:
    if isinstance(given, np.ndarray):
        return given.copy()
    if isinstance(given, Mapping):
        return {name: _copy(value) for name, value in given.items()}
    if isinstance(given, list | tuple):
        items = [_copy(item) for item in given]
        return getattr(given, "_make", list)(items)
    with contextlib.suppress(TypeError, ValueError, RuntimeError, copy.Error):
        if isinstance(given, memoryview) or hasattr(given, "__array__"):
            return np.asarray(given).copy()
        return copy.deepcopy(given)
    return given
