"""Each kind of bad argument gets the same typed error, wherever it is given."""

import numpy as np
import pytest

import lite
from tests.support.nets import Net, noise

NET = Net("y = MatMul(x, w)", x=(2, 3), w=noise(3, 4))
DATA = NET.feeds(), np.array([0, 1])

NUMBERS = {
    "timeout": lambda s, bad: s.run(NET.feeds(), timeout=bad),
    "lr": lambda s, bad: s.set_learning_rate(bad),
    "tolerance": lambda s, bad: lite.debug.compare(s.model, s.model, NET.feeds(), tolerance=bad),
}
CHOICES = {
    "precision": lambda s, bad: lite.Context(precision=bad),
    "loss": lambda s, bad: lite.TrainConfig(loss=bad),
    "output": lambda s, bad: lite.TrainConfig(output=bad),
    "batch_norm": lambda s, bad: lite.TrainConfig(batch_norm=bad),
    "mode": lambda s, bad: lite.quantize(s.model, bad),
    "model_type": lambda s, bad: s.export("unwritten", bad),
    "node": lambda s, bad: s.get_outputs_by_node_name(bad),
    "domain": lambda s, bad: lite.unregister_op(bad, bad),
}
FLAGS = {
    "optimize": lambda s, bad: lite.Context(optimize=bad),
    "`optimize`": lambda s, bad: lite.compile(s.model, optimize=bad),
    "nesterov": lambda s, bad: lite.SGD(momentum=0.9, nesterov=bad),
    "shuffle": lambda s, bad: s.fit(*DATA, shuffle=bad),
    "bind": lambda s, bad: s.bind_thread(bad),
}
PATHS = {
    "session": lambda s, bad: lite.LiteSession(bad),
    "convert": lambda s, bad: lite.convert(bad),
    "weights": lambda s, bad: lite.convert(bytes(NET), weights=bad),
    "load": lambda s, bad: lite.Model.load(bad),
    "verify": lambda s, bad: lite.verify(bad),
    "save": lambda s, bad: s.model.save(bad),
    "export": lambda s, bad: s.export(bad),
    "state": lambda s, bad: s.load_state(bad),
}


@pytest.fixture(scope="module")
def session():
    with lite.LiteSession(bytes(NET), lite.Context(threads=1), train=lite.TrainConfig()) as opened:
        yield opened


@pytest.mark.parametrize(
    ("calls", "bad"),
    [(NUMBERS, 10**400), (CHOICES, np.array(["a", "b"])), (FLAGS, "no"), (FLAGS, np.ones(2))],
    ids=["huge number", "array for a word", "word for a flag", "array for a flag"],
)
def test_the_error_names_the_argument(session, calls, bad):
    for name, call in calls.items():
        with pytest.raises(lite.InputError, match=name):
            call(session, bad)


@pytest.mark.parametrize("bad", ["a\0b", "\ud800"], ids=["NUL", "surrogate"])
def test_a_path_that_no_file_can_have(session, bad):
    for call in PATHS.values():
        with pytest.raises(lite.InputError, match="NUL"):
            call(session, bad)


def test_a_flag_may_come_from_numpy():
    assert lite.Context(optimize=np.False_).optimize is False
