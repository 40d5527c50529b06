"""Lets watchers see a session's runs. They come and go while it lives, from any thread."""

import contextlib
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import TypeVar

from lite.errors import InputError
from lite.graph import Graph
from lite.runtime import Deadline
from lite.session.base import SessionBase
from lite.session.dynamic import DynamicRunner
from lite.session.engine import Engine, Shaped
from lite.session.observe import Callback, run_observed
from lite.session.runner import Tensors
from lite.session.unfused import Unfused, Visit

_Self = TypeVar("_Self", bound="Watcher")
# Not a session's guard, which a busy session would seldom let go of, and a callback cannot take.
_SWITCHING = threading.Lock()


class Watcher:
    """It is on until `stop`, or the end of a `with` block. Subclasses fill in the `_on` methods."""

    _sees_nodes = False  # which makes a run go node by node, with nothing fused
    _sees_steps = False

    def __init__(self, session: SessionBase) -> None:
        """Raises unless the session can be watched. `_start` switches it on."""
        if not isinstance(session, SessionBase):
            raise InputError(f"`session` must be a lite.LiteSession, not {type(session).__name__}.")
        self._node_names = set(_node_names(session._compiled().model.graph))
        if session._modes():
            self._node_names.add("loss")
        self._session = weakref.ref(session)
        self._lock = threading.RLock()  # held through each run that it sees
        self._is_on = False

    def _start(self) -> None:
        self._is_on = True
        with _SWITCHING:
            if session := self._session():
                session._watchers = session._watchers or Watchers()
                session._watchers.members += (self,)

    def stop(self) -> None:
        """Switches it off, and waits for the end of a run that it is watching. Again, it does nothing."""
        with _SWITCHING:
            if (session := self._session()) and (watchers := session._watchers):
                watchers.members = tuple(each for each in watchers.members if each is not self)
                if not watchers.members:
                    session._watchers = None
        with self._lock:
            if self._is_on:
                self._is_on = False
                self._on_stop()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.stop()

    def _on_run(self) -> bool:
        """Says whether it wants to see the run that is starting."""
        return True

    def _on_node(self, visit: Visit) -> None:
        """An exception ends the run."""

    def _on_step(self, engine: Engine, shaped: Shaped, index: int, start: float, seconds: float) -> None:
        """Times are `time.perf_counter`'s."""

    def _on_run_end(self) -> None:
        """Also after a run that failed."""

    def _on_stop(self) -> None:
        """No run is shown to it after this."""


class Watchers:
    """Those of one session. What was compiled for them goes with the last."""

    def __init__(self) -> None:
        self.members: tuple[Watcher, ...] = ()
        self._unfused: weakref.WeakKeyDictionary[Tensors, Unfused] = weakref.WeakKeyDictionary()

    def run(
        self,
        runner: Tensors,
        deadline: Deadline | None,
        before: Callback | None = None,
        after: Callback | None = None,
    ) -> None:
        """In place of `runner.run`."""
        runner.require_sizes()
        with contextlib.ExitStack() as stack:
            watching = []
            for watcher in self.members:
                stack.enter_context(watcher._lock)
                if watcher._is_on and watcher._on_run():
                    stack.callback(watcher._on_run_end)
                    watching.append(watcher)
            run = _WatchedRun(watching, deadline)
            if not watching:
                run_observed(runner, before, after, None, deadline)
            elif run.node_watchers or before or after:
                if runner not in self._unfused:
                    self._unfused[runner] = Unfused(runner)
                self._unfused[runner].run(runner, run.steps, run.show, before, after, deadline)
            elif isinstance(runner, DynamicRunner):
                runner.execute(run.program, deadline=deadline)
            else:
                runner.execute(run.program)


class _WatchedRun:
    def __init__(self, watchers: Sequence[Watcher], deadline: Deadline | None) -> None:
        self.node_watchers = [each for each in watchers if each._sees_nodes]
        self._step_watchers = [each for each in watchers if each._sees_steps]
        self._deadline = deadline

    def show(self, visit: Visit) -> None:
        for watcher in self.node_watchers:
            if watcher._is_on:  # a callback may have stopped it
                watcher._on_node(visit)

    def program(self, engine: Engine, shaped: Shaped) -> None:
        self.steps(engine, shaped, 0, len(shaped.loaded.program.steps))

    def steps(self, engine: Engine, shaped: Shaped, index: int, end: int) -> None:
        if not self._step_watchers:
            shaped.loaded.run(engine.workspace, index, end, self._deadline)
            return
        # An optimizer's steps are all or nothing, so Ctrl-C must not find Python between them.
        update = len(shaped.specialization.program.steps)
        while index < end:
            if self._deadline:
                self._deadline.check()
            start = time.perf_counter()
            if index < update:
                following = shaped.loaded.step(engine.workspace, index)
            else:
                following = shaped.loaded.run(engine.workspace, index, end)
            seconds = time.perf_counter() - start
            for watcher in self._step_watchers:
                watcher._on_step(engine, shaped, index, start, seconds)
            index = following


def _node_names(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        yield node.name
        for attribute in node.attrs.values():
            if isinstance(attribute, Graph):
                yield from _node_names(attribute)
