"""Checks on settings."""

import numbers
from collections.abc import Iterable
from typing import Any

from lite.errors import InputError, as_float

LARGEST_SETTING = 3.4e38  # the kernels take their settings in float32


def real_number(name: str, value: Any, least: float = 0, below: float = LARGEST_SETTING) -> float:
    number = as_float(value)
    if not least <= number < below:
        raise InputError(
            f"`{name}` must be a finite number, at least {least} and below {below}, not {value!r}."
        )
    return number


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) < 1 << 63
    ):
        raise InputError(f"`{name}` must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def glob_list(name: str, value: Any) -> tuple[str, ...] | None:
    """One glob stands for a list of it."""
    if value is None:
        return None
    given = [value] if isinstance(value, str) else value
    globs = tuple(given) if isinstance(given, Iterable) else ()
    if not globs or not all(isinstance(glob, str) for glob in globs):
        raise InputError(f"`{name}` must be None or a list of globs, such as ['fc.*'], not {given!r}.")
    return globs


def settle(settings: object, **values: object) -> None:
    """Stores checked values in a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)
