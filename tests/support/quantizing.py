"""Small models to quantize, and measures of the result."""

from collections import Counter

import numpy as np

import lite
from tests.support.nets import Net, noise, positive


def residual_net(batch="N"):
    text = """c = Conv<pads=[1,1,1,1]>(x, w); n = BatchNormalization(c, scale, bias, mean, variance);
        r = Relu(n); m = MaxPool<kernel_shape=[2,2]>(r);
        d = Conv<pads=[1,1,1,1],group=8>(m, depthwise, offset); s = Add(d, m); t = Relu(s);
        p = GlobalAveragePool(t); f = Flatten(p); y = Gemm<transB=1>(f, head, shift)"""
    norm = {"scale": positive(8), "bias": noise(8), "mean": noise(8, seed=2), "variance": positive(8)}
    return Net(
        text,
        x=(batch, 3, "H", "W") if batch == "N" else (batch, 3, 6, 6),
        w=noise(8, 3, 3, 3) / 5,
        depthwise=noise(8, 1, 3, 3) / 3,
        offset=noise(8, seed=3),
        head=noise(5, 8) / 3,
        shift=noise(5),
        **norm,
    )


def mlp(**weights):
    weights = {"w1": noise(40, 33) / 6, "b1": noise(33), "w2": noise(4, 33) / 6, "b2": noise(4)} | weights
    text = "p = MatMul(x, w1); h = Add(p, b1); r = Relu(h); y = Gemm<transB=1>(r, w2, b2)"
    return Net(text, x=("N", 40), **weights)


def run(model, feeds):
    with lite.LiteSession(model, lite.Context(threads=1)) as session:
        return session.run(feeds)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def ops(model):
    return Counter(node.op for node in model.graph.nodes)


def grids(model):
    """The scale and the zero point of each quantized activation, by its name."""
    return {
        node.inputs[0].name: tuple(value.data.item() for value in node.inputs[1:])
        for node in model.graph.nodes
        if node.op == "quantize" and not node.output.is_fixed
    }
