"""Gives each intermediate tensor a place in one block of memory, for as long as it lives."""

from __future__ import annotations

import bisect

from lite.graph.program import aligned


class Arena:
    """Best fit among the gaps, in program order. That is quick enough to do for every new input shape."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order, none touching another

    def take(self, size: int) -> tuple[int, int]:
        """The (start, end) of a new block."""
        size = aligned(size)
        gaps = self._gaps
        best, best_size = -1, self.size + 1
        for index, (start, end) in enumerate(gaps):
            if size <= end - start < best_size:
                best, best_size = index, end - start
        if best >= 0:
            start, end = gaps.pop(best)
            if best_size > size:
                gaps.insert(best, (start + size, end))
        else:
            start = gaps.pop()[0] if gaps and gaps[-1][1] == self.size else self.size
            self.size = start + size
        return start, start + size

    def give_back(self, block: tuple[int, int]) -> None:
        start, end = block
        if start == end:
            return
        gaps = self._gaps
        index = bisect.bisect(gaps, block)
        if index < len(gaps) and gaps[index][0] == end:
            end = gaps.pop(index)[1]
        if index and gaps[index - 1][1] == start:
            gaps[index - 1] = gaps[index - 1][0], end
        else:
            gaps.insert(index, (start, end))
