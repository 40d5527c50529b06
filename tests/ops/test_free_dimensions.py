"""Gradients of graphs whose sizes are not known when they are differentiated."""

from itertools import product

import numpy as np
import pytest

from lite.graph import Dim
from tests.support.gradients import GradientCheck
from tests.support.graphs import build, parameter

N, M, H, W = map(Dim.symbol, "NMHW")


def weight(*shape):
    return parameter(np.random.default_rng(shape).standard_normal(shape, np.float32), f"w{shape}")


def check(function, shapes, **sizes):
    rng = np.random.default_rng(0)
    shapes = {f"x{i}": shape for i, shape in enumerate(shapes)}
    feeds = {
        name: rng.standard_normal([sizes.get(str(n), n) for n in shape], np.float32)
        for name, shape in shapes.items()
    }
    gradients = GradientCheck(build(function, feeds, shapes), feeds)
    for optimize in (True, False):
        gradients.check(gradients.compile(optimize).run())


BROADCASTS = {
    "free and free": (lambda b, x, y: b.op("mul", x, y), [(N, 5), (M, 5)]),
    "several axes": (lambda b, x, y: b.op("mul", x, y), [(N, 2, M, N), (M, 1, N, M)]),
    "fewer axes": (lambda b, x, y: b.op("maximum", x, y), [(2, N, 5), (M, 1)]),
    "free and fixed": (lambda b, x, y: b.op("sub", b.op("mul", x, weight(3, 3)), y), [(N, M), (M,)]),
    "where": (lambda b, x, y: b.op("where", b.op("less", x, y), x, y), [(N, 5), (M, 5)]),
    "stacks": (lambda b, x, y: b.op("matmul", x, y), [(N, 2, 5), (M, 5, 4)]),
    "expand": (lambda b, x, y: b.op("expand", x, b.op("shape", y)), [(N, 5), (M, 5)]),
    "images": (
        lambda b, x, y: b.op("mul", b.op("conv", x, weight(4, 2, 1, 1)), b.op("max_pool", y, kernel=(1, 1))),
        [(N, 2, M, 3), (M, 4, N, 3)],
    ),
}


@pytest.mark.parametrize(("n", "m"), list(product((1, 3), repeat=2)))
@pytest.mark.parametrize("name", BROADCASTS)
def test_a_free_dimension_may_turn_out_to_broadcast(name, n, m):
    check(*BROADCASTS[name], N=n, M=m)


HALVING = {"strides": (2, 2), "pads": (1, 1, 1, 1)}
SAME = {"strides": (2, 3), "padding": "same_upper"}
LAYERS = {
    "conv": lambda b, x: b.op("conv", x, weight(5, 4, 3, 3), weight(5), **HALVING),
    "same conv": lambda b, x: b.op("conv", x, weight(5, 4, 3, 2), **SAME),
    "same conv at stride 1": lambda b, x: b.op("conv", x, weight(5, 4, 2, 4), padding="same_lower"),
    "depthwise": lambda b, x: b.op("conv", x, weight(4, 1, 3, 3), groups=4, **SAME),
    "transposed": lambda b, x: b.op("conv_transpose", x, weight(4, 3, 3, 3), **HALVING),
    "same transposed": lambda b, x: b.op("conv_transpose", x, weight(4, 1, 3, 3), groups=4, **SAME),
    "pool": lambda b, x: b.op("average_pool", x, kernel=(3, 3), ceil_mode=True, **HALVING),
    "mean": lambda b, x: b.op("reduce_mean", x, axes=(0, 2, -1), keep_dims=False),
    "max": lambda b, x: b.op("reduce_max", x, axes=(2,)),
    "linear": lambda b, x: b.op("matmul", b.op("transpose", x, perm=(0, 2, 3, 1)), weight(4, 3), weight(3)),
    "layer norm": lambda b, x: b.op("layer_norm", x, axis=1),
    "batch norm": lambda b, x: b.op(
        "batch_norm", x, *[weight(4)] * 3, b.op("exp", b.op("squeeze", weight(1, 4), axes=(0,)))
    ),
    "sequence": lambda b, x: b.op("reshape", b.op("conv", x, weight(3, 4, 1, 1)), [0, 0, -1]),
    "slice": lambda b, x: b.op("slice", x, [-2, -1], [99, -99], axes=(2, 3), steps=(1, -2)),
    "concat": lambda b, x: b.op("concat", x, b.op("max_pool", x, kernel=(1, 1), strides=(2, 1)), x, axis=-2),
    "pad": lambda b, x: b.op("pad", x, [0, 0, 2, -1, 1, 0, -1, 2], weight()),
    "gather": lambda b, x: b.op("gather", x, [-1, 0, 0], axis=2),
    "positions": lambda b, x: b.op(
        "mul", x, b.op("gather", weight(9), b.op("range", 0, b.op("gather", b.op("shape", x), 3), 1))
    ),
}


@pytest.mark.parametrize("sizes", [(1, 1, 1), (2, 5, 8), (3, 6, 7)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_free_batch_and_image_sizes(name, sizes):
    check(LAYERS[name], [(N, 4, H, W)], **dict(zip("NHW", sizes)))
