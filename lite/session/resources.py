"""The threads and the memory that a session's programs run on."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from lite.graph import Value
from lite.runtime import Pool, Workspace, cpu_info
from lite.session.claims import Claim, MemoryUsage
from lite.session.context import Context, cores_to_bind, thread_count
from lite.session.guard import Guard
from lite.session.memory import WorkingMemory
from lite.session.packing import Store


class Device:
    """A pool and an arena. They serve one run at a time, so the sessions on one device take turns."""

    def __init__(self, context: Context, workspace: Any = None) -> None:
        cpu = cpu_info()
        self.memory = WorkingMemory(context.memory_limit, workspace)
        self.guard = Guard()
        self.is_closed = False
        self.cache = context.cache
        self._cores = cores_to_bind(context, cpu)
        self.pool = Pool(thread_count(context, cpu), cpu.isa)
        if not self._cores:
            warnings.warn(
                f"No core of bind={context.bind} is among the allowed {cpu.cores}; not binding.", stacklevel=4
            )
        self.precision = "fp32"
        if context.precision != "fp32":
            from lite.runtime.precisions import has_precision

            if not has_precision(cpu.isa, context.precision):
                warnings.warn(
                    f"There are no {context.precision} kernels for this CPU; using fp32.", stacklevel=4
                )
            elif context.optimize:
                self.precision = context.precision
        if context.bind is not None:
            self.bind_threads(True)

    def bind_threads(self, bind: bool) -> None:
        self.pool.bind(self._cores if bind else ())

    def close(self) -> None:
        self.is_closed = True
        self.pool.close()


class Resources:
    """One session's part of a device."""

    def __init__(self, device: Device, store: Store | None = None) -> None:
        self.device = device
        self.pool, self.precision = device.pool, device.precision
        self.store = store or Store()
        self._owner = _Owner()  # not `self`, which would make a cycle

    def new_workspace(self, region_count: int) -> Workspace:
        workspace = Workspace(region_count)
        self.device.memory.add(workspace, self._owner)
        return workspace

    def reserve(self, workspace: Workspace, need: MemoryUsage, packed: object = None) -> None:
        """Raises `ResourceError` unless there is room for what the workspace needs now."""
        self.device.memory.reserve(workspace, Claim(self._owner, need, id(packed)))

    def check_inputs(self, inputs: Iterable[Value]) -> None:
        """For those that get their memory before any program has reserved it."""
        self.device.memory.check(MemoryUsage(tensors=sum(value.nbytes for value in inputs)))

    def release(self, workspace: Workspace) -> None:
        """Notes that a workspace needs nothing, until it is next reserved for."""
        self.reserve(workspace, MemoryUsage())

    def usage(self, peak: bool = False) -> MemoryUsage:
        memory = self.device.memory
        return memory.peak(self._owner) if peak else memory.usage(self._owner)

    def close(self) -> None:
        self.device.memory.drop(self._owner)


class _Owner:
    """Tells a session's claims from the others'."""
