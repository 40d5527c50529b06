"""Holds off Python's garbage collector while a model is compiled, which makes many objects that last."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: list[None] = []  # one for each that switched the collector off


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    try:
        _pauses.append(None)
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume)  # the thread that paused it may not be in the child
