"""The working memory that programs which take turns share, and the account of all that they hold."""

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lite.errors import InputError, ResourceError
from lite.graph import Array
from lite.graph.program import ALIGNMENT, ARENA, aligned
from lite.graph.records import Record
from lite.runtime import Workspace, allocate, allocate_lasting

_NOTHING = allocate(0)


class MemoryUsage(NamedTuple):
    """Bytes, besides the model's own weights, which a .lite file leaves mapped."""

    packed_weights: int = 0
    arena: int = 0
    scratch: int = 0
    tensors: int = 0  # inputs and outputs
    training: int = 0  # the weights that train, their gradients and the optimizer's moments

    @property
    def total(self) -> int:
        return sum(self)


class Claim(Record):
    """What one workspace needs now."""

    owner: object
    need: MemoryUsage = MemoryUsage()
    packed: int = 0  # the identity of its packed weights, which count once however many claim them


class WorkingMemory:
    def __init__(self, limit: int | None, buffer: Any = None) -> None:
        """With a `buffer`, the arena and the scratch lie in that."""
        self._limit = limit
        self._buffer = None if buffer is None else lent_bytes("workspace", buffer)
        self._arena = self._scratch = _NOTHING
        self._claims: weakref.WeakKeyDictionary[Workspace, Claim] = weakref.WeakKeyDictionary()
        self._peaks: weakref.WeakKeyDictionary[object, MemoryUsage] = weakref.WeakKeyDictionary()
        self._peak = MemoryUsage()

    def add(self, workspace: Workspace, owner: object) -> None:
        self._claims[workspace] = Claim(owner)
        _bind(workspace, self._arena, self._scratch)

    def drop(self, owner: object) -> None:
        """Forgets the owner's workspaces, and frees what only they needed."""
        for workspace in [each for each, claim in self._claims.items() if claim.owner is owner]:
            del self._claims[workspace]
        self.trim()

    def usage(self, owner: object = None) -> MemoryUsage:
        """That of one owner, or of all. The arena and the scratch are the same for each."""
        claims = [claim for claim in list(self._claims.values()) if owner is None or claim.owner is owner]
        return _together(claims)._replace(arena=self._arena.nbytes, scratch=self._scratch.nbytes)

    def peak(self, owner: object = None) -> MemoryUsage:
        return self._peak if owner is None else self._peaks.get(owner, MemoryUsage())

    def check(self, need: MemoryUsage) -> None:
        if self._limit is not None and need.total > self._limit:
            raise ResourceError(
                f"This needs {need.total:,} bytes ({need}), and the memory_limit is {self._limit:,}. "
                "Raise the limit, or use smaller inputs."
            )

    def reserve(self, workspace: Workspace, claim: Claim) -> None:
        """Notes what one workspace needs now, and makes room, if all together are within the limit."""
        need = _together([claim, *(other for each, other in self._claims.items() if each is not workspace)])
        self.check(need)
        # Spare room is kept for the next larger shape, unless the limit or the buffer forbids it.
        roomy = need._replace(
            arena=max(need.arena, self._arena.nbytes), scratch=max(need.scratch, self._scratch.nbytes)
        )
        self._resize(roomy if self._fits(roomy) else need)
        self._claims[workspace] = claim
        self._peak = max(self._peak, self.usage(), key=sum)
        self._peaks[claim.owner] = max(self.peak(claim.owner), self.usage(claim.owner), key=sum)

    def trim(self) -> None:
        self._resize(_together(self._claims.values()))

    def _fits(self, usage: MemoryUsage) -> bool:
        return (self._limit is None or usage.total <= self._limit) and (
            self._buffer is None or working_size(usage) <= self._buffer.nbytes
        )

    def _resize(self, usage: MemoryUsage) -> None:
        arena, scratch = self._arena, self._scratch
        if (usage.arena, usage.scratch) == (arena.nbytes, scratch.nbytes):
            return
        if self._buffer is None:
            arena = arena if usage.arena == arena.nbytes else allocate_lasting(usage.arena)
            scratch = scratch if usage.scratch == scratch.nbytes else allocate(usage.scratch)
        elif working_size(usage) <= self._buffer.nbytes:
            arena, scratch = (
                self._buffer[: usage.arena],
                self._buffer[aligned(usage.arena) :][: usage.scratch],
            )
        else:
            raise too_small("workspace", working_size(usage))
        self._arena = self._scratch = _NOTHING  # if a fork or Ctrl-C cuts this short, the next call binds all
        for each in self._claims:
            _bind(each, arena, scratch)
        self._arena, self._scratch = arena, scratch


def _bind(workspace: Workspace, arena: Array, scratch: Array) -> None:
    workspace.bind(ARENA, arena, writable=True)
    workspace.bind_scratch(scratch)


def working_size(usage: MemoryUsage) -> int:
    return aligned(usage.arena) + usage.scratch


def _together(claims: Iterable[Claim]) -> MemoryUsage:
    """Programs run one at a time, so they share the arena and the scratch."""
    claims = list(claims)
    packed = {claim.packed: claim.need.packed_weights for claim in claims}
    _, arena, scratch, tensors, training = zip(MemoryUsage(), *(claim.need for claim in claims))
    return MemoryUsage(sum(packed.values()), max(arena), max(scratch), sum(tensors), sum(training))


def lent_bytes(name: str, buffer: Any) -> Array:
    """A caller's buffer, from its first cache line on."""
    try:
        memory = np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError):
        memory = None
    if memory is None or not memory.flags.writeable:
        raise InputError(f"`{name}` must be writable, contiguous memory, such as a bytearray or an array.")
    return memory[-memory.ctypes.data % ALIGNMENT :]


def too_small(name: str, size: int) -> ResourceError:
    return ResourceError(
        f"The `{name}` buffer is too small: this needs {size + ALIGNMENT:,} bytes. "
        "`lite.memory_needs` gives a model's sizes."
    )
