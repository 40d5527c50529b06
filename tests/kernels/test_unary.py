"""The accuracy of each function of one float, over all magnitudes and at the special values."""

import numpy as np
import pytest

import lite
from lite.ops.elementwise import UNARY
from tests.support.graphs import build, evaluate

FLOAT32 = np.finfo(np.float32)

# The error allowed, in units of float32's epsilon times the true result. The others are exact.
RELATIVE = {"leaky_relu": 1, "sqrt": 0.5, "log": 1, "sin": 1, "cos": 1, "exp": 2, "sigmoid": 3, "silu": 3}
RELATIVE |= {"tanh": 4, "erf": 4}
# These cancel on their way to 0 at the left, so their error is in proportion to their input.
BY_INPUT = {"hard_sigmoid": 1, "hard_swish": 2, "gelu": 4, "gelu_tanh": 4}


def found_and_expected(name, numbers):
    feeds = {"x": np.array(numbers, np.float32)}
    model = build(lambda builder, x: builder.op(name, x), feeds)
    with lite.LiteSession(model) as session:
        return feeds["x"], session.run(feeds)["y0"], evaluate(model.graph, feeds)["y0"]


@pytest.mark.parametrize("name", UNARY)
def test_accuracy(name, isa):
    magnitudes = np.concatenate([np.geomspace(1e-36, FLOAT32.max, 3001), np.linspace(0, 12, 12001)])
    overflows = np.linspace(80, 110, 601)
    numbers = np.concatenate([magnitudes, overflows])
    x, found, expected = found_and_expected(name, [*numbers, *-numbers])

    finite = np.abs(expected) <= FLOAT32.max
    np.testing.assert_array_equal(found[~finite], expected[~finite] * np.inf)
    x, found, expected = x[finite].astype(np.float64), found[finite], expected[finite]
    units = RELATIVE.get(name, 0) * np.abs(expected) + BY_INPUT.get(name, 0) * np.abs(x)
    units += name == "hard_sigmoid"
    # Denormal results are flushed to 0, and silu multiplies one by its input.
    flushed = FLOAT32.tiny * (np.maximum(np.abs(x), 1) if name == "silu" else 1)
    excess = np.abs(found - expected) / (units * FLOAT32.eps + flushed)
    worst = np.argmax(excess)
    assert excess[worst] <= 1, f"{name}({x[worst]}) is {found[worst]}, not {expected[worst]}"


@pytest.mark.parametrize("name", UNARY)
def test_special_values(name, isa):
    _, found, expected = found_and_expected(name, [np.nan, np.inf, -np.inf, 0.0, -0.0])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["neg", "abs", "floor", "ceil", "sqrt", "sin", "tanh", "erf"])
def test_the_sign_of_zero(name, isa):
    _, found, expected = found_and_expected(name, [0.0, -0.0])
    assert np.signbit(found).tolist() == np.signbit(expected).tolist()
