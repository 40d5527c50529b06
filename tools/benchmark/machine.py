"""The hardware and versions behind a run's figures."""

import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np

from tools.benchmark.runtimes import Runtime


def describe(runtimes: Sequence[Runtime], with_pytorch: bool) -> dict[str, str]:
    lacks_bf16 = any(runtime.precision == "bf16" for runtime in runtimes) and not has_bf16()
    return {
        "CPU": f"{_cpu_name()}, {len(os.sched_getaffinity(0))} cores available",
        **({"Precision": "this CPU lacks bf16, so these figures are not of bf16"} if lacks_bf16 else {}),
        "Python": f"{platform.python_version()}, numpy {np.__version__}",
        **{runtime.title: runtime.version() for runtime in runtimes},
        **({"PyTorch": metadata.version("torch")} if with_pytorch else {}),
    }


def _cpu_fields() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def has_bf16() -> bool:
    fields = _cpu_fields()
    return not {"avx512_bf16", "bf16"}.isdisjoint(fields.get("flags", fields.get("Features", "")).split())


def _cpu_name() -> str:
    fields = _cpu_fields()
    name = fields.get("model name", platform.machine())  # most Arm kernels give no name
    if "cpu family" in fields and "model" in fields:
        # Virtual machines often give one name to several generations.
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name
