"""The memory that each program needs, and what those needs come to together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lite.graph.records import Record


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


class Ledger:
    """Running sums over claims, so that changing one costs the same however many there are."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self.count = 0
        self._sums: dict[object, _Sums] = {None: _Sums()}  # by owner, and under None for all
        for claim in claims:
            self.replace(None, claim)

    def replace(self, old: Claim | None, new: Claim) -> None:
        if new.owner not in self._sums:
            self._sums[new.owner] = _Sums()
        for claim, sign in (old, -1), (new, 1):
            if claim is not None:
                self.count += sign
                self._sums[None].change(claim, sign)
                self._sums[claim.owner].change(claim, sign)

    def usage(self, owner: object, arena: int, scratch: int) -> MemoryUsage:
        """That of one owner, or with None of all, beside an arena and a scratch of these sizes."""
        sums = self._sums.get(owner) or _Sums()
        return MemoryUsage(sums.packed_weights, arena, scratch, sums.tensors, sums.training)


class _Sums:
    def __init__(self) -> None:
        self.packed_weights = self.tensors = self.training = 0
        self._sharers: dict[tuple[int, int], int] = {}  # by the identity and the size of packed weights

    def change(self, claim: Claim, sign: int) -> None:
        size = claim.need.packed_weights
        sharers = self._sharers.pop((claim.packed, size), 0)
        if sharers + sign:
            self._sharers[claim.packed, size] = sharers + sign
        if not sharers or not sharers + sign:  # the first has come, or the last has gone
            self.packed_weights += sign * size
        self.tensors += sign * claim.need.tensors
        self.training += sign * claim.need.training


def shared_sizes(claims: Iterable[Claim]) -> tuple[int, int]:
    """The arena and the scratch that serve them all, since programs run one at a time."""
    needs = [MemoryUsage(), *(claim.need for claim in claims)]
    return max(need.arena for need in needs), max(need.scratch for need in needs)
