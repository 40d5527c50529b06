"""What a `memory_budget` saves, and what it costs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import lite
from tools import zoo
from tools.benchmark import measure
from tools.benchmark.cases import Case
from tools.benchmark.process import Job, first_outputs
from tools.benchmark.runtimes import LITE
from tools.benchmark.tables import Table, ratios
from tools.benchmark.trainers import Task, lite_session, load_lite
from tools.benchmark.training import tasks

MODEL = "mobilenet_v2"
BUDGETS = {"frozen": 48 << 20, "train": 132 << 20}  # by `batch_norm`
NO_BUDGET = "no budget"


def tables(thread_counts: Sequence[int], rounds: int, starts: int, folder: Path) -> list[Table]:
    file = str(LITE.convert(zoo.path(MODEL), folder))
    cases, choices = [], []
    for title, plain in tasks(MODEL).items():
        task = plain._replace(memory_budget=BUDGETS[plain.batch_norm])
        title = f"{title}, {BUDGETS[plain.batch_norm] >> 20} MiB"
        for threads in thread_counts:
            jobs = {
                name: Job(f"{name} on {title}, threads={threads}", partial(load_lite, file, each, threads))
                for name, each in ((LITE.title, task), (NO_BUDGET, plain))
            }
            cases.append(Case(title, threads, jobs, first_outputs(jobs[NO_BUDGET])))
            choices.append(_choices(file, task, threads))
    times, memory = measure.training(cases, rounds, starts)
    lines = [
        f"- {row.model}, threads={row.threads}: {ratios(row)[NO_BUDGET]:.2f} times the time, {choice}."
        for row, choice in zip(times.rows, choices)
    ]
    method = "The training table's step at batch 8, with a `memory_budget` and without."
    return [
        Table("Training step under a budget", method, "seconds", times.rows, "\n".join(lines)),
        Table("Peak memory under a budget", memory.method, "bytes", memory.rows),
    ]


def _choices(file: str, task: Task, threads: int) -> str:
    def plan(task: Task) -> lite.MemoryPlan:
        with lite_session(file, task, threads) as session:
            session.resize({name: array.shape for name, array in task.feeds.items()})
            return session.get_memory_plan()

    tight, ample = plan(task), plan(task._replace(memory_budget=1 << 40))
    return (
        f"{tight.arena / ample.arena:.2f} times the arena ({tight.arena >> 20} of {ample.arena >> 20} MiB), "
        f"{tight.micro_batch or 'all'} samples at a time, {len(tight.recomputed)} nodes recomputed, "
        f"{len(tight.masked)} masked"
    )
