"""The measurements. Each turns cases into tables, with the runtimes taking turns."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from tools.benchmark.cases import Case
from tools.benchmark.tables import Row, Table

TURN_SECONDS = 0.12


def latency(cases: Sequence[Case], rounds: int) -> list[Table]:
    table = Table("Latency", f"One call from Python, over {rounds} interleaved rounds.", "seconds")
    for case in _with_progress("latency", cases):
        row = _add_row(table, case)
        with ExitStack() as stack:
            workers = {runtime: stack.enter_context(closing(case.start(runtime))) for runtime in case.jobs}
            for runtime in turns(list(case.jobs), rounds):
                row.samples[runtime] += workers[runtime].sample(TURN_SECONDS)
    return [table]


def startup(cases: Sequence[Case], starts: int) -> list[Table]:
    times = Table(
        "Time to first result",
        f"From process start, over {starts} fresh processes that import only numpy and the runtime. "
        "Lite opens a `.lite` file converted beforehand; the peers open the ONNX file.",
        "seconds",
    )
    memory = Table("Peak memory", "The same processes' peak RSS at their first result.", "bytes")
    for case in _with_progress("startup", cases):
        time_row, memory_row = _add_row(times, case), _add_row(memory, case)
        for runtime in case.jobs:
            case.start(runtime).close()  # writes bytecode and fills the page cache
        for runtime in turns(list(case.jobs), starts):
            with closing(case.start(runtime)) as worker:
                time_row.samples[runtime].append(worker.seconds_to_first_result)
                memory_row.samples[runtime].append(worker.peak_rss)
    return [times, memory]


def turns(runtimes: list[str], rounds: int) -> Iterator[str]:
    """Every runtime once a round, with a different one going first each time."""
    for number in range(rounds):
        first = number % len(runtimes)
        yield from runtimes[first:] + runtimes[:first]


def _add_row(table: Table, case: Case) -> Row:
    table.rows.append(Row(case.model, case.threads, {runtime: [] for runtime in case.jobs}))
    return table.rows[-1]


def _with_progress(measurement: str, cases: Sequence[Case]) -> Iterator[Case]:
    for number, case in enumerate(cases, start=1):
        print(f"{measurement} {number}/{len(cases)}: {case.model}, threads={case.threads}", file=sys.stderr)
        yield case
