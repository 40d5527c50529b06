"""Rewrites that keep to the core ops and to the source's weights, so that the result can still train."""

from __future__ import annotations

from lite.graph import Graph, Rules
from lite.graph.fusions import FusionsOff
from lite.simplify import activations, canonical, fold, norms, share

_FIRST = Rules(fold.rules, canonical.rules, share.rules)
_RECOGNISE = Rules(activations.rules, norms.rules)


def simplify(graph: Graph, fusions_off: FusionsOff = frozenset()) -> Graph:
    return _RECOGNISE.without(fusions_off).apply(_FIRST.without(fusions_off).apply(graph.copy()))
