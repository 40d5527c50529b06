"""Lets one call at a time into a session."""

from __future__ import annotations

import _thread
import os
import weakref
from collections.abc import Callable
from typing import Any

from lite.errors import StateError
from lite.graph import Array
from lite.runtime import WholeRun
from lite.session.reruns import Rerun


class Guard:
    """A lock that refuses a callback's re-entry, and that a forked child finds free."""

    def __init__(self) -> None:
        self.reset()
        _GUARDS.add(self)

    def reset(self) -> None:
        self._lock: Any = _thread.RLock()  # what `threading` would give, after a millisecond of importing
        self._offered: WholeRun | None = None
        self.rerun: Rerun | None = None
        # Makes the run that is on offer, and gives 0 if it did not.
        self.repeat: Callable[[], int] = int

    def offer(self, run: WholeRun) -> None:
        """The last thing that a holder does. Until the next one enters, `repeat` can make this run."""
        self._offered = run
        self.repeat = run.offer()

    def offer_rerun(self, run: WholeRun, inputs: dict[str, Array], outputs: dict[str, Array]) -> None:
        """As `offer`, and in its place, for a run that copies into and out of these tensors."""
        self.rerun = Rerun(self._lock, run, inputs, outputs)

    def __enter__(self) -> None:
        lock = self._lock
        if lock._is_owned():
            raise StateError("A callback cannot run, change or close its own session. Use another session.")
        try:
            lock.acquire()
            if self.rerun:
                self.rerun.is_withdrawn, self.rerun = True, None
            if self._offered is not None:
                self._offered.withdraw()
                self._offered, self.repeat = None, int
        except BaseException:
            if lock._is_owned():
                lock.release()
            raise

    @property
    def __exit__(self) -> Callable[[Any, Any, Any], None]:
        """The lock's own, since Ctrl-C could stop a Python function before it had let go.

        `with` takes it on entering. So the child of a fork made inside the call lets go of the old lock.
        """
        release: Callable[[Any, Any, Any], None] = self._lock.__exit__
        return release

    def is_mine(self) -> bool:
        """Whether this thread is inside a call that holds it."""
        return bool(self._lock._is_owned())


_GUARDS: weakref.WeakSet[Guard] = weakref.WeakSet()


def _free_all() -> None:
    for guard in _GUARDS:
        guard.reset()


os.register_at_fork(after_in_child=_free_all)
