"""What further sessions of one model cost."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from tools import zoo
from tools.benchmark.process import Job, Worker
from tools.benchmark.runtimes import Call, Runtime
from tools.benchmark.tables import Row, Table
from tools.zoo.samples import Feeds

SESSIONS = 4


def _load(runtime: Runtime, file: str, feeds: Feeds, count: int) -> Call:
    calls = [runtime.load(file, feeds, threads=1) for _ in range(count)]
    return lambda: [call() for call in calls][-1]


def table(models: Sequence[str], runtimes: Sequence[Runtime], folder: Path) -> Table:
    def peak(runtime: Runtime, model: str, file: Path, count: int) -> float:
        load = partial(_load, runtime, str(file), zoo.inputs(model), count)
        with closing(Worker(Job(f"{runtime.title} on {model}, {count} sessions", load))) as worker:
            return worker.peak_rss

    rows, growths = [], []
    for model in models:
        files = {runtime: runtime.convert(zoo.path(model), folder) for runtime in runtimes}
        one, many = (
            {runtime.title: [peak(runtime, model, file, count)] for runtime, file in files.items()}
            for count in (1, SESSIONS)
        )
        rows += [Row(f"{model}, 1 session", 1, one), Row(f"{model}, {SESSIONS} sessions", 1, many)]
        growths += [f"{model} in {title} {many[title][0] / one[title][0]:.2f}" for title in one]
    method = "Peak RSS of a process that opens one file several times, and runs each session once."
    return Table("Several sessions", method, "bytes", rows, f"{SESSIONS} over 1: {', '.join(growths)}.")
