"""Measures each step of a model, and finds what the arena holds meanwhile."""

import statistics
import time
from collections import defaultdict
from typing import Any, NamedTuple

from lite.format import Model
from lite.runtime import cpu_info
from lite.session import Context, LiteSession
from lite.session.context import thread_count
from lite.session.engine import Engine, Shaped
from lite.session.feeds import by_name
from lite.session.watching import Watcher

_MOST_RUNS, _SECONDS = 20, 1.0
# Inputs that were made up may never end a loop.
_TIMEOUT_SECONDS = 120


class Timeline(NamedTuple):
    """A model's pieces follow one another. A step in a loop is there once, with the time of all turns."""

    steps: list[dict[str, Any]]
    blocks: list[dict[str, Any]]
    arena: int
    packed: int
    runs: int
    threads: int
    isa: str
    shapes: list[tuple[str, tuple[int, ...]]]


class _Stopwatch(Watcher):
    _sees_steps = True

    def __init__(self, session: LiteSession) -> None:
        super().__init__(session)
        self.programs: dict[Engine, Shaped] = {}  # of a piece that meets several shapes, the first
        self.runs: list[dict[tuple[Engine, int], float]] = []
        self._start()

    def _on_run(self) -> bool:
        self.runs.append(defaultdict(float))
        return True

    def _on_step(self, engine: Engine, shaped: Shaped, index: int, start: float, seconds: float) -> None:
        last = len(self.programs.setdefault(engine, shaped).loaded.program.steps) - 1
        self.runs[-1][engine, min(index, last)] += seconds


def measure(model: Model, inputs: Any, context: Context | None) -> Timeline:
    with LiteSession(model.with_graph(model.graph), context) as session:
        if not model.has_bundles:  # a fixed size may be changed too
            given = by_name(inputs, [info.name for info in model.inputs])
            session.resize({name: array.shape for name, array in given.items() if hasattr(array, "shape")})
        session.run(inputs, timeout=_TIMEOUT_SECONDS)
        end = time.perf_counter() + _SECONDS
        with _Stopwatch(session) as watch:
            while not watch.runs or (len(watch.runs) < _MOST_RUNS and time.perf_counter() < end):
                session.run(inputs)
        steps: list[dict[str, Any]] = []
        blocks = []
        for engine, shaped in watch.programs.items():
            first = len(steps)
            blocks += [
                {
                    "node": node,
                    "offset": offsets.start,
                    "size": len(offsets),
                    "first": first + life.start,
                    "end": first + life.stop,
                }
                for node, offsets, life in engine.compiled.schedule.lifetimes(shaped.symbols)
                if offsets and life
            ]
            steps += [
                {
                    "sources": step.sources,
                    "kernel": step.kernel.name.lower(),
                    "flops": step.flops,
                    "ms": round(1e3 * statistics.median(run[engine, index] for run in watch.runs), 5),
                }
                for index, step in enumerate(shaped.loaded.program.steps)
            ]
        cpu = cpu_info()
        return Timeline(
            steps,
            blocks,
            max((shaped.specialization.layout.arena_size for shaped in watch.programs.values()), default=0),
            session.memory_usage().packed_weights,
            len(watch.runs),
            thread_count(session.context, cpu),
            cpu.isa,
            [(tensor.name, tensor.data.shape) for tensor in session.get_inputs()],
        )
