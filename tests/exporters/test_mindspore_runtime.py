"""What is exported to .ms gives the references' results on MindSpore Lite 2.0.0 itself."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lite.exporters.mindspore import export_mindspore
from tests.exporters.mindspore_cases import CASES, built
from tests.support.graphs import relative_error

pytestmark = pytest.mark.slow

ORACLE = Path(__file__).parents[2] / "tools" / "mindspore_oracle.py"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    python = os.environ.get("LITE_MINDSPORE_PYTHON")
    if not python:
        pytest.skip("LITE_MINDSPORE_PYTHON does not name a Python that has mindspore-lite 2.0.0")
    folder = tmp_path_factory.mktemp("mindspore")
    for index, case in enumerate(CASES):
        model, feeds = built(case)
        export_mindspore(model, folder / f"{index}.ms")
        for turn, feed in enumerate(feeds):
            np.savez(folder / f"{index}.{turn}.in.npz", **feed)
    subprocess.run([python, "-I", ORACLE, folder], check=True, timeout=300)
    return folder


@pytest.mark.parametrize("case", CASES, ids=str)
def test_on_the_real_runtime(case, results):
    index, (model, feeds) = CASES.index(case), built(case)
    for turn, feed in enumerate(feeds):
        path = results / f"{index}.{turn}.out.npz"
        assert path.exists(), (results / f"{index}.log").read_text()
        with np.load(path) as outputs:
            found, expected = outputs["y0"], case.expect(model, feed)
        assert found.dtype == expected.dtype
        assert relative_error(found, expected) < 1e-4
