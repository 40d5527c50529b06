"""Which precision a session uses, and what it says about it."""

import warnings

import numpy as np
import pytest

import lite
from lite.runtime import precisions
from tests.support.graphs import relative_error
from tests.support.nets import Net, noise

LAYER = Net("y = MatMul(x, w)", x=(5, 64), w=noise(64, 64))
# Its shapes depend on data, so it runs in pieces.
CUT = Net("m = MatMul(x, w); n = NonZero(x); y = Gather(m, n)", x=(5, 5), w=noise(5, 5))


@pytest.fixture
def with_bf16(monkeypatch):
    """The kernels run such a program on any CPU."""
    monkeypatch.setattr(precisions, "has_precision", lambda isa, precision: precision != "fp16")


def run(net, **settings):
    with lite.LiteSession(bytes(net), lite.Context(**settings)) as session:
        return session.precision, session.run(net.feeds())["y"]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_missing_precision_is_fp32_with_one_warning(precision, monkeypatch):
    monkeypatch.setenv("LITE_ISA", "scalar")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        used, found = run(LAYER, precision=precision)
    assert [str(each.message) for each in caught] == [
        f"There are no {precision} kernels for this CPU; using fp32."
    ]
    assert used == "fp32"
    np.testing.assert_array_equal(found, run(LAYER)[1])


@pytest.mark.parametrize("net", [LAYER, CUT], ids=["whole", "cut"])
def test_bf16_is_used_where_the_cpu_has_it(net, with_bf16):
    used, found = run(net, precision="bf16")
    assert used == "bf16"
    assert 1e-4 < relative_error(found, run(net)[1]) < 1e-2


def test_training_and_unoptimized_sessions_stay_fp32(with_bf16):
    assert run(LAYER, precision="bf16", optimize=False)[0] == "fp32"
    with lite.LiteSession(
        bytes(LAYER), lite.Context(precision="bf16"), lite.TrainConfig(loss="mse")
    ) as session:
        assert session.precision == "fp32"
