"""Calibration data in all its forms, and the ranges that come of it."""

import tracemalloc

import numpy as np
import pytest

import lite
from tests.support.nets import Net, noise
from tests.support.quantizing import error, grids, mlp, residual_net, run

ROWS = noise(200, 40)


def input_range(data, net=None, **options):
    scale, zero = grids(lite.quantize(bytes(net or mlp()), "static", data, **options))["x"]
    return -zero * scale, (255 - zero) * scale


def assert_range(found, low, high, steps=0.5):
    np.testing.assert_allclose(found, (low, high), atol=steps * (high - low) / 255)


def test_every_form_of_data_gives_the_same_model():
    def refilled():
        buffer = np.empty((50, 40), np.float32)
        for part in np.split(ROWS, 4):
            buffer[...] = part
            yield buffer

    forms = [ROWS, {"x": ROWS}, [ROWS[:7], {"x": ROWS[7:]}], refilled(), ROWS.astype(float), [ROWS, ROWS[:0]]]
    found = [grids(lite.quantize(bytes(mlp()), "static", data))["x"] for data in forms]
    assert len(set(found)) == 1


@pytest.mark.parametrize("batch", [1, 4])
def test_rows_are_cut_to_a_fixed_batch(batch):
    images = noise(10, 3, 6, 6)
    images[-1, 0, 0, 0] = 9
    assert_range(input_range(images, residual_net(batch), method="minmax"), images.min(), 9)


def test_feeds_may_vary_in_shape():
    feeds = [noise(1, 3, 5, 9), 3 * noise(2, 3, 8, 4)]
    assert_range(input_range(feeds, residual_net(), method="minmax"), feeds[1].min(), feeds[1].max())


def test_percentiles_are_numpys():
    assert_range(input_range(ROWS, percentile=99), *np.percentile(ROWS, [1, 99]), steps=1.5)


def test_least_error_is_near_the_best_of_a_search():
    x = np.random.default_rng(0).laplace(size=(20_000, 40)).astype(np.float32)

    def cost(low, high):
        step = (high - low) / 255
        return np.mean((np.clip(np.rint(x / step) * step, low, high) - x) ** 2)

    found = cost(*input_range([x]))
    assert found < 1.05 * min(cost(-end, end) for end in np.linspace(6, 14, 17))
    assert found < 0.9 * cost(x.min(), x.max())


def test_memory_does_not_grow_with_the_data():
    model = lite.convert(bytes(mlp()))

    def peak(count):
        tracemalloc.start()
        lite.quantize(model, "static", (noise(500, 40) for _ in range(count)), max_error=1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(20) + 1e6 > peak(100)  # the further feeds hold 6 MB


def test_a_tensor_that_is_always_zero_stays_float():
    net = mlp(b1=np.full(33, -20, np.float32))
    with pytest.warns(UserWarning, match="zero on all.*'R'"):
        small = lite.quantize(bytes(net), "static", ROWS)
    assert set(grids(small)) == {"x"}
    assert error(run(small, ROWS)["y"], net.expected({"x": ROWS})["y"]) < 1e-6


@pytest.mark.parametrize("size", [1e-12, 1e30])
def test_extreme_magnitudes(size):
    net, rows = Net("y = MatMul(x, w)", x=("N", 40), w=noise(40, 4)), ROWS * np.float32(size)
    found = run(lite.quantize(bytes(net), "static", rows), rows)["y"]
    assert error(found.astype(float), net.expected({"x": rows})["y"].astype(float)) < 0.02


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty"),
        (ROWS[:0], "empty"),
        (iter(()), "empty"),
        ("photos/", "lite quantize"),
        (3, "not int"),
        (ROWS[:, :39], r"must have the shape \[N, 40\]"),
        ([ROWS, ROWS[0]], "feed 1 does not fit"),
        ([{"input": ROWS}], "no input named 'input'"),
        ([(ROWS, np.arange(200))], "feed 0 does not fit"),
        (0 * ROWS, "all zeros"),
        ([ROWS, np.where(ROWS > 3, np.nan, ROWS)], "feed 1.*NaN"),
        (np.where(ROWS > 3, np.inf, ROWS), "input 'x' holds NaN or infinity"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(lite.InputError, match=message):
        lite.quantize(bytes(mlp()), "static", data)


def test_a_nan_that_the_model_makes_is_traced_to_its_node():
    net = Net("r = Sqrt(x); y = MatMul(r, w)", x=("N", 40), w=noise(40, 4))
    with pytest.raises(lite.InputError, match="output of 'R' holds NaN"):
        lite.quantize(bytes(net), "static", ROWS)
