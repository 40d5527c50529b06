"""`LiteSession`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from lite.errors import InputError, StateError, unknown_name
from lite.format import Model, TensorInfo
from lite.format.files import PathLike
from lite.graph import Array
from lite.importers import import_model
from lite.session.context import Context, is_whole
from lite.session.guard import Guard
from lite.session.inference import Inference
from lite.session.observe import Callback, NodeProfile, profile_steps
from lite.session.resources import MemoryUsage, Resources
from lite.session.tensor import Tensor

ModelSource: TypeAlias = "Model | PathLike | bytes"


class LiteSession:
    """Compiles a model and runs it.

    Calls from several threads take turns; separate sessions run side by side. After any `LiteError` the
    session works as before.
    """

    def __init__(self, model: ModelSource | None = None, context: Context | None = None) -> None:
        if context is not None and not isinstance(context, Context):
            raise InputError(f"`context` must be a lite.Context, not {type(context).__name__}.")
        self.context = context or Context()
        self._guard = Guard()
        self._inference: Inference | None = None
        self._resources: Resources | None = Resources(self.context)
        if model is not None:
            try:
                self.compile_graph(model)
            except BaseException:
                self.close()
                raise

    def compile_graph(self, model: ModelSource) -> None:
        """Takes a `Model`, or the path or bytes of one in any supported format, in place of any before it."""
        with self._guard:
            resources = self._open()
            model = model if isinstance(model, Model) else import_model(model)
            self._replace_inference(lambda: Inference(model, resources, self.context.optimize))

    def close(self) -> None:
        """Waits for a run in progress, then frees the threads and the memory."""
        with self._guard:
            if self._resources is not None:
                self._resources.pool.close()
            self._resources = self._inference = None

    def __enter__(self) -> LiteSession:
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

    def _compiled(self) -> Inference:
        if self._inference is None:
            self._open()
            raise StateError("The session has no model yet. Call `compile_graph` first.")
        return self._inference

    def _replace_inference(self, make: Callable[[], Inference]) -> None:
        try:
            self._inference = make()
        except BaseException:
            if self._inference is not None:
                self._inference.runner.reclaim_memory()
            raise

    # Running

    def run(self, inputs: Any) -> dict[str, Array]:
        """Takes arrays by input name, or just the array for one input. The caller owns the outputs."""
        with self._guard:
            runner = (self._inference or self._compiled()).runner
            runner.feed(inputs)
            runner.run()
            return {name: array.copy() for name, array in runner.outputs.items()}

    def run_graph(self, before: Callback | None = None, after: Callback | None = None) -> None:
        """Runs on the session's own tensors.

        A callback gets each node with its input and output tensors, which last only for that call. Returning
        False raises `Cancelled`.
        """
        with self._guard:
            if before is None and after is None:
                self._compiled().runner.run()
            elif all(callback is None or callable(callback) for callback in (before, after)):
                self._compiled().run_with_callbacks(before, after)
            else:
                raise InputError("`before` and `after` must be functions of (node, inputs, outputs).")

    def resize(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """Gives inputs new shapes. Changing a fixed size compiles the model again, with that size free."""
        with self._guard:
            self._replace_inference(lambda: self._compiled().resized(shapes))

    def bind_thread(self, bind: bool) -> None:
        """Binds the pool to the context's cores, or to the fastest if it names none; or unbinds it."""
        with self._guard:
            self._open().bind_threads(bind)

    def profile(self, inputs: Any, runs: int = 10) -> list[NodeProfile]:
        """The median time of each node of the compiled model, in running order."""
        if not is_whole(runs, 1):
            raise InputError(f"`runs` must be at least 1, not {runs!r}.")
        with self._guard:
            runner = self._compiled().runner
            runner.feed(inputs)
            return profile_steps(runner, runs)

    def memory_usage(self) -> MemoryUsage:
        runner = self._compiled().runner
        return self._open().usage(runner.engine.compiled.packed_size, runner.tensor_bytes)

    # Tensors

    @property
    def model(self) -> Model:
        return self._compiled().model

    def get_inputs(self) -> list[Tensor]:
        return [self._input(info) for info in self.model.inputs]

    def get_input_by_tensor_name(self, name: str) -> Tensor:
        return _named("input", name, {tensor.name: tensor for tensor in self.get_inputs()})

    def get_outputs(self) -> dict[str, Tensor]:
        return {info.name: self._output(info) for info in self.model.outputs}

    def get_output_tensor_names(self) -> list[str]:
        return list(self.model.graph.outputs)

    def get_output_by_tensor_name(self, name: str) -> Tensor:
        return _named("output", name, self.get_outputs())

    def get_outputs_by_node_name(self, name: str) -> list[Tensor]:
        """The model's outputs that the node makes."""
        makers = {output: v.producer.name for output, v in self.model.graph.outputs.items() if v.producer}
        if name not in makers.values():
            raise unknown_name("output node", name, dict.fromkeys(makers.values()))
        return [tensor for output, tensor in self.get_outputs().items() if makers.get(output) == name]

    def _input(self, info: TensorInfo) -> Tensor:
        return Tensor(info, lambda: self._compiled().runner.inputs.get(info.name))

    def _output(self, info: TensorInfo) -> Tensor:
        return Tensor(info, lambda: self._compiled().runner.outputs.get(info.name))


def _named(kind: str, name: str, tensors: Mapping[str, Tensor]) -> Tensor:
    if name not in tensors:
        raise unknown_name(kind, name, tensors)
    return tensors[name]
