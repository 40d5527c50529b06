"""Programs in the C library: loaded, which verifies them, and run in a workspace."""

from array import array
from collections.abc import Iterable
from typing import Any

from lite.errors import LiteError
from lite.graph import Array
from lite.graph.program import Program, Step
from lite.runtime.native import failure, ffi, lib
from lite.runtime.pool import Pool


def encode(steps: Iterable[Step]) -> "array[int]":
    """The words that lite.h describes."""
    words: list[int] = []
    for kernel, operands, params, _, _ in steps:
        words += kernel, len(operands), len(params)
        for place in operands:
            words += place
        words += params
    return array("q", words)


class Workspace:
    """The memory behind a program's regions. It keeps each array alive for as long as C may use it."""

    def __init__(self, region_count: int) -> None:
        self.arrays: list[Array | None] = [None] * region_count
        self._regions = ffi.new("lite_region[]", region_count)
        self._scratch: Array | None = None
        self.handle = ffi.new("lite_workspace *", {"regions": self._regions, "region_count": region_count})
        self.error = ffi.new("lite_error *")

    def bind(self, region: int, memory: Array, writable: bool = False) -> None:
        """`memory` must be contiguous."""
        self._regions[region] = ffi.from_buffer(memory, require_writable=writable), memory.nbytes, writable
        self.arrays[region] = memory

    def bind_scratch(self, memory: Array) -> None:
        self.handle.scratch, self.handle.scratch_size = (
            ffi.from_buffer(memory, require_writable=True),
            memory.nbytes,
        )
        self._scratch = memory


class LoadedProgram:
    def __init__(self, program: Program, pool: Pool) -> None:
        self.program = program
        self._pool = pool
        self._step_count = len(program.steps)
        code, sizes = encode(program.steps), array("q", program.region_sizes)
        result, error = ffi.new("lite_program **"), ffi.new("lite_error *")
        code_words, size_words = ffi.from_buffer("int64_t[]", code), ffi.from_buffer("int64_t[]", sizes)
        if status := lib.lite_program_load(
            code_words, len(code), size_words, len(sizes), pool.isa, pool.threads, result, error
        ):
            raise self._failure(status, error)
        self._handle = ffi.gc(result[0], lib.lite_program_destroy)
        self.scratch_size: int = lib.lite_program_scratch_size(self._handle)

    def run(self, workspace: Workspace, first: int = 0, end: int | None = None) -> None:
        """Runs steps `first` to `end` - 1 in one call, without the GIL."""
        end = self._step_count if end is None else end
        if status := lib.lite_program_run(
            self._handle, self._pool.handle, workspace.handle, first, end, workspace.error
        ):
            raise self._failure(status, workspace.error)

    def _failure(self, status: int, error: Any) -> LiteError:
        has_step = 0 <= error.step < self._step_count
        return failure(
            status, error, f"Node {self.program.steps[error.step].sources[0]!r}: " if has_step else ""
        )
