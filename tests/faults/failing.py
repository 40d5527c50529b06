"""Runs a function in a child that has failing.c preloaded, and steers that from inside."""

import contextlib
import ctypes
import itertools
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import lite
from tests.kernels.builds import COMPILER
from tests.kernels.child import run_python


def run_preloaded(folder, function, *arguments):
    if platform.libc_ver()[0] != "glibc" or sys.maxsize < 1 << 32 or "LD_PRELOAD" in os.environ:
        pytest.skip("needs a 64-bit glibc, and its own allocator")
    shim, source = folder / "failing.so", Path(__file__).with_suffix(".c")
    subprocess.run([*COMPILER, "-O1", "-Wall", "-shared", "-fPIC", source, "-o", shim, "-ldl"], check=True)
    script = f"import sys, {function.__module__} as module; module.{function.__name__}(*sys.argv[1:])"
    run_python("-c", script, *arguments, LD_PRELOAD=str(shim))


def variable(name):
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def watch(library):
    """Counts every allocation of the loaded library that has this in its path."""
    (line,) = (x for x in Path("/proc/self/maps").read_text().splitlines() if library in x and " r-x" in x)
    variable("watched_start").value, variable("watched_end").value = (
        int(address, 16) for address in line.split()[0].split("-")
    )


def fail_each_allocation(act, check=lambda: None):
    """Repeats `act` with its first allocation failing, then its second, until it has made no more than that.

    Gives the number of times that it raised `ResourceError`, after each of which it calls `check`.
    """
    countdown, numbers, refusals = variable("countdown"), itertools.count(1), 0
    while True:
        countdown.value = next(numbers)
        try:
            act()
            if countdown.value:
                return refusals
            continue  # it found another way
        except lite.ResourceError:
            assert not countdown.value
            refusals += 1
        finally:
            countdown.value = 0
        check()


@contextlib.contextmanager
def threads_left(count):
    variable("threads_left").value = count
    try:
        yield
    finally:
        variable("threads_left").value = -1
