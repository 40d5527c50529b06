"""Building the C library for other systems, and running its programs under qemu."""

import os
import subprocess

from tests.kernels.child import ROOT

# ARMv8.0; then with float16 and dot products; then with i8mm and bfloat16 too.
CPUS = ["cortex-a53", "cortex-a76", "max"]
TOOLCHAIN = f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/cmake/aarch64-linux-gnu.cmake"
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def call(*command):
    """Returns what the command printed, if it succeeded."""
    environment = {name: value for name, value in os.environ.items() if name not in ("LITE_ISA", "CFLAGS")}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert child.returncode == 0, f"exit {child.returncode}\n{child.stdout[-1000:]}\n{child.stderr[-4000:]}"
    return child.stdout


def build_library(folder, *options, flags=(), target="all"):
    call("cmake", "-S", ROOT, "-B", folder, f"-DCMAKE_C_FLAGS={' '.join([*WARNINGS, *flags])}", *options)
    call("cmake", "--build", folder, "--target", target, "--parallel", str(os.cpu_count()))
    return folder


def emulate(cpu, program, *arguments, log=None):
    """The log names each function as it is first reached."""
    logging = ["-d", "in_asm", "-D", log] if log else []
    return call("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, *logging, program, *arguments)
