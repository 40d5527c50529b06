"""Each loss and its gradient, against numpy. The models give out a weight, so its gradient is the loss's."""

import numpy as np
import pytest

import lite
from tests.support.nets import Net, noise
from tests.support.training import assert_near, linear, log_softmax, rows, training


def measure(logits, labels, loss, tail="y = Identity(z)", **config):
    net = Net(f"z = Add(x, w); {tail}", x=logits.shape, w=np.float32(logits))
    session = training(net, loss=loss, **config)
    return session.compute_gradients(np.zeros(logits.shape), labels), session.get_gradients()["w"]


def assert_matches(found, loss, gradient):
    assert found[0] == pytest.approx(loss, rel=1e-5, abs=1e-7)
    assert_near({"w": found[1]}, {"w": gradient})


def cross_entropy(z, targets, axis=-1, counted=True):
    counted = np.broadcast_to(counted, targets.sum(axis).shape)
    share = np.expand_dims(counted, axis) / counted.sum()
    return -(share * targets * log_softmax(z, axis)).sum(), share * (np.exp(log_softmax(z, axis)) - targets)


def binary_cross_entropy(z, targets):
    z = np.float64(z)
    return (np.logaddexp(0, z) - z * targets).mean(), (np.exp(-np.logaddexp(0, -z)) - targets) / z.size


def classes(shape, axis):
    """Random labels for logits of this shape, as numbers and one-hot."""
    labels = noise(*shape, seed=5).argmax(axis)
    return labels, np.moveaxis(np.eye(shape[axis])[labels], -1, axis)


LAYOUTS = {
    "per sample": ((6, 4), -1),
    "one sample": ((1, 4), -1),
    "no batch": ((4,), -1),
    "per token": ((2, 5, 4), -1),
    "channels before time": ((2, 4, 5), 1),
    "per pixel": ((2, 4, 3, 5), 1),
    "per pixel, channels last": ((2, 3, 5, 4), -1),
    "pooled, not flattened": ((3, 4, 1, 1), 1),
}


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_class_numbers(layout, smoothing):
    shape, axis = LAYOUTS[layout]
    z, (labels, one_hot) = noise(*shape), classes(shape, axis)
    found = measure(z, labels, lite.Loss("cross_entropy", label_smoothing=smoothing))
    assert_matches(found, *cross_entropy(z, one_hot * (1 - smoothing) + smoothing / 4, axis))


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("layout", ["per sample", "per token", "per pixel"])
def test_soft_labels(layout, smoothing):
    shape, axis = LAYOUTS[layout]
    z, targets = noise(*shape), np.exp(log_softmax(noise(*shape, seed=1), axis))
    found = measure(z, targets, lite.Loss("cross_entropy", label_smoothing=smoothing))
    assert_matches(found, *cross_entropy(z, targets * (1 - smoothing) + smoothing / 4, axis))


@pytest.mark.parametrize(("axis", "meant"), [(None, 2), (1, 1), (-2, 1)])
def test_axis_settles_what_shapes_cannot(axis, meant):
    z, (labels, one_hot) = noise(2, 4, 4), classes((2, 4, 4), meant)
    assert_matches(
        measure(z, labels, lite.Loss("cross_entropy", axis=axis)), *cross_entropy(z, one_hot, meant)
    )


@pytest.mark.parametrize("ignored", [-100, 255, 0])
def test_ignored_labels_do_not_count(ignored):
    z, (labels, one_hot) = noise(2, 5, 4), classes((2, 5, 4), -1)
    labels[0, 2:] = ignored
    found = measure(z, labels, lite.Loss("cross_entropy", ignore_index=ignored, label_smoothing=0.1))
    assert_matches(found, *cross_entropy(z, one_hot * 0.9 + 0.025, counted=labels != ignored))


def test_a_batch_with_only_ignored_labels_has_no_loss():
    assert_matches(measure(noise(2, 4), [-100, -100], "cross_entropy"), 0, np.zeros((2, 4)))


@pytest.mark.parametrize("form", [list, np.uint8, np.int32, lambda y: y[:, None], lambda y: {"y": y}])
def test_forms_of_class_numbers(form):
    z, (labels, one_hot) = noise(6, 4), classes((6, 4), -1)
    assert_matches(measure(z, form(labels), "cross_entropy"), *cross_entropy(z, one_hot))


def test_one_session_takes_classes_and_soft_labels_in_turn():
    session, (x, labels) = training(linear(), lite.SGD(0)), rows(5)
    losses = [session.train_step(x, y) for y in (labels, np.eye(3, dtype=int)[labels], labels)]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-6)


@pytest.mark.parametrize("scale", [1, 300], ids=["mild", "saturated"])
@pytest.mark.parametrize(
    "tail", ["y = Softmax(z)", "y = LogSoftmax(z)", "s = Softmax(z); y = Flatten(s)", "y = Sigmoid(z)"]
)
def test_cross_entropy_reads_the_logits(tail, scale):
    z, (labels, one_hot) = noise(6, 4) * scale, classes((6, 4), -1)
    assert_matches(measure(z, labels, "cross_entropy", tail), *cross_entropy(z, one_hot))


@pytest.mark.parametrize("scale", [0, 1, 300], ids=["zero", "mild", "saturated"])
@pytest.mark.parametrize("tail", ["y = Identity(z)", "y = Sigmoid(z)"])
def test_binary_cross_entropy(tail, scale):
    z, targets = noise(6, 3) * scale, np.clip(noise(6, 3, seed=1), 0, 1)
    assert_matches(measure(z, targets, "binary_cross_entropy", tail), *binary_cross_entropy(z, targets))


def test_a_vector_of_booleans_labels_a_column_of_logits():
    z, labels = noise(5, 1), noise(5) > 0
    assert_matches(measure(z, labels, "binary_cross_entropy"), *binary_cross_entropy(z, labels[:, None]))


def test_binary_cross_entropy_of_a_softmax_reads_its_probabilities():
    z, (_, one_hot) = noise(6, 2), classes((6, 2), -1)
    assert_matches(measure(z, one_hot, "binary_cross_entropy", "y = Softmax(z)"), *cross_entropy(z, one_hot))


@pytest.mark.parametrize(("shape", "given"), [((4, 3), (4, 3)), ((4, 1), (4,)), ((4,), (4, 1))])
def test_mse_and_l1_never_broadcast(shape, given):
    z, targets = noise(*shape), noise(*given, seed=1)
    error = np.float64(z) - targets.reshape(shape)
    assert_matches(measure(z, targets, "mse"), np.mean(error**2), 2 * error / z.size)
    assert_matches(measure(z, targets, "l1"), np.abs(error).mean(), np.sign(error) / z.size)


@pytest.mark.parametrize("tail", ["y = ReduceMean<keepdims=0>(s)", "y = Identity(s)"])
def test_the_models_own_loss(tail):
    z = noise(4, 3)
    assert_matches(measure(z, None, "model", f"s = Mul(z, z); {tail}"), np.mean(z**2), 2 * z / z.size)


def test_several_outputs():
    z, targets, (labels, one_hot) = noise(6, 4), noise(6, 4, seed=1), classes((6, 4), -1)
    losses = {"y1": "cross_entropy", "y2": lite.Loss("mse", weight=0.25)}
    found = measure(z, {"y2": targets, "y1": labels}, losses, "y1 = Softmax(z); y2 = Neg(z); y3 = Exp(z)")
    loss, gradient = cross_entropy(z, one_hot)
    assert_matches(found, loss + np.mean((z + targets) ** 2) / 4, gradient + (z + targets) / 2 / z.size)


@pytest.mark.parametrize("output", ["z", "Z:0"])
def test_an_inner_tensor(output):
    x, labels = rows(5)
    plain, inner = training(linear()), training(linear("y = Mul(z, gain)", gain=noise(3)), output=output)
    assert inner.compute_gradients(x, labels) == plain.compute_gradients(x, labels)
    assert_near(inner.get_gradients(), plain.get_gradients())
    assert_near(inner.get_predictions(), {"y": plain.get_predictions()["y"] * noise(3)})
