"""Holds off Python's garbage collector while a model is compiled, which makes many objects that last."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: set[object] = set()  # those under way that found the collector on


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    pause = object()
    try:
        _pauses.add(pause)
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _resume_in_child() -> None:
    """The thread that paused it may not be there."""
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
