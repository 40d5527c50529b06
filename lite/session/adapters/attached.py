"""An inference session's model with adapters on it."""

from __future__ import annotations

from collections.abc import Mapping

from lite.errors import InputError
from lite.format import Model
from lite.graph import Array, Graph
from lite.session.inference import Inference
from lite.session.weights import named_weights, replace_weights
from lite.train.lora.branches import ALPHA, Adapters, adapters_in, with_adapters, without_adapters


class Attached(Inference):
    """It packs only what is its own, and reads the rest in the memory of `base`, which stays ready to run."""

    def __init__(
        self, base: Inference, adapters: Adapters, whole: Mapping[str, Array], replaces: Inference
    ) -> None:
        """`whole` has the weights that trained beside the adapters, which stand in for the base's."""
        self.base, self.whole_names = base, list(whole)
        graph = replace_weights(base.model.graph, whole) if whole else base.model.graph
        running = base.model.with_graph(with_adapters(graph, adapters, past_norms=base._optimize))
        super().__init__(
            running, base._resources, base._optimize, base._precision, replaces, base.runner.engines()
        )
        self.model = base.model.with_graph(with_adapters(graph, adapters))

    def _for(self, model: Model) -> Inference:
        adapters = adapters_in(model.graph)
        if adapters is None:
            raise InputError(f"The weight {ALPHA!r} must stay a single number.")
        old, new = self.base.model.graph, without_adapters(model.graph, adapters)
        originals, whole = (_arrays(graph, self.whole_names) for graph in (old, new))
        new, base = replace_weights(new, originals), self.base
        if new.inputs != old.inputs or _identities(new) != _identities(old):
            base = base._for(model.with_graph(new))
        return Attached(base, adapters, whole, self)


def _arrays(graph: Graph, names: list[str]) -> dict[str, Array]:
    return {name: w.data for name, w in named_weights(graph).items() if name in names and w.data is not None}


def _identities(graph: Graph) -> dict[str, int]:
    return {name: id(weight.data) for name, weight in named_weights(graph).items()}


def base_of(loaded: Inference) -> Inference:
    """The same model with no adapters. Only one that came with them in it is compiled again."""
    if isinstance(loaded, Attached):
        return loaded.base
    adapters = adapters_in(loaded.model.graph)
    if adapters is None:
        return loaded
    return loaded._for(loaded.model.with_graph(without_adapters(loaded.model.graph, adapters)))
