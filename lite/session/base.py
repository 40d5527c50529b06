"""A session's life: its lock, its resources and the model that it holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from lite.errors import InputError, StateError
from lite.format import Model
from lite.format.files import PathLike
from lite.importers import import_model
from lite.session.context import Context
from lite.session.guard import Guard
from lite.session.inference import Inference
from lite.session.resources import Resources

if TYPE_CHECKING:
    from typing_extensions import Self

    from lite.session.training.modes import Modes
    from lite.session.watching import Watchers
    from lite.train import TrainConfig

ModelSource: TypeAlias = "Model | PathLike | bytes"


class SessionBase:
    _watchers: Watchers | None = None  # None unless something of `lite.debug` is on

    def __init__(
        self,
        model: ModelSource | None = None,
        context: Context | None = None,
        train: TrainConfig | None = None,
    ) -> None:
        if context is not None and not isinstance(context, Context):
            raise InputError(f"`context` must be a lite.Context, not {type(context).__name__}.")
        self.context = context or Context()
        self._train_config = train
        self._guard = Guard()
        self._loaded: Inference | Modes | None = None
        self._resources: Resources | None = Resources(self.context)
        if model is not None:
            try:
                self.compile_graph(model)
            except BaseException:
                self.close()
                raise

    def compile_graph(self, model: ModelSource) -> None:
        """Takes a `Model`, or the path or bytes of one in any supported format, in place of any before it.

        A checkpoint resumes, unless the session was given `train`.
        """
        with self._guard:
            resources = self._open()
            model = model if isinstance(model, Model) else import_model(model)
            if self._train_config is None and model.training is None:
                self._loaded = Inference(model, resources, self.context.optimize, resources.precision)
            else:
                from lite.session.training.modes import open_training

                self._loaded = open_training(model, self._train_config, resources, self.context.optimize)

    @property
    def precision(self) -> str:
        """What its layers multiply in: the context's precision, or "fp32" if the CPU lacks that, or if the
        session trains or is unoptimized."""
        resources = self._open()
        trains = self._train_config is not None or not isinstance(self._loaded, Inference | None)
        return "fp32" if trains else resources.precision

    def close(self) -> None:
        """Waits for a run in progress, then frees the threads and the memory."""
        with self._guard:
            if self._resources is not None:
                self._resources.pool.close()
            self._resources = self._loaded = None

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
        return self._loaded

    def _modes(self) -> Modes | None:
        loaded = self._compiled()
        return None if isinstance(loaded, Inference) else loaded
