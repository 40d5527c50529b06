"""Copies of the project whose kernels are built with other flags."""

import os
import shlex
import shutil
import subprocess

from tests.kernels.child import ROOT, run_python

COMPILER = shlex.split(os.environ.get("CC", "cc"))


def build_copy(folder, flags):
    for name in ("kernels", "lite", "tests", "tools"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    run_python("setup.py", "-q", "build_ext", "--inplace", folder=folder, CFLAGS=shlex.join(flags))


def run_tests(folder, *arguments, **environment):
    """Runs the copy's quick tests, and returns the report."""
    where = "import lite.runtime._kernels as kernels; print(kernels.__file__)"
    assert run_python("-c", where, folder=folder, **environment).startswith(str(folder))
    # Without --capture=sys, a sanitizer's report would be lost with the process.
    options = "-m", "not slow", "--capture=sys", "--exitfirst"
    return run_python("-m", "pytest", *options, *arguments, folder=folder, **environment)


def can_run_with(flags, folder):
    """Whether the compiler and the system can build and run an empty program with these flags."""
    program = folder / "empty"
    command = [*COMPILER, *flags, "-x", "c", "-", "-o", program]
    compiled = subprocess.run(command, input=b"int main(void) { return 0; }", capture_output=True)
    return compiled.returncode == 0 and subprocess.run([program], capture_output=True).returncode == 0
