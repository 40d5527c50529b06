import json

import numpy as np
import pytest

from lite import debug
from tests.support.nets import small_cnn


def spans(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def test_the_fused_steps_lie_in_order_inside_their_runs(tmp_path):
    net = small_cnn()
    session = net.session()
    plain = session.run(net.feeds())["y"]
    with debug.trace(session, tmp_path / "trace.json"):
        np.testing.assert_array_equal(session.run(net.feeds())["y"], plain)
        session.run_graph()
    events = spans(tmp_path / "trace.json")
    for number in 0, 1:
        run, *steps = [event for event in events if event["args"]["run"] == number]
        times = [
            run["ts"],
            *(t for s in steps for t in (s["ts"], s["ts"] + s["dur"])),
            run["ts"] + run["dur"],
        ]
        assert run["name"] == "run" and np.diff(times).min() > -0.01
        (conv,) = [step for step in steps if step["cat"] == "conv"]
        assert {conv["name"], *conv["args"]["fused"]} == set("CNR")
        assert conv["args"]["flops"] == 2 * (2 * 8 * 8 * 4) * (3 * 3 * 3)


def test_only_the_latest_events_are_kept_and_a_closed_session_loses_none(tmp_path):
    net = small_cnn()
    with net.session() as session:
        trace = debug.trace(session, tmp_path / "trace.json", max_events=3)
        for _ in range(5):
            session.run(net.feeds())
    trace.stop()
    assert [event["args"]["run"] for event in spans(tmp_path / "trace.json")] == [4, 4, 4]


def test_a_missing_folder_is_found_at_the_start(tmp_path):
    with pytest.raises(FileNotFoundError):
        debug.trace(small_cnn().session(), tmp_path / "absent" / "trace.json")
