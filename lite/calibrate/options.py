"""Checks on the arguments of `lite.quantize`."""

from collections.abc import Iterable
from typing import Any

from lite.calibrate.histogram import METHODS
from lite.errors import InputError, is_among, unknown_name
from lite.train.checks import real_number

MODES = ("static", "dynamic", "weight", "fp16")


def check_mode(mode: Any, bits: Any, has_data: bool, max_error: Any) -> None:
    if not is_among(mode, MODES):
        raise unknown_name("mode", mode, MODES)
    if not is_among(bits, (8, 4)):
        raise InputError(f"`bits` must be 8 or 4, not {bits!r}.")
    if bits == 4 and mode != "weight":
        raise InputError(f"4 bits are for the mode 'weight', not {mode!r}. Change one of them.")
    if max_error is not None:
        real_number("max_error", max_error)
    if not has_data and (mode == "static" or max_error is not None):
        asker = "The mode 'static'" if mode == "static" else "An error budget"
        raise InputError(f"{asker} needs calibration data: some inputs like those the model will meet.")
    if has_data and mode != "static" and max_error is None:
        raise InputError(f"The mode {mode!r} uses no calibration data. Drop them, or give `max_error` too.")


def range_method(mode: str, method: Any, percentile: Any) -> tuple[str, float]:
    if mode != "static" and (method is not None or percentile is not None):
        raise InputError(f"`method` and `percentile` are for the mode 'static', not {mode!r}. Drop them.")
    if method is not None and not is_among(method, METHODS):
        raise unknown_name("calibration method", method, METHODS)
    if percentile is None:
        return method or "mse", 99.99
    if method not in (None, "percentile"):
        raise InputError(f"`percentile` is for the method 'percentile', not {method!r}. Drop one of them.")
    if not 50 < real_number("percentile", percentile) <= 100:
        raise InputError(f"`percentile` must be above 50 and at most 100, such as 99.99, not {percentile!r}.")
    return "percentile", float(percentile)


def checked_globs(given: Any) -> list[str]:
    globs = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(glob, str) for glob in globs):
        raise InputError(f"`keep_float` must be a list of globs, such as ['fc.*'], not {given!r}.")
    return globs
