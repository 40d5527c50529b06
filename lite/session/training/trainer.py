"""A model that trains: its step, and its inference on the weights as they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lite.compiler import CompiledGraph
from lite.errors import InputError, StateError
from lite.format import Model, TensorInfo
from lite.graph import Array
from lite.session import resizing
from lite.session.engine import Engine
from lite.session.inference import Inference
from lite.session.observe import Callback, run_with_callbacks
from lite.session.resources import Resources
from lite.session.runner import Runner
from lite.session.training import checkpoint
from lite.session.training.labels import Forms, Labels
from lite.session.training.place import FitPlace, Tally
from lite.session.training.state import TrainingState
from lite.session.weights import checked_arrays, named_weights, replace_weights
from lite.simplify.input_shapes import with_free_batch
from lite.train.config import TrainConfig
from lite.train.selection import Parameters
from lite.train.step import LOSS, PREDICTION, StepGraph, evaluation_graph, step_graph


def open_trainer(model: Model, config: TrainConfig | None, resources: Resources, optimize: bool) -> Trainer:
    """Starts afresh with a configuration, and without one resumes the checkpoint that `model` is."""
    saved = None
    if config is None and model.training is not None:
        saved = checkpoint.parse(model.training)
        config = saved.config
    if not isinstance(config, TrainConfig):
        raise InputError(f"`train` must be a lite.TrainConfig, not {type(config).__name__}.")
    trainer = Trainer(model.with_graph(with_free_batch(model.graph)), config, resources, optimize, saved)
    trainer.handed_shapes = resizing.static_shapes(model.graph)
    return trainer


class Trainer:
    """It stands in a session where an `Inference` would, and has that one's methods.

    Where the model itself must change, a new one takes this one's place.
    """

    def __init__(
        self,
        model: Model,
        config: TrainConfig,
        resources: Resources,
        optimize: bool,
        saved: checkpoint.Saved | None = None,
        reshaped: frozenset[str] = frozenset(),
    ) -> None:
        self.is_training = False
        self._resources = resources
        self._optimize = optimize
        self._labels = Labels(model.graph, config)
        self._forms = self._labels.usual_forms
        step = step_graph(model.graph, config, self._forms, optimize)
        self.state = TrainingState(step, config, _rate_factors(model, config), resources)
        sources = model.weights
        for name, view in self.state.weights().items():
            view[...] = sources[name]
            model.release_pages()
        self.state.drop_gathered()
        self.place = checkpoint.restore(self.state, saved, reshaped) if saved else FitPlace()
        # Unlike any other model, this one changes: the weights that train are views of the state.
        self.model = model.with_graph(replace_weights(model.graph, self.state.weights()))
        self._graph = self.model.graph
        self._runner = Runner(self._engine(step, optimize))
        self._unfused: Engine | None = None
        self._has_predictions = False
        # These pack their weights, so each is made only when needed, and packs again when it is stale.
        self._inference: Inference | None = None
        self._evaluation: tuple[Forms, Runner] | None = None
        self._stale: set[Engine] = set()
        # What the tensors of the current mode have yet to take over from the other, or from the model.
        self.handed_shapes: resizing.Shapes | None = None
        self._handed_arrays: Mapping[str, Array] = {}

    def _engine(self, step: StepGraph, optimize: bool) -> Engine:
        compiled = CompiledGraph(step.graph, optimize)
        return Engine(compiled, self._resources, self.model.release_pages, self.state.for_engine())

    def _use_forms(self, forms: Forms) -> None:
        if forms != self._forms:
            step = step_graph(self._graph, self.state.config, forms, self._optimize)
            self._runner, self._forms, self._unfused = Runner(self._engine(step, self._optimize)), forms, None

    def _fresh(self, runner: Runner) -> Runner:
        if runner.engine in self._stale:
            runner.engine.prepare()
            self._stale.remove(runner.engine)
        return runner

    def weights_changed(self) -> None:
        runners = [self._inference and self._inference.runner, self._evaluation and self._evaluation[1]]
        self._stale = {runner.engine for runner in runners if runner}

    # Steps

    def step(self, inputs: Any, labels: Any, may_update: bool = True) -> float:
        feeds, forms = self._labels.feeds(inputs, labels, self._forms)
        self._has_predictions = False
        self._use_forms(forms)
        self._runner.feed(feeds)
        if self.is_training:
            self.handed_shapes = None
        return self._run_step(may_update)

    def _run_step(
        self, may_update: bool, before: Callback | None = None, after: Callback | None = None
    ) -> float:
        self.state.arm(may_update)
        self._has_predictions = False
        self.weights_changed()
        if before is None and after is None:
            self._runner.run()
        else:
            if self._unfused is None:
                self._unfused = self._engine(
                    step_graph(self._graph, self.state.config, self._forms, False), False
                )
            run_with_callbacks(self._unfused, self._runner, before, after)
        self._has_predictions = True
        return float(self._runner.outputs[LOSS])

    def last_tally(self) -> Tally:
        return self._labels.tally(self._runner.inputs, self._runner.outputs, self._forms)

    def predictions(self) -> dict[str, Array]:
        if not self._has_predictions:
            raise StateError("There are no predictions until a training step has run to its end.")
        return {name: self._runner.outputs[PREDICTION + name].copy() for name in self._graph.outputs}

    def evaluate(self, inputs: Any, labels: Any) -> Tally:
        feeds, forms = self._labels.feeds(inputs, labels, self._forms)
        if self._evaluation is None or self._evaluation[0] != forms:
            compiled = CompiledGraph(evaluation_graph(self._graph, self.state.config, forms), self._optimize)
            self._evaluation = forms, Runner(Engine(compiled, self._resources, self.model.release_pages))
        runner = self._fresh(self._evaluation[1])
        runner.feed(feeds)
        runner.run()
        return self._labels.tally(runner.inputs, runner.outputs, forms)

    def end_evaluation(self) -> None:
        """Frees the weights that `evaluate` packed."""
        self._stale -= {self._evaluation[1].engine} if self._evaluation else set()
        self._evaluation = None

    @property
    def takes_labels(self) -> bool:
        return bool(self._labels.names)

    # Modes and tensors

    def set_mode(self, is_training: bool) -> None:
        """The input tensors are the same in both modes."""
        runner = self._runner if self.is_training else self._inference and self._inference.runner
        if is_training != self.is_training and self.handed_shapes is None and runner and runner.inputs:
            self._handed_arrays = {value.name: runner.inputs[value.name] for value in self._graph.inputs}
            self.handed_shapes = {name: array.shape for name, array in self._handed_arrays.items()}
        self.is_training = is_training

    def _evaluating(self) -> Inference:
        if self._inference is None:
            self._inference = Inference(self.model, self._resources, self._optimize)
        return self._inference

    def inference_runner(self) -> Runner:
        if not self.is_training:
            self.handed_shapes = None
        return self._fresh(self._evaluating().runner)

    def _current(self) -> Runner:
        if self.handed_shapes is not None:
            self._resize(self.handed_shapes)
        return self._runner if self.is_training else self._evaluating().runner

    def _resize(self, shapes: resizing.Shapes) -> None:
        if self.is_training:
            shapes, forms = self._labels.shapes(shapes, self._forms)
            self._use_forms(forms)
            self._has_predictions = False
        runner = self._runner if self.is_training else self._evaluating().runner
        runner.resize({name: shapes[name] for name in runner.types}, self._handed_arrays)
        self.handed_shapes, self._handed_arrays = None, {}

    def input_infos(self) -> list[TensorInfo]:
        values = self._runner.engine.inputs if self.is_training else self._graph.inputs
        return [TensorInfo.of(value.name, value) for value in values]

    def output_infos(self) -> list[TensorInfo]:
        shows_loss = self.is_training and LOSS not in self._graph.outputs
        return (
            self.model.outputs
            + [TensorInfo.of(LOSS, self._runner.engine.compiled.outputs[LOSS])] * shows_loss
        )

    def has_tensors(self) -> bool:
        return self.handed_shapes is None and (self.is_training or self._inference is not None)

    def tensors(self) -> tuple[Mapping[str, Array], Mapping[str, Array]]:
        runner = self._current()
        if not self.is_training:
            return runner.inputs, runner.outputs
        own = {
            name.removeprefix(PREDICTION): x
            for name, x in runner.outputs.items()
            if name.startswith(PREDICTION)
        }
        return runner.inputs, {**runner.outputs, **own}

    def run_graph(self, before: Callback | None, after: Callback | None) -> None:
        self._current()
        if self.is_training:
            self._run_step(True, before, after)
        else:
            self._fresh(self._evaluating().runner)
            self._evaluating().run_graph(before, after)

    def resized(self, given: Any) -> Trainer:
        """The labels' shapes follow from the inputs'. Giving one chooses between classes and soft labels."""
        label_shapes = {}
        if isinstance(given, Mapping) and self.is_training:
            label_shapes = {name: tuple(given[name]) for name in self._labels.names.values() if name in given}
            given = {name: shape for name, shape in given.items() if name not in label_shapes}
        shapes = resizing.checked_shapes(given, self._graph)
        graph = resizing.freed_for(self._graph, shapes)
        symbols = self._current().symbols
        resized = self if graph is self._graph else self._for(self.model.with_graph(graph))
        resized._resize(resizing.completed(graph, shapes, symbols) | label_shapes)
        return resized

    # Weights

    def feature_maps(self) -> dict[str, Array]:
        return {name: view.copy() for name, view in self.state.weights().items()}

    def update_feature_maps(self, given: Any) -> None:
        weights = named_weights(self._graph)
        self.with_weights(
            checked_arrays(given, {name: weights[name] for name in self.state.weights()}, "feature map")
        )

    def apply_gradients(self, given: Any) -> None:
        weights = named_weights(self._graph)
        gradients = checked_arrays(given, {name: weights[name] for name in self.state.births}, "gradient")
        if not gradients:
            raise InputError("No gradient was given.")
        self.weights_changed()
        self.state.apply(gradients)

    def flush_gradients(self) -> None:
        self.weights_changed()
        self.state.flush()

    def with_weights(self, arrays: Mapping[str, Array]) -> Trainer:
        own, old = self.state.weights(), named_weights(self._graph)
        reshaped = frozenset(name for name, array in arrays.items() if array.shape != old[name].shape)
        if reshaped or not arrays.keys() <= own.keys():
            return self._for(self.model.with_graph(replace_weights(self._graph, arrays)), reshaped)
        self.weights_changed()
        self.state.set_weights(arrays)
        return self

    def _for(self, model: Model, reshaped: frozenset[str] = frozenset()) -> Trainer:
        saved = checkpoint.parse(checkpoint.save(self.state, self.place))
        trainer = Trainer(model, self.state.config, self._resources, self._optimize, saved, reshaped)
        was_training = self.is_training
        self.set_mode(not was_training)  # which hands the tensors over
        self.is_training = trainer.is_training = was_training
        trainer.handed_shapes, trainer._handed_arrays, trainer.place = (
            self.handed_shapes,
            self._handed_arrays,
            self.place,
        )
        return trainer

    def snapshot(self) -> Model:
        """The model as it is now, which later steps do not change."""
        return self.model.with_graph(replace_weights(self._graph, self.feature_maps()))

    def as_checkpoint(self, model: Model) -> Model:
        """`model`, which is this one's or a part of it, with the training state."""
        if model.graph is not self._graph:
            step_graph(model.graph, self.state.config, self._forms)  # raises if it could not be resumed
        return model.with_graph(model.graph, checkpoint.save(self.state, self.place))


def _rate_factors(model: Model, config: TrainConfig) -> dict[str, float]:
    parameters = Parameters(model.graph)
    factors: dict[str, float] = {}
    for glob, rate in reversed(list(config.optimizer.groups.items())):
        factors |= {weight.name: rate / config.optimizer.lr for weight in parameters.matching([glob])}
    return factors
