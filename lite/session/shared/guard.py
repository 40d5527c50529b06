"""Keeps a session in step with weights that other sessions and processes change."""

from __future__ import annotations

import contextlib
import weakref
from typing import TYPE_CHECKING

from lite.errors import InputError, UnsupportedError
from lite.session.guard import Guard
from lite.session.inference import Inference
from lite.session.packing import Store
from lite.session.shared.folder import Locks
from lite.session.shared.packing import SharedStore
from lite.session.shared.weights import SharedWeights

if TYPE_CHECKING:
    from lite.session.base import SessionBase
    from lite.session.training.trainer import Trainer


def attach(session: SessionBase, shared: object) -> None:
    if not isinstance(shared, SharedWeights):
        raise InputError(f"A model is a Model, a path, bytes or SharedWeights, not {type(shared).__name__}.")
    resources, trains = session._open(), session._train_config is not None
    if type(resources.store) is not Store:
        raise InputError("Shared weights are packed in shared memory. Leave `packed_weights` out.")
    if not trains:
        resources.store = SharedStore(shared)
    guard = SharedGuard(session, shared, resources.device.guard, trains)
    with guard:
        session._load(shared.model)
        guard.require_trainable()
    session._guard, session._shared = guard, shared


class SharedGuard:
    """Each call starts from the latest weights. One that trains writes alone, and ends by publishing."""

    def __init__(self, session: SessionBase, shared: SharedWeights, guard: Guard, trains: bool) -> None:
        self._session = weakref.ref(session)
        self._shared, self._guard, self._trains = shared, guard, trains
        self._locks = Locks(shared.folder)
        self._held = contextlib.ExitStack()
        self._seen = shared.version

    def __enter__(self) -> None:
        with contextlib.ExitStack() as held:
            release = self._guard.__exit__
            self._guard.__enter__()
            held.push(release)
            if self._locks.are_inherited:
                self._locks = Locks(self._shared.folder)
            held.enter_context(self._locks.as_writer() if self._trains else self._locks.reading())
            self._shared.finish_update(self._locks)
            self._catch_up()
            if trainer := self._trainer():
                held.callback(self._publish, trainer.state.version)
            self._held = held.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def require_trainable(self) -> None:
        shared, trainer = self._shared.model.weights, self._trainer()
        trained = trainer.state.weights() if trainer else {}
        own = [name for name, x in trained.items() if name not in shared or shared[name].dtype != x.dtype]
        if own:
            raise UnsupportedError(
                f"Training makes weights that the shared model lacks, such as {own[0]!r}. "
                "Train on the model itself, and share what it exports."
            )

    def _trainer(self) -> Trainer | None:
        session = self._session()
        loaded = session._loaded if session else None
        return None if loaded is None or isinstance(loaded, Inference) else loaded.trainer

    def _catch_up(self) -> None:
        session, version = self._session(), self._shared.version
        if session and (loaded := session._loaded) and version != self._seen:
            if not isinstance(loaded, Inference):
                loaded.trainer.state.set_weights(self._shared.model.weights)
            for engine in (loaded if isinstance(loaded, Inference) else loaded.trainer).runner.engines():
                engine.prepare()
        self._seen = version

    def _publish(self, before: object) -> None:
        """A step that a callback forked in is the parent's to publish."""
        if not self._locks.are_inherited and (trainer := self._trainer()) and trainer.state.version != before:
            self._seen = -1  # if this fails, the next call starts from what the others have
            self._shared.publish(trainer.state.weights(), self._locks)
            self._seen = self._shared.version
