"""Whole models on emulated Arm cores, on two threads, against this machine's results."""

import numpy as np
import pytest

import lite
from tests.arm.plans import Plans, assert_near, like, run_here
from tests.arm.tools import CPUS
from tests.support.graphs import relative_error
from tests.support.nets import Fed, Net, noise
from tests.support.training import classifier, images

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("cpu", CPUS)]


def weights(**shapes):
    """Scaled so that activations stay near 1. The first axis is the outputs'."""
    return {
        name: noise(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)
        for seed, (name, shape) in enumerate(shapes.items())
    }


CNN = Net(
    """a = Conv<pads=[1,1,1,1],strides=[2,2]>(x, stem, bias); b = Relu(a);
    c = MaxPool<kernel_shape=[2,2],strides=[2,2]>(b); d = Conv(c, expand); e = Clip(d, low, high);
    f = Conv<pads=[1,1,1,1],group=72>(e, each); g = Clip(f, low, high); h = Conv(g, project); i = Add(h, c);
    j = Conv<pads=[1,1,1,1]>(i, wide); k = Relu(j); l = GlobalAveragePool(k); m = Flatten(l);
    y = Gemm<transB=1>(m, head)""",
    x=("N", 3, 44, 44),
    low=0.0,
    high=6.0,
    **weights(stem=(24, 3, 3, 3), bias=(24,), expand=(72, 24, 1, 1), each=(72, 1, 3, 3)),
    **weights(project=(24, 72, 1, 1), wide=(70, 24, 3, 3), head=(10, 70)),
)
TRANSFORMER = Net(
    """e = Gather(table, ids); n = LayerNormalization(e, scale, shift);
    q = Gemm<transB=1>(n, wq); k = Gemm<transB=1>(n, wk); v = Gemm<transB=1>(n, wv);
    qr = Reshape(q, heads); kr = Reshape(k, heads); vr = Reshape(v, heads);
    qt = Transpose<perm=[1,0,2]>(qr); kt = Transpose<perm=[1,2,0]>(kr); vt = Transpose<perm=[1,0,2]>(vr);
    s = MatMul(qt, kt); t = Div(s, root); p = Softmax(t); a = MatMul(p, vt); b = Transpose<perm=[1,0,2]>(a);
    c = Reshape(b, flat); r = Add(c, e); m = LayerNormalization(r, scale, shift);
    u = Gemm<transB=1>(m, up); g = Gelu(u); d = Gemm<transB=1>(g, down); y = Add(d, r)""",
    opset=20,
    ids=Fed(np.random.default_rng(0).integers(50, size=23)),
    table=noise(50, 64),
    heads=[23, 4, 16],
    flat=[23, 64],
    root=4.0,
    **weights(scale=(64,), shift=(64,), wq=(64, 64), wk=(64, 64), wv=(64, 64), up=(256, 64), down=(64, 256)),
)


@pytest.fixture
def plans(arm_build, tmp_path):
    return Plans(arm_build, tmp_path)


@pytest.mark.parametrize("net", [CNN, TRANSFORMER], ids=["cnn", "transformer"])
def test_float_models(plans, net, cpu):
    for precision in "fp32", "fp16":
        plans.add(precision, bytes(net), net.feeds(), precision=precision)
    found, expected = plans.run(cpu, threads=2), run_here(bytes(net), net.feeds())["y"]
    assert_near(found["fp32"]["y"], expected, "y")
    assert 1e-5 < relative_error(like(expected, found["fp16"]["y"]), expected) < 5e-3


def test_an_int8_cnn(plans, cpu):
    """Every layer is in integers, so not even one step's difference is due."""
    model = lite.quantize(bytes(CNN), "static", CNN.feeds(N=8)["x"])
    plans.add("int8", model, CNN.feeds())
    assert_near(plans.run(cpu, threads=2)["int8"]["y"], run_here(model, CNN.feeds())["y"], "y", 0)


@pytest.mark.parametrize("optimizer", [lite.SGD(0.1, momentum=0.9), lite.AdamW(0.01)], ids=["sgd", "adamw"])
def test_training(plans, optimizer, cpu):
    model = bytes(classifier(dropout=0.25))
    config = lite.TrainConfig(optimizer=optimizer, batch_norm="train", clip_norm=1.0)
    batches = [images(8, seed) for seed in range(3)]
    with lite.LiteSession(model, lite.Context(threads=1), config) as session:
        session.train()
        losses = [session.train_step(*batch) for batch in batches]
        expected = session.get_weights() | {"loss": np.array(losses[-1], np.float32)}
    plans.add("train", model, *({"x": x, "labels": labels} for x, labels in batches), train=config)
    found = plans.run(cpu, threads=2)["train"]
    for name, array in expected.items():
        assert_near(found[name], array, name)
