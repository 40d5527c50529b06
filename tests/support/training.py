"""Small models that train, data for them, and a session's state as something to compare."""

import numpy as np

import lite
from tests.support.nets import Net, noise, positive

CLASSES = 3


def linear(tail="y = Identity(z)", batch="N", **tensors):
    """`z` holds the logits."""
    weights = {"w": noise(CLASSES, 4), "b": noise(CLASSES)}
    return Net(f"z = Gemm<transB=1>(x, w, b); {tail}", x=(batch, 4), **weights | tensors)


def classifier(dropout=0.0, side=6):
    """As an exporter leaves one: at batch 1, which a Reshape has baked in."""
    text = """c = Conv<pads=[1,1,1,1]>(x, conv.weight);
        n = BatchNormalization(c, bn.weight, bn.bias, bn.mean, bn.var); r = Tanh(n); p = GlobalAveragePool(r);
        f = Reshape(p, flat); d = Dropout(f, ratio); y = Gemm<transB=1>(d, fc.weight, fc.bias)"""
    weights = {
        "conv.weight": noise(8, 2, 3, 3) / 4,
        "bn.weight": positive(8),
        "bn.bias": noise(8) / 4,
        "bn.mean": noise(8, seed=2) / 4,
        "bn.var": positive(8) + 1,
        "fc.weight": noise(CLASSES, 8),
        "fc.bias": noise(CLASSES),
    }
    # ONNX's text syntax has no dots in names.
    plain = {name.replace(".", "_"): array for name, array in weights.items()}
    net = Net(text.replace(".", "_"), x=(1, 2, side, side), flat=[1, 8], ratio=dropout, **plain)
    dotted = dict(zip(plain, weights))
    for weight in net.proto.graph.initializer:
        weight.name = dotted.get(weight.name, weight.name)
    for node in net.proto.graph.node:
        node.input[:] = [dotted.get(name, name) for name in node.input]
    return net


def images(count, seed=0, side=6):
    """A batch for `classifier`, which can learn it: the class shifts the channels."""
    labels = np.random.default_rng(seed).integers(CLASSES, size=count)
    shifts = np.float32([[1, 0], [0, 1], [-1, -1]])[labels]
    return noise(count, 2, side, side, seed=seed) + shifts[:, :, None, None], labels


def rows(count, seed=0):
    """A batch for `linear`."""
    return noise(count, 4, seed=seed), np.random.default_rng(seed).integers(CLASSES, size=count)


def training(model, optimizer=None, *, context=None, **config):
    """A session in train mode."""
    session = lite.LiteSession(
        bytes(model) if isinstance(model, Net) else model,
        lite.Context(**{"threads": 1} | (context or {})),
        lite.TrainConfig(optimizer=optimizer or lite.SGD(0.1), **config),
    )
    session.train()
    return session


def resumed(path, threads=1):
    session = lite.LiteSession(path, lite.Context(threads=threads))
    session.train()
    return session


def take_steps(session, seeds, size=4):
    return [session.train_step(*images(size, seed)) for seed in seeds]


def whole_state(session, folder):
    """A checkpoint's bytes: weights, moments, gathered gradients and every counter."""
    with open(session.export(folder / "state", "train"), "rb") as file:
        return file.read()


def assert_equal(found, expected):
    """Both are dicts of arrays."""
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name)


def assert_near(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert found[name].shape == array.shape, name
        np.testing.assert_allclose(found[name], array, rtol=2e-5, atol=2e-6, err_msg=name)


def changed(before, after):
    return {name for name, array in before.items() if not np.array_equal(array, after[name])}


def log_softmax(z, axis=-1):
    z = np.asarray(z, np.float64)
    return z - np.logaddexp.reduce(z, axis, keepdims=True)
