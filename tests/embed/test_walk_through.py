import numpy as np
import pytest

import lite
from tests.manual.following import follow
from tests.manual.pages import WALK_THROUGH

pytestmark = pytest.mark.slow


def network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 64, 4, 16), nn.BatchNorm2d(64), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    layers.add_module("flatten", nn.Flatten())
    layers.add_module("fc", nn.Linear(64, 1000))
    return layers


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of PyTorch's tracer
def test_the_walk_through_ends_in_an_app_that_agrees_with_python(native, tmp_path, capsys):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/c").symlink_to(native / "lite")
    follow(WALK_THROUGH, tmp_path, {"network": network()})
    frame = np.fromfile(tmp_path / "frame.rgb", np.uint8).reshape(1, 480, 640, 3)
    (scores,) = lite.LiteSession(tmp_path / "camera.lite").run(frame)["output"]
    assert len(scores) == 2
    assert capsys.readouterr().out.endswith(f'class {scores.argmax()} of ["cat", "dog"]\n')
