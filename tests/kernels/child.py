"""Runs a test's work in another interpreter, where a crash or a hang is a failure like any other."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_python(*arguments, folder=ROOT, **environment):
    """Returns what the child printed, if it succeeded."""
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder), **environment},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert child.returncode == 0, f"exit {child.returncode}\n{child.stdout[-3000:]}\n{child.stderr[-6000:]}"
    return child.stdout


def call_in_child(function, *arguments, **options):
    """Calls a module's function on literals, and returns the lines that it printed."""
    module = ".".join(Path(function.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)
    code = f"from {module} import {function.__name__} as function; function(*{arguments!r})"
    return run_python("-u", "-c", code, **options).splitlines()
