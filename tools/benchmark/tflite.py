"""Lite beside LiteRT, on TensorFlow Lite models."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from tools.benchmark import measure
from tools.benchmark.accuracy import TOLERANCES
from tools.benchmark.cases import Case
from tools.benchmark.process import Job, Worker
from tools.benchmark.runtimes import LITE, LITERT
from tools.benchmark.tables import Row, Table, ratios
from tools.zoo import tflite as zoo

TARGET = 1.15
# Two right runtimes round the activations of a quantized model differently.
_QUANTIZED_TOLERANCE = 0.03


def _cases(model: str, thread_counts: Sequence[int], folder: Path) -> Iterator[Case]:
    feeds = zoo.inputs(model)
    files = {runtime: str(runtime.convert(zoo.path(model), folder)) for runtime in (LITE, LITERT)}
    tolerance = _QUANTIZED_TOLERANCE if model in zoo.QUANTIZED else TOLERANCES["fp32"]
    for threads in thread_counts:
        where = f"on {model}, threads={threads}"
        jobs = {
            runtime.title: Job(f"{runtime.title} {where}", partial(runtime.load, file, feeds, threads))
            for runtime, file in files.items()
        }
        with closing(Worker(jobs[LITERT.title])) as reference:
            expected = reference.outputs
        yield Case(model, threads, jobs, expected, tolerance)


def summary(rows: Sequence[Row]) -> str:
    means = []
    for threads in dict.fromkeys(row.threads for row in rows):
        mean = geometric_mean(ratios(row)[LITERT.title] for row in rows if row.threads == threads)
        means.append(f"{mean:.2f} on {threads} thread{'s' * (threads > 1)}")
    ratio = f"{LITE.title} / {LITERT.title}"
    return f"Geometric mean of {ratio}: {', '.join(means)}. The target is at most {TARGET}."


def table(models: Sequence[str], thread_counts: Sequence[int], rounds: int, folder: Path) -> Table:
    cases = [case for model in models for case in _cases(model, thread_counts, folder)]
    (latency,) = measure.latency(cases, rounds)
    return replace(latency, title="Latency of TensorFlow Lite models", summary=summary(latency.rows))
