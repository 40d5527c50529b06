"""What the cases do not show of batch norm in training, cross-entropy and dropout."""

import numpy as np
import pytest

from lite import InputError
from tests.support.gradients import GradientCheck, gradient_graph
from tests.support.graphs import build, evaluate, relative_error
from tests.support.running import Compiled


def run(function, **feeds):
    """The outputs of the kernels and of the references."""
    graph = build(function, feeds).graph
    return [*Compiled(graph, feeds).run_on_any_threads().values()], [*evaluate(graph, feeds).values()]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def batch_norm(b, *inputs):
    return b.node("batch_norm_train", [*inputs, 0.25], {"epsilon": 1e-5})


def norm_feeds(x):
    scale, bias, mean, variance = noise(4, x.shape[1], seed=1)
    return {"x": x, "scale": scale, "bias": bias, "mean": mean, "variance": np.abs(variance)}


@pytest.mark.parametrize("shape", [(1, 3), (2, 17), (3, 5, 11), (2, 19, 3, 5), (8, 9, 56, 56)], ids=str)
@pytest.mark.parametrize("mean", [1, 1e3, -1e5])
def test_batch_statistics_survive_a_large_mean(shape, mean, isa):
    feeds = norm_feeds(noise(*shape) + np.float32(mean))
    (y, statistics, *running), (expected_y, expected_statistics, *expected_running) = run(batch_norm, **feeds)
    for found, expected in zip([*statistics, *running], [*expected_statistics, *expected_running]):
        assert relative_error(found, expected) < 1e-5
    # The result is x * scale + shift, whose two terms are each rounded.
    largest_term = np.abs(feeds["x"]).max() * np.abs(expected_statistics[2]).max()
    np.testing.assert_allclose(y, expected_y, rtol=0, atol=1e-5 + 2 * np.finfo(np.float32).eps * largest_term)


@pytest.mark.parametrize("corner", [10, 1e3])
def test_batch_statistics_survive_an_outlying_corner(corner, isa):
    """The first pixel sees the most padding, so it is often unlike the others."""
    x = noise(8, 9, 56, 56)
    x[0, :, 0, 0] = corner
    found, expected = run(batch_norm, **norm_feeds(x))
    assert max(map(relative_error, found, expected)) < 1e-5


def test_a_constant_channel_has_no_variance(isa):
    feeds = norm_feeds(np.full((40, 3), 0.1, np.float32))
    (y, _, _, variance), _ = run(batch_norm, **feeds)
    np.testing.assert_allclose(y, np.broadcast_to(feeds["bias"], y.shape), atol=1e-5)
    np.testing.assert_allclose(variance, 0.75 * feeds["variance"], rtol=1e-6)


def test_batch_norm_gradients_survive_a_large_mean(isa):
    feeds = norm_feeds(noise(4, 19, 9, 9) + 100)
    gradients = GradientCheck(build(lambda b, *inputs: batch_norm(b, *inputs)[0], feeds), feeds)
    gradients.check(gradients.compile().run())


def cross_entropy(b, logits, labels):
    return b.op("cross_entropy", logits, labels)


def gradients_of(function, factors, **feeds):
    return Compiled(gradient_graph(build(function, feeds).graph), feeds | {"y0_factors": factors}).run()


@pytest.mark.parametrize("label", [-1, 5, 1 << 32, -(1 << 63)])
def test_a_label_out_of_range(label, isa):
    with pytest.raises(InputError, match=str(label)):
        run(cross_entropy, logits=noise(3, 5), labels=np.array([0, label, 4]))


def test_masked_classes_and_ignored_rows_stay_out_of_the_loss(isa):
    logits = np.array([[0, -np.inf, 0], [np.nan, np.inf, 0]], np.float32)
    found = gradients_of(cross_entropy, [1, 1], logits=logits, labels=np.array([2, -100]))
    assert found["loss"] == pytest.approx(np.log(2))
    np.testing.assert_allclose(found["logits"], [[0.5, 0, -0.5], [0, 0, 0]], rtol=1e-6)


DRAWS = 1 << 17
# Five standard deviations of the correlation between independent masks.
CHANCE = 5 / np.sqrt(DRAWS)


def dropped(ratio=0.5, stream=1, counter=0):
    def drop(b, x, counter):
        return b.op("drop", x, counter, ratio=ratio, stream=stream)

    (y,), _ = run(drop, x=np.ones(DRAWS, np.float32), counter=np.array(counter))
    return y


@pytest.mark.parametrize("ratio", [0.0, 0.01, 0.1, 0.5, 0.99])
def test_drop_takes_its_share_and_scales_the_rest(ratio, isa):
    y = dropped(ratio)
    assert abs(np.mean(y == 0) - ratio) <= CHANCE * np.sqrt(ratio * (1 - ratio))
    assert set(y[y != 0]) == {np.float32(1 / (1 - ratio))}


def test_streams_counters_and_neighbours_are_independent():
    counters = 0, 1, 2, 1 << 32, -1
    masks = [dropped(stream=stream, counter=counter) for stream in (1, 2, 3) for counter in counters]
    masks += [np.roll(masks[0], distance) for distance in (1, 2, 3, 8, 16, 64, 384, 4096, 1 << 15)]
    assert np.abs(np.corrcoef(masks) - np.eye(len(masks))).max() < CHANCE


def test_the_gradient_is_dropped_as_the_input_was(isa):
    def drop(b, x, counter):
        return b.op("drop", x, counter, ratio=0.5, stream=1)

    ones = np.ones(DRAWS, np.float32)
    np.testing.assert_array_equal(
        gradients_of(drop, ones, x=ones, counter=np.array(7))["x"], dropped(counter=7)
    )
