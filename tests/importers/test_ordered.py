import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, noise, run_onnxruntime

TIES = Fed(np.array([[3, 1, 3, 1], [0, 2, 2, 0], [5, 5, 5, 5]], np.float32))
SPARSE = Fed(np.maximum(noise(3, 4, 5), 0))
PAIRS = Fed(np.array([[[0, 1], [-1, 2]], [[1, -3], [2, 0]]]))
REPEATS = np.random.default_rng(0).integers(-1, 1, (9, 5, 1))
ORDERED = [
    *(
        Net(f"y = CumSum<exclusive=1, reverse={r}>(x, a)", x=("N", 3, "S"), a=Fed(np.array(a)))
        for a, r in ((0, 0), (-2, 1), (2, 0))
    ),
    *(
        Net(f"y, y1, y2, y3 = Unique<{axis}sorted={s}>(x)", x=x)
        for s in (0, 1)
        for axis, x in (("", TIES), ("", ("N", "S")), ("axis=0,", Fed(REPEATS)), ("axis=-1,", TIES))
    ),
    *(
        Net(
            f'y = TensorScatter<mode="{mode}">(x, u, i)',
            24,
            x=("N", 3, "H", 2),
            u=("N", 3, 3, 2),
            i=Fed(np.array(i)),
        )
        for mode, i in (("linear", [4, 0]), ("circular", [6, 9]))
    ),
    Net("y = TensorScatter<axis=1>(x, u)", 24, x=("N", "H", 2), u=("N", "S", 2)),
    *(
        Net(f"y = CumSum<exclusive={e}, reverse={r}>(x, axis)", x=("N", 5), axis=-1)
        for e in (0, 1)
        for r in (0, 1)
    ),
    *(Net(f"y0, y1 = TopK<axis={a}, largest={big}>(x, k)", x=TIES, k=[2]) for a in (0, -1) for big in (0, 1)),
    Net("y0, y1 = TopK(x, k)", x=("N", 9), k=Fed(np.array([4]))),
    Net("y0, y1 = TopK<k=2>(x)", opset=9, x=("N", 9)),
    *(
        Net(f"y = {op}<axis={a}, keepdims={a}, select_last_index={last}>(x)", x=TIES)
        for op in ("ArgMax", "ArgMin")
        for a in (0, 1)
        for last in (0, 1)
    ),
    *(
        Net("y = NonZero(x)", x=x)
        for x in (SPARSE, Fed(np.zeros((2, 3), bool)), Fed(np.ones(4, np.int64)), ("N", 0))
    ),
    Net("y = Compress<axis=1>(x, c)", x=("N", 4), c=Fed(np.array([False, True, True]))),
    Net("y = Compress(x, c)", x=(2, 3), c=Fed(np.array([True, False, False, True]))),
    *(
        Net(f'y = ScatterND<reduction="{r}">(x, i, u)', 18, x=(3, 4, "S"), i=PAIRS, u=(2, 2, "S"))
        for r in ("none", "mul", "min")
    ),
    Net("y = ScatterND(x, i, u)", x=(3, 4), i=PAIRS, u=(2, 2)),
    *(
        Net(f'y = ScatterElements<axis={a}, reduction="add">(x, i, u)', x=(3, 4, 3), i=PAIRS, u=(2, 2, 2))
        for a in (0, 1, -1)
    ),
    Net("y = Scatter<axis=1>(x, i, u)", opset=9, x=(2, 5), i=Fed(np.array([[1, 3]])), u=(1, 2)),
]
CHOICES = Net("y = Multinomial<sample_size=20000>(x)", x=("N", 4))
RANDOM = [
    (Net("y = RandomUniform<shape=[200, 200], low=2.0, high=5.0>()"), 3.5, 3 / 12**0.5),
    (Net("y = RandomUniformLike<seed=3.0>(x)", x=(200, 200)), 0.5, 1 / 12**0.5),
    (Net("y = RandomNormal<shape=[200, 200], mean=1.0, scale=2.0>()"), 1, 2),
    (Net("y = RandomNormalLike(x)", x=(200, 200)), 0, 1),
]


@pytest.mark.parametrize("net", ORDERED, ids=str)
def test_it_matches_onnx_runtime(net):
    net.check()


def test_an_index_past_its_own_axis_is_an_error_even_within_the_tensor():
    net = Net("y = ScatterND(x, i, u)", x=(3, 4), i=Fed(np.array([[0, 4]])), u=(1,))
    with pytest.raises(lite.InputError, match="index 4"):
        net.session().run(net.feeds())


@pytest.mark.parametrize(("net", "mean", "deviation"), RANDOM, ids=str)
def test_random_numbers_have_their_distribution_and_are_new_each_run(net, mean, deviation, tmp_path):
    session = net.session()
    first, second = (session.run(net.feeds())["y"].ravel() for _ in range(2))
    exported = run_onnxruntime(session.export(tmp_path / "net.onnx"), net.feeds())["y"]
    # Five standard errors.
    for draws in first, second, exported:
        assert abs(draws.mean() - mean) < 0.025 * deviation
        assert abs(draws.std() / deviation - 1) < 0.02
    assert max(abs(np.corrcoef(first[1:], other)[0, 1]) for other in (first[:-1], second[1:])) < 0.025
    np.testing.assert_array_equal(net.session(threads=3).run(net.feeds())["y"].ravel(), first)


def test_classes_are_drawn_by_their_chances():
    chances = np.array([[0.1, 0.2, 0.3, 0.4], [0, 0.5, 0.5, 0]], "f")
    with np.errstate(divide="ignore"):
        draws = CHOICES.session().run({"x": np.log(chances) + 50})["y"]
    assert draws.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=4) for row in draws]) / draws.shape[1]
    assert np.all(abs(shares - chances) <= 5 * np.sqrt(chances * (1 - chances) / draws.shape[1]))


@pytest.mark.parametrize("x", [[], [np.nan, 0, np.inf, -0.0, np.nan, -1]], ids=str)
def test_unique_of_nothing_and_of_nans(x):
    x = np.array(x, "f")
    found = Net("y, y1, y2, y3 = Unique(x)", x=("S",)).session().run({"x": x})
    for array, expected in zip(found.values(), np.unique(x, True, True, True), strict=True):
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("x", [0, 3])
def test_a_scalar_has_no_coordinates(x):
    net = Net("y = NonZero(x)", x=Fed(np.array(x)))
    assert net.session().run(net.feeds())["y"].shape == (0, bool(x))


@pytest.mark.parametrize(
    ("dtype", "x", "updates", "expected"),
    [
        ("f", [1, 3e38, 5], [2, 3e38, 6], [3, 3e38, 5]),
        ("i1", [-1, 127, 5], [-2, 127, -1], [-2, 127, 5]),
        ("i8", [2, 2**63 - 1, 5], [2, 2**63 - 2, 2], [2, 2**63 - 2, 5]),
    ],
)
@pytest.mark.parametrize("op", ["ScatterElements", "ScatterND"])
def test_a_scattered_mean_counts_the_data_and_does_not_overflow(op, dtype, x, updates, expected):
    indices = np.array([0, 1, 0]) if op == "ScatterElements" else np.array([[0], [1], [0]])
    x, updates = Fed(np.array(x, dtype)), Fed(np.array(updates, dtype))
    net = Net(f'y = {op}<reduction="mean">(x, i, u)', 29, x=x, i=indices, u=updates)
    assert net.session().run(net.feeds())["y"].tolist() == np.array(expected, dtype).tolist()


def test_a_write_past_the_cache_does_not_reach_the_next_sample():
    net = Net("y = TensorScatter(x, u, i)", 24, x=(2, 4, 1), u=(2, 2, 1), i=Fed(np.array([3, 0])))
    with pytest.raises(lite.InputError, match="index 4"):
        net.session().run(net.feeds())
