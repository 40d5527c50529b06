"""The threads and the working memory that all the programs of a session share."""

import warnings
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from lite.errors import ResourceError
from lite.graph.program import ARENA
from lite.runtime import Pool, Workspace, allocate, cpu_info
from lite.session.context import Context, cores_to_bind, thread_count


class MemoryUsage(NamedTuple):
    """A session's bytes, besides the model's own weights, which a .lite file leaves mapped."""

    packed_weights: int = 0
    arena: int = 0
    scratch: int = 0
    tensors: int = 0  # inputs and outputs
    training: int = 0  # the weights that train, their gradients and the optimizer's moments

    @property
    def total(self) -> int:
        return sum(self)


class Resources:
    def __init__(self, context: Context) -> None:
        cpu = cpu_info()
        self._cores = cores_to_bind(context, cpu)
        self._limit = context.memory_limit
        self.pool = Pool(thread_count(context, cpu), cpu.isa)
        if not self._cores:
            warnings.warn(
                f"No core of bind={context.bind} is among the allowed {cpu.cores}; not binding.", stacklevel=3
            )
        self.precision = "fp32"
        if context.precision != "fp32":
            from lite.runtime.precisions import has_precision

            if not has_precision(cpu.isa, context.precision):
                warnings.warn(
                    f"There are no {context.precision} kernels for this CPU; using fp32.", stacklevel=3
                )
            elif context.optimize:
                self.precision = context.precision
        if context.bind is not None:
            self.bind_threads(True)
        self._arena = self._scratch = allocate(0)
        self._needs: weakref.WeakKeyDictionary[Workspace, MemoryUsage] = weakref.WeakKeyDictionary()

    def bind_threads(self, bind: bool) -> None:
        self.pool.bind(self._cores if bind else ())

    def new_workspace(self, region_count: int) -> Workspace:
        workspace = Workspace(region_count)
        self._needs[workspace] = MemoryUsage()
        self._bind(workspace)
        return workspace

    def usage(self) -> MemoryUsage:
        return _together(self._needs.values())._replace(
            arena=self._arena.nbytes, scratch=self._scratch.nbytes
        )

    def reserve(self, workspace: Workspace, own: MemoryUsage) -> None:
        """Notes what one workspace needs now, and makes room, if all together are within the limit."""
        need = _together([own, *(other for each, other in self._needs.items() if each is not workspace)])
        if self._limit is not None and need.total > self._limit:
            raise ResourceError(
                f"The session needs {need.total:,} bytes ({need}), and its memory_limit is {self._limit:,}. "
                "Raise the limit, or use smaller inputs."
            )
        # Spare room is kept for the next larger shape, unless the limit forbids it.
        arena, scratch = max(need.arena, self._arena.nbytes), max(need.scratch, self._scratch.nbytes)
        if self._limit is not None and need._replace(arena=arena, scratch=scratch).total > self._limit:
            arena, scratch = need.arena, need.scratch
        if (arena, scratch) != (self._arena.nbytes, self._scratch.nbytes):
            new_arena = self._arena if arena == self._arena.nbytes else allocate(arena)
            self._scratch = self._scratch if scratch == self._scratch.nbytes else allocate(scratch)
            self._arena = new_arena
            for each in self._needs:
                self._bind(each)
        self._needs[workspace] = own

    def release(self, workspace: Workspace) -> None:
        """Notes that a workspace needs nothing, until it is next reserved for."""
        self._needs[workspace] = MemoryUsage()

    def _bind(self, workspace: Workspace) -> None:
        workspace.bind(ARENA, self._arena, writable=True)
        workspace.bind_scratch(self._scratch)


def _together(needs: Iterable[MemoryUsage]) -> MemoryUsage:
    """Programs run one at a time, so they share the arena and the scratch."""
    packed, arena, scratch, tensors, training = zip(MemoryUsage(), *needs)
    return MemoryUsage(sum(packed), max(arena), max(scratch), sum(tensors), sum(training))
