"""A forward pass rewritten for training computes what the model does, and has its gradients."""

from itertools import product

import numpy as np
import pytest

from lite.graph import Role, Value
from lite.simplify import simplify
from lite.train.forward import TrainingForward
from tests.support.gradients import GradientCheck, with_parameters_fed
from tests.support.graphs import build, evaluate, parameter
from tests.support.running import Compiled

FEEDS = {"x": np.random.default_rng(0).standard_normal((2, 4, 5, 4), np.float32)}


def uniform(name, *shape):
    return np.random.default_rng(list(name.encode())).uniform(0.5, 1.5, shape).astype(np.float32)


def norm_weights():
    statistics = [Value.weight(uniform(name, 4), Role.STATISTIC, name) for name in ("mean", "variance")]
    return [parameter(uniform(name, 4), name) for name in ("scale", "bias")] + statistics


def for_training(graph, train_norms=False):
    return TrainingForward(simplify(graph), graph.inputs, graph.outputs, train_norms)


@pytest.mark.parametrize(("groups", "has_bias"), list(product((1, 2, 4), (False, True))))
@pytest.mark.parametrize(
    ("axis", "is_read_twice", "folds"), [(1, False, True), (1, True, False), (3, False, False)]
)
def test_a_frozen_norm_folds_into_its_convolution(groups, has_bias, axis, is_read_twice, folds):
    def layer(b, x):
        weights = parameter(uniform("w", 4, 4 // groups, 3, 3) - 1, "w"), parameter(uniform("b", 4), "b")
        y = b.op("conv", x, *weights[: 1 + has_bias], groups=groups, pads=(1, 1, 1, 1))
        return [b.op("batch_norm", y, *norm_weights(), axis=axis, epsilon=0.1), y][: 1 + is_read_twice]

    model = build(layer, FEEDS)
    graph = for_training(with_parameters_fed(model.graph)[0]).graph
    assert any(node.op == "batch_norm" for node in graph.nodes) != folds
    gradients = GradientCheck(model, FEEDS)
    gradients.check(gradients.compile(rewrite=lambda graph: for_training(graph).graph).run())


def test_a_norm_used_twice_updates_its_statistics_twice():
    def twice(b, x):
        weights = norm_weights()
        return [b.op("batch_norm", each, *weights, momentum=0.25) for each in (x, b.op("add", x, 3))]

    forward = for_training(build(twice, FEEDS).graph, train_norms=True)
    graph, feeds = forward.graph, FEEDS | {name: uniform(name, 4) for name in ("mean", "variance")}
    for index, (value, momentum) in enumerate(forward.momenta.items()):
        value.name = f"momentum{index}"
        feeds[value.name] = momentum
    graph.inputs = [*graph.inputs, *forward.statistics, *forward.momenta]
    graph.outputs |= {value.name: updated for value, updated in forward.statistics.items()}
    found = Compiled(graph, feeds).run()
    mean, variance = FEEDS["x"].mean((0, 2, 3)), FEEDS["x"].var((0, 2, 3), ddof=1)
    for name, first, second in ("mean", mean, mean + 3), ("variance", variance, variance):
        np.testing.assert_allclose(
            found[name], 0.75 * (0.75 * feeds[name] + 0.25 * first) + 0.25 * second, 1e-5
        )


def test_each_dropout_draws_its_own_mask():
    def dropouts(b, x):
        return [b.op("dropout", x, ratio=ratio) for ratio in (0.5, 0.5, 0.0)]

    forward = for_training(build(dropouts, FEEDS).graph)
    forward.counter.name = "counter"
    forward.graph.inputs = [*forward.graph.inputs, forward.counter]
    first, second, whole = evaluate(forward.graph, FEEDS | {"counter": 0}).values()
    assert 0.3 < np.mean(first != second) < 0.7
    np.testing.assert_array_equal(whole, FEEDS["x"])
