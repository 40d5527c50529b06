"""A session's life: its lock, its resources and the model that it holds."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from lite.errors import StateError, reporting_memory
from lite.format import Model
from lite.session.collector import collect_if_due, collector_paused
from lite.session.context import Context, checked_context
from lite.session.inference import Inference
from lite.session.resources import Device, Resources
from lite.session.sources import ModelSource, open_model

if TYPE_CHECKING:
    from typing_extensions import Self

    from lite.session.background import Background
    from lite.session.shared.weights import SharedWeights
    from lite.session.training.modes import Modes
    from lite.session.watching import Watchers
    from lite.train import TrainConfig


class SessionBase:
    _watchers: Watchers | None = None  # None unless something of `lite.debug` is on
    _background: Background | None = None  # until `run_async` or `serve` needs it

    def __init__(
        self,
        model: ModelSource | SharedWeights | None = None,
        context: Context | None = None,
        train: TrainConfig | None = None,
        *,
        workspace: Any = None,
        packed_weights: Any = None,
    ) -> None:
        """workspace, packed_weights: memory of the caller's, in the sizes that `lite.memory_needs` gives."""
        context = checked_context(context)
        self._owns_device = True
        self._start(Device(context, workspace), model, context, train, packed_weights)

    @classmethod
    def _on_device(
        cls,
        device: Device,
        model: ModelSource | SharedWeights,
        context: Context,
        train: TrainConfig | None = None,
        packed_weights: Any = None,
    ) -> Self:
        """A session that takes turns with an executor's others."""
        session = cls.__new__(cls)
        session._owns_device = False
        session._start(device, model, context, train, packed_weights)
        return session

    def _start(
        self,
        device: Device,
        model: ModelSource | SharedWeights | None,
        context: Context,
        train: TrainConfig | None,
        packed_weights: Any,
    ) -> None:
        self.context, self._train_config = context, train
        self._device_guard = device.guard
        self._guard: AbstractContextManager[None] = device.guard
        self._shared: SharedWeights | None = None
        self._loaded: Inference | Modes | None = None
        self._resources: Resources | None = Resources(device)
        try:
            if packed_weights is not None:
                from lite.session.lending import LentStore

                self._resources.store = LentStore(packed_weights)
            if isinstance(model, Model | str | os.PathLike | bytes | bytearray | memoryview):
                self.compile_graph(model)
            elif model is not None:
                from lite.session.shared.guard import attach

                attach(self, model)
        except BaseException:
            self.close()
            raise

    @reporting_memory
    def compile_graph(self, model: ModelSource) -> None:
        """Takes a `Model`, or the path or bytes of one in any supported format, in place of any before it.

        A checkpoint resumes, unless the session was given `train`.
        """
        self._open()
        collect_if_due()
        opened = open_model(model)
        with self._own_weights():
            self._load(opened)

    @reporting_memory
    def _load(self, model: Model) -> None:
        resources = self._open()
        if resources.device.is_closed:
            raise StateError("The executor is closed. Make a new one.")
        if self._train_config is None and model.training is None:
            with collector_paused():
                self._loaded = Inference(model, resources, self.context.optimize, resources.precision)
        else:
            from lite.session.training.modes import open_training

            self._loaded = open_training(model, self._train_config, resources, self.context.optimize)

    def _own_weights(self) -> AbstractContextManager[None]:
        """The guard, for a call that changes the weights in this session alone."""
        if self._shared is not None:
            raise StateError(
                "This session's weights are shared. Change them for all with `SharedWeights.update_weights`, "
                "or make another session from `session.model`."
            )
        collect_if_due()
        return self._guard

    @property
    def precision(self) -> str:
        """What its layers multiply in: the context's precision, or "fp32" if the CPU lacks that, or if the
        session trains or is unoptimized."""
        resources = self._open()
        trains = self._train_config is not None or not isinstance(self._loaded, Inference | None)
        return "fp32" if trains else resources.precision

    def close(self) -> None:
        """Cancels background work, waits for a run in progress, then frees the threads and the memory."""
        self._end_background()
        if (resources := self._resources) is None:
            return
        with resources.device.guard:
            self._resources = self._loaded = None
            resources.close()
            if self._owns_device:
                resources.device.close()
        self._guard, self._shared = resources.device.guard, None
        collect_if_due()

    def _end_background(self) -> None:
        """It waits for nothing. Inside a run, where closing is refused, it does nothing."""
        if self._background is not None and not self._background.is_inside_a_run():
            self._background.close()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise StateError(
            "A session cannot be copied or pickled. Pass its Model or path, and make a new session."
        )

    def _open(self) -> Resources:
        if self._resources is None:
            raise StateError("The session is closed. Make a new one.")
        return self._resources

    def _compiled(self) -> Inference | Modes:
        if self._loaded is None:
            self._open()
            raise StateError("The session has no model yet. Call `compile_graph` first.")
        if not isinstance(self._loaded, Inference):
            self._loaded.trainer.state.require_whole()
        return self._loaded

    def _modes(self) -> Modes | None:
        loaded = self._compiled()
        return None if isinstance(loaded, Inference) else loaded

    def _required_modes(self) -> Modes:
        if modes := self._modes():
            return modes
        raise StateError("The session does not train. Make it with `train=lite.TrainConfig(...)`.")
