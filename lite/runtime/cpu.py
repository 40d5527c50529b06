"""What this process may use of the CPU."""

import math
import os
from typing import NamedTuple

from lite.errors import InputError
from lite.runtime.native import ffi, lib

# In the order of lite_isa.
ISAS = ("scalar", "avx2", "avx512", "neon", "avx_vnni")
# Each architecture's, from the least.
_LADDERS = (("scalar", "avx2", "avx_vnni", "avx512"), ("scalar", "neon"))
_UNDER_CAP = {name: ladder[: index + 1] for ladder in _LADDERS for index, name in enumerate(ladder)}


class CpuInfo(NamedTuple):
    isa: str  # the instruction set that a new session uses
    available_isas: tuple[str, ...]
    threads: int  # what `Context(threads=None)` takes
    cores: tuple[int, ...]  # those in the affinity mask
    big: tuple[int, ...]
    mid: tuple[int, ...]
    little: tuple[int, ...]
    quota: float | None  # the cores' worth of time that cgroups grant


def cpu_info() -> CpuInfo:
    return describe_cpu("", allowed_cores())


def allowed_cores() -> tuple[int, ...]:
    cores = ffi.new("int[]", lib.LITE_MAX_CORES)
    return tuple(cores[0 : lib.lite_allowed_cores(cores)])


def describe_cpu(root: str, cores: tuple[int, ...]) -> CpuInfo:
    """`root` stands before /sys and /proc."""
    available = tuple(name for name in _UNDER_CAP if lib.lite_isa_available(ISAS.index(name)))
    classes = ffi.new("lite_core_class[]", len(cores))
    lib.lite_classify_cores(os.fsencode(root), cores, len(cores), classes)
    big, mid, little = (
        tuple(c for c, found in zip(cores, classes) if found == wanted) for wanted in range(3)
    )
    quota = lib.lite_cpu_quota(os.fsencode(root)) or None
    threads = min(len(cores), math.ceil(quota)) if quota else len(cores)
    return CpuInfo(_best_isa(available), available, threads, cores, big, mid, little, quota)


def _best_isa(available: tuple[str, ...]) -> str:
    cap = os.environ.get("LITE_ISA", "").strip().lower()
    if cap and cap not in _UNDER_CAP:
        raise InputError(f"LITE_ISA is {cap!r}. Set it to one of {', '.join(ISAS)}, or unset it.")
    return [name for name in available if not cap or name in _UNDER_CAP[cap]][-1]
