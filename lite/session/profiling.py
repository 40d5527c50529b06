"""`LiteSession.profile`."""

import time
from collections import Counter
from typing import NamedTuple

from lite.session.engine import Engine, Shaped
from lite.session.runner import Tensors


class NodeProfile(NamedTuple):
    name: str
    kernel: str
    fused: tuple[str, ...]  # the other nodes whose work it does
    seconds: float
    flops: int


def profile_steps(runner: Tensors, runs: int) -> list[NodeProfile]:
    """The median time of each node, its steps being run one call at a time. A loop's turns are added up."""
    seconds: dict[tuple[tuple[str, ...], str], list[float]] = {}
    flops: Counter[object] = Counter()

    def time_steps(engine: Engine, shaped: Shaped) -> None:
        steps, index = shaped.loaded.program.steps, 0
        while index < len(steps):
            step, start = steps[index], time.perf_counter()
            index = shaped.loaded.step(engine.workspace, index)
            taken, key = time.perf_counter() - start, (step.sources, step.kernel.name.lower())
            seconds.setdefault(key, [0] * runs)[run] += taken
            flops[key] += step.flops

    for run in range(runs):  # noqa: B007
        runner.execute(time_steps)
    return [
        NodeProfile(
            name, kernel, tuple(fused), sorted(samples)[runs // 2], flops[(name, *fused), kernel] // runs
        )
        for ((name, *fused), kernel), samples in seconds.items()
    ]
