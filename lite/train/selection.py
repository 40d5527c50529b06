"""Which weights the globs of a `TrainConfig` mean."""

import difflib
from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from lite.errors import InputError
from lite.graph import OPS, Graph, Role, Value
from lite.train.optimizers import Optimizer


class Parameters:
    """A graph's float32 parameters, each known by its own name and by those of the nodes that read it."""

    def __init__(self, graph: Graph) -> None:
        weights = [
            w for w in graph.weights() if w.role is Role.PARAMETER and w.dtype == np.float32 and w.count
        ]
        self._names = {weight: [weight.name] for weight in weights}
        origins = {weight: weight for weight in weights}
        for node in graph.nodes:
            for value in node.inputs:
                if value in origins:
                    self._names[origins[value]].append(node.name)
            # A layer that reads a transposed or reshaped weight reads that weight.
            if node.inputs[0] in origins and (OPS[node.op].is_view or node.op == "transpose"):
                origins[node.output] = origins[node.inputs[0]]

    def matching(self, globs: Iterable[str] | None) -> list[Value]:
        """In the graph's order. A glob that matches nothing is an error."""
        if globs is None:
            return list(self._names)
        chosen: set[Value] = set()
        for glob in globs:
            found = [
                w for w, names in self._names.items() if any(n == glob or fnmatchcase(n, glob) for n in names)
            ]
            if not found:
                known = dict.fromkeys(name for names in self._names.values() for name in names)
                nearest = difflib.get_close_matches(glob, known, n=5, cutoff=0)
                raise InputError(f"No parameter or layer matches {glob!r}. The nearest names are {nearest}.")
            chosen.update(found)
        return [weight for weight in self._names if weight in chosen]


def rate_factors(graph: Graph, optimizer: Optimizer) -> dict[str, float]:
    """For each weight in one of the optimizer's groups, its rate over the optimizer's own."""
    parameters = Parameters(graph)
    factors: dict[str, float] = {}
    for glob, rate in optimizer.groups.items():
        for weight in parameters.matching([glob]):
            factors.setdefault(weight.name, rate / optimizer.lr)
    return factors
