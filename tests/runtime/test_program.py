"""What is checked when a loaded program runs: its workspace, its indices and the cancel flag."""

import numpy as np
import pytest

from lite import Cancelled, InputError, ModelError, ResourceError
from lite.graph.program import NOWHERE, Kernel, Program, Step
from lite.runtime import LoadedProgram, Pool, Workspace, allocate
from lite.runtime.native import ffi, lib

NEGATE = 14
# Each step negates one region of four floats into the next.
CHAIN = Program(
    [Step(Kernel.UNARY, [(i, 0), (i + 1, 0)], (4, NEGATE), (f"n{i}",)) for i in range(2)], [16] * 3
)


def load(program, threads=1):
    return LoadedProgram(program, Pool(threads, "scalar"))


def workspace_of(*arrays):
    """The first is read-only."""
    workspace = Workspace(len(arrays))
    for region, array in enumerate(arrays):
        workspace.bind(region, array, writable=region > 0)
    return workspace


@pytest.fixture
def workspace():
    return workspace_of(np.ones(4, np.float32), np.zeros(4, np.float32), np.zeros(4, np.float32))


def firsts(workspace):
    return [array[0] for array in workspace.arrays]


@pytest.mark.parametrize(
    ("first", "end", "expected"),
    [(0, None, [1, -1, 1]), (0, 1, [1, -1, 0]), (1, 2, [1, 0, 0]), (2, 2, [1, 0, 0])],
)
def test_runs_a_range_of_steps(workspace, first, end, expected):
    load(CHAIN).run(workspace, first, end)
    assert firsts(workspace) == expected


@pytest.mark.parametrize(("first", "end"), [(0, 3), (2, 1)])
def test_a_range_outside_the_program(workspace, first, end):
    with pytest.raises(InputError, match="only 2 steps"):
        load(CHAIN).run(workspace, first, end)


@pytest.mark.parametrize(
    ("memory", "writable", "error", "message"),
    [
        (allocate(15), True, ResourceError, "Region 2 needs 16 bytes, but has 15"),
        (allocate(18)[2:], True, InputError, "Region 2 must be aligned to 4 bytes"),
        (allocate(16), False, ModelError, "writes to region 2, which is read-only"),
    ],
    ids=["small", "misaligned", "read-only"],
)
def test_an_unfit_region_stops_the_run_before_its_first_step(workspace, memory, writable, error, message):
    workspace.bind(2, memory, writable)
    with pytest.raises(error, match=message):
        load(CHAIN).run(workspace)
    assert firsts(workspace) == [1, 0, 0]


def test_a_region_that_was_never_bound():
    with pytest.raises(ResourceError, match="Region 0 needs 16 bytes, but has 0"):
        load(CHAIN).run(Workspace(3))


def test_too_few_regions():
    with pytest.raises(InputError, match="has 3 regions, but 2 were given"):
        load(CHAIN).run(Workspace(2))


def test_scratch_must_be_large_enough_and_aligned():
    step = Step(Kernel.LINEAR, [(0, 0), (0, 0), NOWHERE, NOWHERE, (1, 0)], (1, 1, 1), ("linear",))
    loaded = load(Program([step], [64, 4]), threads=2)
    workspace = workspace_of(np.full(16, 3, np.float32), np.zeros(1, np.float32))
    size = loaded.scratch_size
    for scratch in (allocate(size - 1), allocate(size + 32)[32:]):
        workspace.bind_scratch(scratch)
        with pytest.raises(ResourceError, match=f"Scratch needs {size} bytes, aligned to 64"):
            loaded.run(workspace)
    workspace.bind_scratch(allocate(size))
    loaded.run(workspace)
    assert firsts(workspace) == [3, 9]


def test_a_pool_with_more_threads_than_the_program_has_scratch_for(workspace):
    pool = Pool(2, "scalar")
    pool.threads = 1
    with pytest.raises(InputError, match="loaded for 1 threads, but the pool has 2"):
        LoadedProgram(CHAIN, pool).run(workspace)


def test_a_cancelled_workspace_runs_nothing_until_it_is_cleared(workspace):
    loaded = load(CHAIN)
    lib.lite_cancel(workspace.handle)
    with pytest.raises(Cancelled, match="Node 'n0'"):
        loaded.run(workspace)
    assert firsts(workspace) == [1, 0, 0]
    workspace.handle.cancel = 0
    loaded.run(workspace)
    assert firsts(workspace) == [1, -1, 1]


def test_the_cancel_flag_is_read_between_steps(workspace):
    """The first step's output is the flag itself, which raises it mid-run without a race."""
    flag = np.frombuffer(ffi.buffer(ffi.addressof(workspace.handle, "cancel")), np.float32)
    workspace.bind(1, flag, writable=True)
    steps = [Step(Kernel.UNARY, [(0, 0), (target, 0)], (1, NEGATE), (f"n{target}",)) for target in (1, 2)]
    with pytest.raises(Cancelled, match="Node 'n2'"):
        load(CHAIN._replace(steps=steps)).run(workspace)
    assert firsts(workspace) == [1, -1, 0]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "index"), [("int32", 4), ("int32", -5), ("int64", 1 << 32), ("int64", -(1 << 63))]
)
def test_an_index_out_of_range_stops_the_run_and_leaves_it_usable(threads, dtype, index):
    table, indices = np.arange(1, 5, dtype=np.float32), np.zeros(50000, dtype)
    arrays = table, indices, np.zeros(indices.size, np.float32), np.zeros(1, np.float32)
    steps = [
        Step(Kernel.GATHER, [(0, 0), (1, 0), (2, 0)], (1, 4, 4, indices.size, indices.itemsize), ("lookup",)),
        Step(Kernel.UNARY, [(2, 0), (3, 0)], (1, NEGATE), ("after",)),
    ]
    loaded, workspace = (
        load(Program(steps, [array.nbytes for array in arrays]), threads),
        workspace_of(*arrays),
    )
    indices[-2] = index
    with pytest.raises(
        InputError, match=f"Node 'lookup': index {index} is out of range for an axis of size 4"
    ):
        loaded.run(workspace)
    assert arrays[3] == 0
    indices[-2] = -1
    loaded.run(workspace)
    assert (arrays[2][-2], arrays[3]) == (4, -1)
