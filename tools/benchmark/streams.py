"""Work in which nearly every call has a new shape, so that compiling counts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools import zoo
from tools.benchmark.cases import Case
from tools.benchmark.process import Job, first_outputs
from tools.benchmark.runtimes import REFERENCE, Call, Run, Runtime
from tools.zoo import decoding, samples


def _in_order(run: Run, feeds: samples.Feeds) -> list[NDArray[Any]]:
    outputs: Any = run(feeds)
    return list(outputs.values() if isinstance(outputs, Mapping) else outputs)


def _sentences(run: Run) -> list[NDArray[Any]]:
    lengths = np.random.default_rng(0).integers(4, 128, 1000, endpoint=True)
    return [np.stack([_in_order(run, samples.tokens(int(length)))[0][0, 0].copy() for length in lengths])]


def _generation(run: Run) -> list[NDArray[Any]]:
    return [np.array(decoding.generate(partial(_in_order, run), decoding.PROMPT, 100))]


STREAMS = {"minilm": _sentences, "distilgpt2": _generation}


def _load(runtime: Runtime, model: str, file: str, threads: int) -> Call:
    return partial(STREAMS[model], runtime.open(file, threads))


def stream_cases(
    model: str, thread_counts: Sequence[int], runtimes: Sequence[Runtime], folder: Path
) -> Iterator[Case]:
    def job(runtime: Runtime, file: Path, threads: int) -> Job:
        name = f"{runtime.title} on {model}, threads={threads}"
        return Job(name, partial(_load, runtime, model, str(file), threads))

    expected = first_outputs(job(REFERENCE, zoo.path(model), max(thread_counts)))
    files = {runtime: runtime.convert(zoo.path(model), folder) for runtime in runtimes}
    for threads in thread_counts:
        yield Case(
            model, threads, {each.title: job(each, file, threads) for each, file in files.items()}, expected
        )
