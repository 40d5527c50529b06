"""`LiteSession.load_state`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lite.errors import InputError
from lite.format.layout import TrainingRecord
from lite.format.state import Kind, SavedState
from lite.graph import Array, Value
from lite.session.inference import Inference
from lite.session.training import checkpoint
from lite.session.training.modes import Modes
from lite.session.training.place import FitPlace
from lite.session.training.trainer import Trainer
from lite.session.weights import checked_arrays, named_weights, replace_weights
from lite.train.update import Block, moment_blocks

_COUNTERS = ("gathered_batches", "gathered_count", "random_counter")


def with_state(loaded: Inference | Modes, state: SavedState) -> Inference | Modes:
    known = named_weights(loaded.model.graph)
    weights = checked_arrays(_arrays(state.tensors[Kind.WEIGHT], known), known, "weight")
    if isinstance(loaded, Inference) or not state.settings:
        return loaded.with_weights(weights)
    old = loaded.trainer
    model = old.model.with_graph(replace_weights(old.model.graph, weights))
    saved = _as_checkpoint(old, state, known)
    return loaded.with_trainer(Trainer(model, old.config, old.resources, old.optimize, saved))


def _arrays(stored: Mapping[str, memoryview], known: Mapping[str, Value]) -> dict[str, Array]:
    for name, data in stored.items():
        if name not in known or len(data) != known[name].nbytes:
            raise InputError(
                f"The state's {name!r} does not fit this model. Open the one that the plan was compiled from."
            )
    return {
        name: np.frombuffer(data, known[name].dtype).reshape(known[name].sizes)
        for name, data in stored.items()
    }


def _as_checkpoint(trainer: Trainer, state: SavedState, known: Mapping[str, Value]) -> checkpoint.Saved:
    own = trainer.state
    settings: dict[str, Any] = dict(state.settings)
    if "beta1" in settings:
        settings["betas"] = settings.pop("beta1"), settings.pop("beta2", None)
    moments = {
        kind.name: state.tensors[kind]
        for kind in Kind
        if kind.name.endswith("MOMENTS") and state.tensors[kind]
    }
    fits = (
        settings.keys() == {*own.optimizer_params(), *_COUNTERS, "batches_per_update"}
        and own.weights().keys() <= state.tensors[Kind.WEIGHT].keys()
        and moments.keys() <= {block.name for block in moment_blocks(own.optimizer)}
        and all(each.keys() <= own.births.keys() for each in moments.values())
    )
    if not fits:
        raise InputError(
            "The state is of another optimizer, or of other trainable weights. Use the plan's `TrainConfig`, "
            "or a session without one to take only the weights."
        )
    tensors = {
        f"{kind.lower()}/{name}": x
        for kind, each in moments.items()
        for name, x in _arrays(each, known).items()
    }
    for name, x in _arrays(state.tensors[Kind.GATHERED], known).items():
        tensors[
            f"{(Block.GATHERED if name in own.births else Block.GATHERED_STATISTICS).name.lower()}/{name}"
        ] = x
    saved = checkpoint.parse(checkpoint.save(own, FitPlace()))
    whole = {
        name: int(n) if float(n).is_integer() else n
        for name in ("step", "batches_per_update")
        for n in [settings.pop(name)]
    }
    changes = {
        "counters": {name: settings.pop(name) for name in _COUNTERS},
        "optimizer": settings | {"step": whole["step"]},
        "batches_per_update": whole["batches_per_update"],
    }
    return saved._replace(settings=saved.settings | changes, record=TrainingRecord("", tensors))
