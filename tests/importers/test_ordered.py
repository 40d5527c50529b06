import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, noise, run_onnxruntime

TIES = Fed(np.array([[3, 1, 3, 1], [0, 2, 2, 0], [5, 5, 5, 5]], np.float32))
SPARSE = Fed(np.maximum(noise(3, 4, 5), 0))
PAIRS = Fed(np.array([[[0, 1], [-1, 2]], [[1, -3], [2, 0]]]))
ORDERED = [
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
