"""Kernels stay inside the extents that they give the verifier, and read nothing that was never written."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from lite import cpu_info
from lite.compiler import CompiledGraph
from lite.graph.program import FIRST_TENSOR_REGION, LITERALS
from lite.runtime import LoadedProgram, Pool
from tests.kernels.cases import CASES
from tests.kernels.child import ROOT, call_in_child
from tests.kernels.fences import POISON, fenced_workspace
from tests.kernels.programs import as_bytes, isolate


def run_step_between_fences(step, regions, pool):
    alone = isolate(step, pool)
    loaded = LoadedProgram(alone, pool)
    homes = [regions[region][at : at + size] for (region, at), size in zip(step.operands, alone.region_sizes)]
    before = [home.copy() for home in homes]
    for at_end in (False, True):
        workspace = fenced_workspace(before, loaded.scratch_size, at_end)
        loaded.run(workspace)
    for home, old, new in zip(homes, before, workspace.arrays):
        if not np.array_equal(old, new):  # an input may share its home with the output
            home[:] = new


def run_between_fences(model, feeds, pool):
    compiled = CompiledGraph(model.graph)
    main = compiled.specialize({}).program
    sizes = map(max, compiled.prepare.region_sizes, main.region_sizes)
    regions = [np.full(size, POISON, np.uint8) for size in sizes]
    output_region = FIRST_TENSOR_REGION + len(feeds)
    regions[FIRST_TENSOR_REGION:output_region] = map(as_bytes, feeds.values())
    regions[output_region + 1 :] = (as_bytes(weight.data) for weight in compiled.weights)
    for program in (compiled.prepare, main):
        regions[LITERALS] = np.frombuffer(program.literals, np.uint8)
        for step in program.steps:
            run_step_between_fences(step, regions, pool)
    return regions[output_region]


def run_cases_between_fences(threads):
    pool = Pool(threads, cpu_info().isa)
    for case in CASES:
        print(case)
        model, feeds = case.build()
        expected = case.expect(model, feeds)
        found = run_between_fences(model, feeds, pool)
        case.check(np.frombuffer(found, expected.dtype).reshape(expected.shape), expected)


# One thread's scratch ends at the fence; three cut the work into more tiles.
@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_no_kernel_strays(isa, threads):
    assert call_in_child(run_cases_between_fences, threads) == [case.name for case in CASES]


@pytest.mark.parametrize(("at_end", "offset"), [(True, 5), (False, -1)])
def test_the_fences_stop_a_stray_byte(at_end, offset):
    code = (
        "import ctypes, resource; from tests.kernels.fences import fenced;"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        f"ctypes.string_at(fenced(0, 5, {at_end}).ctypes.data + {offset}, 1)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -signal.SIGSEGV
