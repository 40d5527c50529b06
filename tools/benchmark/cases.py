"""What each row of a table measures, and the check that its runtimes agree."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tools import zoo
from tools.benchmark.accuracy import INT8_MARGIN, TOLERANCES, relative_error
from tools.benchmark.process import BenchmarkError, Job, Worker
from tools.benchmark.runtimes import REFERENCE, UNFUSED, Runtime


@dataclass(frozen=True)
class Case:
    """One model at one thread count: a job under each runtime's title, and the outputs all must give."""

    model: str
    threads: int
    jobs: dict[str, Job]
    expected: list[NDArray[Any]]
    tolerance: float = TOLERANCES["fp32"]

    def start(self, runtime: str) -> Worker:
        """Start the runtime's worker, and check its first outputs."""
        job = self.jobs[runtime]
        worker = Worker(job)
        if fault := mismatch(worker.outputs, self.expected, self.tolerance):
            worker.close()
            raise BenchmarkError(f"{job.name}: {fault}")
        return worker


def mismatch(
    outputs: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], tolerance: float = TOLERANCES["fp32"]
) -> str | None:
    """How the outputs differ from those expected, if they do."""
    shapes, expected_shapes = [array.shape for array in outputs], [array.shape for array in expected]
    if shapes != expected_shapes:
        return f"the outputs have shapes {shapes}, not {expected_shapes}"
    for index, (output, truth) in enumerate(zip(outputs, expected)):
        error = relative_error(output, truth)
        if not error <= tolerance:  # so written that NaN fails
            return f"output {index} is off by {error:.1e} (relative L2); the limit is {tolerance:.1e}"
    return None


def inference_cases(
    model: str, thread_counts: Sequence[int], runtimes: Sequence[Runtime], folder: Path
) -> Iterator[Case]:
    """A case for each thread count, checked against ONNX Runtime. Converted files go in `folder`."""
    onnx, feeds = zoo.path(model), zoo.inputs(model)

    def job(runtime: Runtime, file: Path, threads: int) -> Job:
        name = f"{runtime.title} on {model}, threads={threads}"
        return Job(name, partial(runtime.load, str(file), feeds, threads))

    def outputs(runtime: Runtime, file: Path) -> list[NDArray[Any]]:
        with closing(Worker(job(runtime, file, threads=1))) as worker:
            return worker.outputs

    expected = outputs(REFERENCE, zoo.path(zoo.QUANTIZED.get(model, model)))
    tolerance = max(TOLERANCES[runtime.precision] for runtime in runtimes)
    if model in zoo.QUANTIZED:
        tolerance += INT8_MARGIN * max(map(relative_error, outputs(UNFUSED, onnx), expected))
    files = {runtime: runtime.convert(onnx, folder) for runtime in runtimes}
    for threads in thread_counts:
        jobs = {runtime.title: job(runtime, file, threads) for runtime, file in files.items()}
        yield Case(model, threads, jobs, expected, tolerance)
