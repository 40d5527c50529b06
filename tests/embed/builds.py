"""Builds of the C library. Each is made once for all the tests."""

import os
import platform
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.embed.library import ROOT
from tests.kernels.builds import COMPILER

HOST = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
CORES = len(os.sched_getaffinity(0))
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
CROSS = ["--toolchain", ROOT / "cmake/aarch64-linux-gnu.cmake"]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def call(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=600)
    assert done.returncode == 0, f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}"
    return done.stdout


def lacking(*programs):
    return [program for program in programs if not shutil.which(program)]


def build_examples(folder, *options, flags=()):
    """The examples, and in `folder`/lite the library that they build for themselves."""
    flags = shlex.join([*WARNINGS, *flags])
    call("cmake", "-S", ROOT / "examples/c", "-B", folder, f"-DCMAKE_C_FLAGS={flags}", *options)
    call("cmake", "--build", folder, f"-j{CORES}")
    return folder


def build_sanitized(source, archive, flags, folder):
    """A program with instrumented copies of the runtime and the scalar kernels.

    The other instruction sets come from `archive` as they are. They take most of a build's time, and
    tests/kernels has them under the sanitizers.
    """
    lines = [line.split() for line in (ROOT / "kernels/sources.txt").read_text().splitlines()]
    sources = [
        source,
        *(ROOT / "kernels" / line[1] for line in lines if line[0] in ("embed", "plain", "vector")),
    ]
    objects = [folder / f"{index}.o" for index in range(len(sources))]
    compiler = [
        *COMPILER,
        "-std=c11",
        "-g1",
        "-pthread",
        *flags,
        f"-I{ROOT}/kernels",
        f"-I{ROOT}/kernels/include",
    ]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda path, target: call(*compiler, "-c", path, "-o", target), sources, objects))
    call(*compiler, *objects, archive, "-lm", "-o", folder / source.stem)
    return folder / source.stem
