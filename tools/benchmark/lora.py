"""The LoRA tables: adapters on distilgpt2, over 8-bit and float weights, beside PyTorch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tools import zoo
from tools.benchmark import measure
from tools.benchmark.cases import Case
from tools.benchmark.lora_trainers import MODEL, RANK, TOKENS, Task, lite_step, load, pytorch_step
from tools.benchmark.process import Job, first_outputs
from tools.benchmark.runtimes import LITE
from tools.benchmark.tables import Table
from tools.benchmark.training import pytorch_jobs
from tools.zoo import decoding

__all__ = ["MODEL", "tables", "task"]

_LAYERS, _WIDTH, _VOCABULARY = 6, 768, 50_257
_TOLERANCE, _8_BIT_TOLERANCE = 1e-4, 1e-2  # of the losses


def task(tokens: int = TOKENS) -> Task:
    random = np.random.default_rng(0)
    row = random.integers(_VOCABULARY, size=tokens + 1)
    values = (random.uniform(-1, 1, (_LAYERS, RANK, _WIDTH)) / _WIDTH**0.5).astype(np.float32)
    first_values = {f"network.transformer.h.{layer}.attn.c_attn": a for layer, a in enumerate(values)}
    return Task(decoding.feeds(row[:-1].tolist(), decoding.sample_cache(0)), row[None, 1:], first_values)


def tables(thread_counts: Sequence[int], rounds: int, starts: int, folder: Path) -> list[Table]:
    import lite

    floats, integers, work = LITE.convert(zoo.path(MODEL), folder), folder / f"{MODEL}-int8.lite", task()
    lite.quantize(floats, "weight").save(integers)
    cases = []
    for threads in thread_counts:
        peers = pytorch_jobs(f"on LoRA, threads={threads}", partial(load, pytorch_step, work, threads))
        expected = first_outputs(peers["PyTorch"])
        for base, file, tolerance in ("8-bit", integers, _8_BIT_TOLERANCE), ("float", floats, _TOLERANCE):
            name = f"{LITE.title} on LoRA over {base} weights, threads={threads}"
            jobs = {LITE.title: Job(name, partial(load, lite_step, str(file), work, threads)), **peers}
            cases.append(Case(f"{MODEL}, Lite's base {base}", threads, jobs, expected, tolerance))
    times, memory = measure.training(cases, rounds, starts)
    method = (
        f"Forward, loss, backward and AdamW on adapters of rank {RANK} on each `c_attn`, for one passage of "
        f"{TOKENS} tokens, in {starts} fresh processes. PyTorch's base is always float."
    )
    return [replace(times, title="LoRA step", method=method), replace(memory, title="Peak memory with LoRA")]
