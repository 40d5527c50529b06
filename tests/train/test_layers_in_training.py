"""BatchNorm and dropout."""

import numpy as np
import pytest

import lite
from tests.support.nets import Net, noise, positive
from tests.support.training import assert_equal, assert_near, changed, classifier, take_steps, training

STATISTICS = {"bn.mean", "bn.var"}
NORM = Net(
    "y = BatchNormalization<momentum=0.75>(x, scale, bias, mean, variance)",
    x=("N", 3),
    scale=positive(3),
    bias=noise(3),
    mean=noise(3, seed=1),
    variance=positive(3) * 2,
)


def tracked(weights, batches, momentum):
    mean, variance = weights["mean"], weights["variance"]
    for x in batches:
        mean = momentum * mean + (1 - momentum) * x.mean(0)
        variance = momentum * variance + (1 - momentum) * x.var(0, ddof=1)
    return weights | {"mean": mean, "variance": variance}


@pytest.mark.parametrize(
    ("config", "moving"),
    [
        ({}, set()),
        ({"batch_norm": "train"}, STATISTICS),
        ({"batch_norm": "train", "trainable": "fc.*"}, set()),
    ],
)
def test_statistics_move_only_where_the_norm_trains(config, moving):
    session = training(classifier(), lite.AdamW(0.1), **config)
    before = session.get_weights()
    take_steps(session, range(2))
    assert changed(before, session.get_weights()) & STATISTICS == moving
    assert session.get_feature_maps().keys() & STATISTICS == moving
    assert not session.get_gradients().keys() & STATISTICS


def test_a_training_norm_uses_and_tracks_the_batch():
    session, x = training(NORM, lite.SGD(0), loss="mse", batch_norm="train"), noise(8, 3)
    w = session.get_weights()
    session.train_step(x, x)
    normalized = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)
    assert_near(session.get_predictions(), {"y": normalized * w["scale"] + w["bias"]})
    assert_near(session.get_weights(), w := tracked(w, [x], 0.75))
    normalized = (x - w["mean"]) / np.sqrt(w["variance"] + 1e-5)
    assert_near(session.run(x), {"y": normalized * w["scale"] + w["bias"]})


def test_statistics_become_the_models_with_the_update():
    session = training(NORM, lite.SGD(0), loss="mse", batch_norm="train")
    session.setup_virtual_batch(2, momentum=0.5)
    before, (dropped, first, second) = session.get_weights(), noise(3, 8, 3)
    session.train_step(dropped, dropped)
    session.zero_gradients()
    session.train_step(first, first)
    assert_equal(session.get_weights(), before)
    session.train_step(second, second)
    assert_near(session.get_weights(), tracked(before, [first, second], 0.5))


def test_a_batch_of_one_value_a_channel_keeps_the_statistics_finite():
    session = training(NORM, loss="mse", batch_norm="train")
    session.train_step(noise(1, 3), noise(1, 3))
    assert all(np.isfinite(array).all() for array in session.get_weights().values())


DROPOUT = Net("m = Mul(x, w); y = Dropout(m, ratio)", x=(1, 4000), w=np.ones(4000, np.float32), ratio=0.25)
ONES = np.ones((1, 4000), np.float32)


def dropped(session):
    session.zero_gradients()
    session.compute_gradients(ONES)
    return session.get_predictions()["y"]


def test_dropout_works_in_steps_alone():
    session = training(DROPOUT, loss="model")
    y = dropped(session)
    assert np.unique(y) == pytest.approx([0, 1 / 0.75])
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.03)
    assert_near({"w": session.get_gradients()["w"] * 4000}, {"w": y[0]})
    assert_equal(session.run(ONES), {"y": ONES})
    assert session.evaluate(ONES) == {"loss": 1}


def test_masks_follow_from_the_seed_and_the_step():
    first, again, other = (training(DROPOUT, loss="model", seed=seed) for seed in (1, 1, 2))
    masks = [dropped(session).tobytes() for session in (first, other) for _ in range(3)]
    assert len(set(masks)) == 6
    assert [dropped(again).tobytes() for _ in range(3)] == masks[:3]
