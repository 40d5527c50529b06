"""Steps taken out of their programs, so that each operand can be watched by itself."""

import re

from lite.errors import ResourceError
from lite.graph.program import NOWHERE, Program
from lite.runtime import LoadedProgram, Workspace, allocate

_AMPLE = 1 << 40


def isolate(step, pool):
    """The program of `step` alone, where operand i is all of region i, and no larger than the step claims."""
    operands = [NOWHERE if place == NOWHERE else (i, 0) for i, place in enumerate(step.operands)]
    steps = [step._replace(operands=operands)]
    loaded = LoadedProgram(Program(steps, [_AMPLE] * len(operands)), pool)

    # A run names the first region that is too small, and the size that it needs.
    sizes, workspace = [0] * len(operands), Workspace(len(operands))
    for _ in range(len(operands) - operands.count(NOWHERE)):
        try:
            loaded.run(workspace, end=0)
        except ResourceError as error:
            region, size = map(int, re.match(r"Region (\d+) needs (\d+) bytes", str(error)).groups())
            sizes[region] = size
            workspace.bind(region, allocate(size), writable=True)
    return Program(steps, sizes)
