"""Where packed weights live. By default, all the sessions of a model in one process share them."""

from __future__ import annotations

import _thread
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from lite.format import Model
from lite.graph import Array, Graph
from lite.graph.program import Kernel
from lite.runtime import allocate_lasting

if TYPE_CHECKING:
    from lite.compiler import CompiledGraph

Pack: TypeAlias = Callable[[Array], None]


class Packed:
    """One engine's own packed weights. Their memory is taken when they are first packed."""

    def __init__(self, compiled: CompiledGraph) -> None:
        self.size = compiled.packed_size
        self.memory: Array | None = None

    def refresh(self, pack: Pack) -> Array:
        """Their memory, after `pack` has filled it if it could be out of date."""
        if self.memory is None:
            self.memory = self._take()
        pack(self.memory)
        return self.memory

    def _take(self) -> Array:
        return allocate_lasting(self.size)


class _Common(Packed):
    """Those of a model that never changes. The first engine that needs them packs them."""

    def __init__(self, compiled: CompiledGraph) -> None:
        super().__init__(compiled)
        self.prepare = compiled.prepare
        self._is_packed = False
        self._locks: dict[int, _thread.LockType] = {}  # by process, since a fork can leave one held

    def refresh(self, pack: Pack) -> Array:
        with self._locks.setdefault(os.getpid(), _thread.allocate_lock()):
            if self.memory is None or not self._is_packed:
                self.memory, self._is_packed = super().refresh(pack), True
            return self.memory


_COMMON: weakref.WeakKeyDictionary[Graph, weakref.WeakValueDictionary[object, _Common]] = (
    weakref.WeakKeyDictionary()
)


class Store:
    def packed(self, model: Model, compiled: CompiledGraph, place: object) -> Packed:
        """`place` tells apart the compiled graphs of one model."""
        program = compiled.prepare
        # A custom op can be registered anew between two sessions.
        if model.is_live or not program.steps or any(step.kernel is Kernel.CUSTOM for step in program.steps):
            return Packed(compiled)
        found = _COMMON.setdefault(model.graph, weakref.WeakValueDictionary()).setdefault(
            place, _Common(compiled)
        )
        return found if found.prepare == program else Packed(compiled)
