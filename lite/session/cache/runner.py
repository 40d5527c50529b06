"""Runs from stored programs, and compiles the model only once something needs more than those."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from lite.graph import Array, Graph
from lite.session.cache.entries import UNUSABLE, Entry, StoredGraph, head_of
from lite.session.cache.keys import key_of
from lite.session.engine import Engine, Execute, Host
from lite.session.runner import Runner, Tensors, runner_for

if TYPE_CHECKING:
    from lite.compiler import CompiledGraph


def cached_runner(graph: Graph, optimize: bool, host: Host, folder: str) -> Tensors:
    """An ordinary runner, if the model is several programs or depends on what is registered."""
    if _has_custom_op(graph):
        return runner_for(graph, optimize, host)
    entry = Entry(folder, key_of(graph, optimize, host.precision, sorted(host.fusions_off)))
    stored = None
    with contextlib.suppress(*UNUSABLE):
        stored = StoredGraph(entry, graph, host.resources.pool)
    if stored is None:
        from lite.compiler.cuts import is_dynamic

        if is_dynamic(graph):
            return runner_for(graph, optimize, host)
    return _CachedRunner(graph, optimize, host, entry, stored)


def _has_custom_op(graph: Graph) -> bool:
    bodies = (body for node in graph.nodes for body in node.attrs.values() if isinstance(body, Graph))
    return any(node.op == "custom" for node in graph.nodes) or any(map(_has_custom_op, bodies))


class _CachedRunner(Runner):
    def __init__(
        self, graph: Graph, optimize: bool, host: Host, entry: Entry, stored: StoredGraph | None
    ) -> None:
        self._graph, self._optimize = graph, optimize
        self._entry, self._stored = entry, stored
        # Whoever reads more of the graph than is stored gets the engine from `engines` or `execute`.
        super().__init__(graph, lambda: graph, optimize, host, cast("CompiledGraph | None", stored))
        if stored is None:
            entry.start_again(head_of(self.engine.compiled, graph))

    def _fit(self, symbols: dict[str, int], make_inputs: Callable[[], dict[str, Array]]) -> None:
        if self._stored and not self._stored.has(symbols):
            self._compile()
            if self.inputs and self.symbols:  # the sizes that it stays at, if these are refused
                super()._fit(self.symbols, lambda: self.inputs)
        super()._fit(symbols, make_inputs)
        if not self._stored:
            self._entry.add(symbols, *self._shaped.specialization[:2])

    def engines(self) -> list[Engine]:
        self._compile()
        return super().engines()

    def execute(self, execute: Execute, unfused: bool = False) -> None:
        if not unfused:
            self._compile()
        super().execute(execute, unfused)

    def _compile(self) -> None:
        if self._stored is None:
            return
        compiled = self.host.compile(self._graph, self._optimize)
        if (head := head_of(compiled, self._graph)) == self._entry.head:
            self.engine.compiled = compiled  # the weights stay as they are packed
            self.engine.trim()
        else:
            self.engine = Engine(compiled, self.host)
            self._entry.start_again(head)
        self._stored = None
        if self.is_sized:
            self.resize({name: array.shape for name, array in self.inputs.items()})
