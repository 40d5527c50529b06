"""Lets a compiled graph use what the engines of another have packed from the same weights."""

from collections.abc import Hashable, Iterable

import numpy as np

from lite.graph import Array, Graph, Role, Value
from lite.graph.program import PACKED
from lite.session.engine import Engine, Host
from lite.session.packing import Packed


def borrowing(host: Host, lenders: Iterable[Engine]) -> Host:
    """Its engines pack only what the lenders lack, into memory of their own."""
    return host._replace(find_packed=Packed, last_pass=_Borrower(lenders))


class _Borrower:
    """Two fixed values are the same if the same ops make them from the same weights."""

    def __init__(self, lenders: Iterable[Engine]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._lent: dict[int, Array] = {}
        for engine in lenders:
            known, memory = dict[Value, int](), engine.workspace.arrays[PACKED]
            for value, offset in engine.compiled.packed_offsets.items():
                view: Array = np.ndarray(value.sizes, value.dtype, memory, offset)
                self._lent[self._number(value, known)] = view

    def __call__(self, graph: Graph) -> Graph:
        """Takes over an optimized graph, and makes weights of the values that are packed already."""
        known: dict[Value, int] = {}
        fixed = [output for node in graph.nodes for output in node.outputs if output.is_fixed]
        borrowed = {
            value: Value.weight(self._lent[number], Role.PARAMETER)
            for value in fixed
            if (number := self._number(value, known)) in self._lent and value.data is None
        }
        for node in graph.nodes:
            node.inputs = [borrowed.get(value, value) for value in node.inputs]
        return graph.pruned()

    def _number(self, value: Value, known: dict[Value, int]) -> int:
        if value not in known:
            recipe: Hashable
            if node := value.producer:
                inputs = [self._number(each, known) if each else None for each in node.inputs]
                recipe = node.op, node.outputs.index(value), *inputs, *node.attrs.values()
            elif value.role is Role.CONSTANT and value.data is not None:  # passes make these anew
                recipe = value.type, value.data.tobytes()
            else:
                recipe = value.type, id(value.data)
            known[value] = self._numbers.setdefault(recipe, len(self._numbers))
        return known[value]
