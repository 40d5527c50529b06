import importlib.util
import os

import pytest

# Flower reads these when it is imported, so no test may import it at collection, before they are set.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


@pytest.fixture
def flower(monkeypatch, tmp_path):
    """tests/support/flower.py, with Flower set up as it is inside an app's process."""
    if not importlib.util.find_spec("flwr"):
        pytest.skip("needs flwr")
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    from flwr.supercore.task_identity import TaskIdentity

    from tests.support import flower

    for name in "_task_id", "_run_id", "_node_id":
        monkeypatch.setattr(TaskIdentity, name, 1)
    return flower
