"""Published recurrent models against ONNX Runtime."""

import numpy as np
import pytest

import lite
from tests.support.nets import run_onnxruntime
from tests.test_models import assert_close
from tools import zoo

pytestmark = pytest.mark.slow

NAME = "silero_vad_sequence"


def test_silero_streams_sequences_with_its_state():
    time = np.arange(100 * 512 + 64) / 16000
    sound = (np.sin(2 * np.pi * 180 * time) * np.sin(2 * np.pi * 3 * time) ** 2 / 2).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(sound, 576)[::512].copy()
    ours = theirs = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))
    with lite.LiteSession(lite.convert(zoo.path(NAME)).to_bytes()) as session:
        for part in np.split(frames, [1, 8, 9, 41]):
            found = session.run({"input": part} | ours)
            expected = run_onnxruntime(zoo.path(NAME), {"input": part} | theirs)
            assert_close(found, expected)
            ours, theirs = ({"h": results["hn"], "c": results["cn"]} for results in (found, expected))
