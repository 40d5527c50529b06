"""The update, against numpy on the session's own gradients."""

import numpy as np
import pytest

import lite
from tests.support.training import (
    assert_equal,
    assert_near,
    changed,
    classifier,
    images,
    linear,
    rows,
    training,
)


def sgd(o, w, g, memory, step):
    g = g + o.weight_decay * w
    memory[0] = g if step == 1 else o.momentum * memory[0] + (1 - o.dampening) * g
    return w - o.lr * (g + o.momentum * memory[0] if o.nesterov else memory[0])


def adam(o, w, g, memory, step):
    w, g = (w * (1 - o.lr * o.weight_decay), g) if type(o) is lite.AdamW else (w, g + o.weight_decay * w)
    memory[0] = o.betas[0] * memory[0] + (1 - o.betas[0]) * g
    memory[1] = o.betas[1] * memory[1] + (1 - o.betas[1]) * g * g
    memory[2] = np.maximum(memory[1], memory[2] * o.amsgrad)
    first, second = memory[0] / (1 - o.betas[0] ** step), memory[2] / (1 - o.betas[1] ** step)
    return w - o.lr * first / (np.sqrt(second) + o.eps)


@pytest.mark.parametrize(
    "optimizer",
    [
        lite.SGD(0.1),
        lite.SGD(0.1, 0.9, dampening=0.2, weight_decay=0.1),
        lite.SGD(0.1, 0.9, nesterov=True, maximize=True),
        lite.Adam(0.05, weight_decay=0.1),
        lite.Adam(0.05, (0.5, 0.3), 1e-2, amsgrad=True),
        lite.AdamW(0.05, weight_decay=0.3),
    ],
    ids=repr,
)
def test_arithmetic(optimizer, isa):
    session, update = training(linear(), optimizer), sgd if type(optimizer) is lite.SGD else adam
    weights = {name: np.float64(array) for name, array in session.get_weights().items()}
    memories = {name: [0, 0, 0] for name in weights}
    for step in range(1, 6):
        session.compute_gradients(*rows(5, step))
        for name, g in session.get_gradients().items():
            weights[name] = update(
                optimizer, weights[name], -g if optimizer.maximize else g, memories[name], step
            )
        session.flush_gradients()
    assert_near(session.get_weights(), weights)


def descent(session, batch):
    """The gradients, and how far an update with them lowers each weight."""
    before = session.get_feature_maps()
    session.compute_gradients(*batch)
    gradients = session.get_gradients()
    session.flush_gradients()
    return gradients, {name: before[name] - array for name, array in session.get_feature_maps().items()}


@pytest.mark.parametrize("limit", [0.05, 1000])
def test_clipping_is_of_the_mean_at_the_update(limit):
    session = training(classifier(), lite.SGD(1), clip_norm=limit)
    session.compute_gradients(*images(3, seed=1))
    gradients, moved = descent(session, images(4))
    norm = np.sqrt(sum(np.square(g).sum() for g in gradients.values()))
    assert 0.05 < norm < 1000
    assert_near(moved, {name: g * min(limit / norm, 1) for name, g in gradients.items()})


def test_groups_keep_their_ratio_to_the_rate():
    session = training(classifier(), lite.SGD(0.1, groups={"fc.bias": 0, "fc.*": 0.5, "C": 0.2}))
    ratios = {"fc.bias": 0, "fc.weight": 5, "conv.weight": 2}
    for rate in 0.1, 0.3:
        session.set_learning_rate(rate)
        gradients, moved = descent(session, images(4))
        assert_near(moved, {name: g * rate * ratios.get(name, 1) for name, g in gradients.items()})


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (lite.StepSchedule(2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lite.CosineSchedule(3, 0.2), [1, 0.8, 0.4, 0.2, 0.2]),
        (lite.WarmUp(4), [0.25, 0.5, 0.75, 1, 1]),
        (lite.WarmUp(2, then=lite.CosineSchedule(2)), [0.5, 1, 1, 0.5, 0]),
    ],
)
def test_schedules_count_updates(schedule, factors):
    session = training(linear(), lite.SGD(0.5), schedule=schedule)
    for factor in factors:
        session.compute_gradients(*rows(2))
        assert session.get_learning_rate() == pytest.approx(0.5 * factor)
        gradients, moved = descent(session, rows(4))
        assert_near(moved, {name: g * 0.5 * factor for name, g in gradients.items()})


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (lite.SGD, {"lr": 0.2, "momentum": 0.7, "dampening": 0.1, "weight_decay": 0.3}),
        (lite.AdamW, {"lr": 0.2, "betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.3}),
    ],
)
def test_setting_params_equals_configuring_them(kind, params):
    configured, session = training(linear(), kind(**params)), training(linear(), kind())
    session.set_optimizer_params(params)
    for seed in range(3):
        assert session.train_step(*rows(4, seed)) == configured.train_step(*rows(4, seed))
    assert_equal(session.get_weights(), configured.get_weights())
    assert session.get_optimizer_params() == params | {"step": 3}


def test_the_step_count_moves_the_schedule():
    session = training(linear(), lite.SGD(1), schedule=lite.StepSchedule(10, 0.5))
    session.set_optimizer_params({"step": 20})
    assert (session.get_learning_rate(), session.get_optimizer_params()["lr"]) == (0.25, 1)


def test_gradients_that_are_left_out_leave_their_weights_alone():
    session = training(linear(), lite.AdamW(0.1))
    session.train_step(*rows(4))
    before = session.get_weights()
    session.apply_gradients({"w": np.ones((3, 4))})
    assert changed(before, session.get_weights()) == {"w"}
