"""The compiled kernels, and their status codes as exceptions."""

from __future__ import annotations

from typing import Any

from lite.errors import BY_CODE, LiteError

try:
    from lite.runtime._kernels import ffi, lib
except ModuleNotFoundError as error:
    if error.name != "lite.runtime._kernels":
        raise
    raise ImportError(
        "Lite's kernels are not built in this copy of it. If it is a source checkout, run `pip install -e .` "
        "there, or leave that folder to use an installed Lite."
    ) from None

__all__ = ["failure", "ffi", "lib"]


def failure(status: int, error: Any, prefix: str = "") -> LiteError:
    message = ffi.string(error.message).decode(errors="replace")
    return BY_CODE[status](f"{prefix}{message}." if prefix else f"{message[:1].upper()}{message[1:]}.")
