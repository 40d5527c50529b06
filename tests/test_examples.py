import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

from lite.cli import main
from tests.support.budgets import bottlenecks

ROOT = Path(__file__).resolve().parents[1]


def test_the_digits_demo_matches_its_source_model_and_adapts(tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))["main"](tmp_path)
    out = capsys.readouterr().out
    source, converted, before, after, reopened = map(float, re.findall(r"([\d.]+)%", out))
    assert converted == source > 95
    assert before < 60 and reopened == after > 95
    assert (tmp_path / "shifted.lite").is_file()

    digit, command = re.search(r"a (\d): lite (.*)", out).groups()
    assert main(shlex.split(command)) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[0] == digit


def test_the_budget_example_learns_and_reports(tmp_path, capsys):
    bottlenecks(dropout=0).save(tmp_path / "net.lite")
    losses = runpy.run_path(str(ROOT / "examples" / "memory_budget.py"))["main"](
        tmp_path / "net.lite", 1 << 23
    )
    assert losses[-1] < losses[0] and "of 8,388,608 bytes" in capsys.readouterr().out


@pytest.mark.slow
def test_the_camera_example_follows_a_face_and_outlives_frames_without_one(tmp_path, capsys):
    from examples import camera
    from tools.zoo import samples

    found = camera.main(tmp_path / "faces.png", samples.photo("astronaut"))
    assert len(found) == camera.FRAMES and (tmp_path / "faces.png").is_file()
    for number, landmarks in enumerate(found):
        # The tip of the nose is at (224, 127) of the photograph's 512 pixels, and the camera pans.
        nose = np.array([224, 127]) * 800 / 512 - (30 * number, 8 * number)
        assert np.abs(landmarks[1] - nose).max() < 8
    assert camera.main(tmp_path / "none.png", samples.photo("brick")) == []
    assert capsys.readouterr().out.count("There is no face") == camera.FRAMES
