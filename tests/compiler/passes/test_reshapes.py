"""Nodes that reshapes stand between are fused all the same, and give the references' results."""

import math

import numpy as np
import pytest

from tests.support.graphs import build, evaluate, parameter
from tests.support.nets import noise, positive
from tests.support.running import Compiled


def kernels_of(function, *shape):
    """The kernels that a run takes, once its result has been checked."""
    feeds = {"x": noise(*shape)}
    graph = build(function, feeds).graph
    compiled = Compiled(graph, feeds)
    np.testing.assert_allclose(compiled.run()["y0"], evaluate(graph, feeds)["y0"], rtol=1e-4, atol=1e-4)
    return " ".join(step.kernel.name.lower() for step in compiled.program.steps)


def weight(*shape):
    return parameter(noise(*shape), f"w{shape}")


def norm(b, x, axis):
    size = x.shape[axis]
    return b.op("batch_norm", x, *[weight(size)] * 3, parameter(positive(size), "variance"), axis=axis)


def linear(b, x):
    return b.op("matmul", x, weight(x.shape[-1], x.shape[-1]))


def test_a_linear_layer_takes_in_what_follows_a_reshape():
    def function(b, x):
        y = b.op("reshape", norm(b, b.op("reshape", linear(b, x), (6, 4)), 1), (2, 3, 4))
        y = b.op("reshape", linear(b, b.op("reshape", b.op("relu", y), (6, 4))), (2, 3, 4))
        return b.op("tanh", b.op("add", x, b.op("add", weight(4), y)))

    assert kernels_of(function, 2, 3, 4) == "linear linear"


@pytest.mark.parametrize(
    ("shape", "then"),
    [
        ((4, 4, 4), lambda b, y: norm(b, y, 1)),
        ((8, 8), lambda b, y: norm(b, y, 1)),
        ((4, 4, 4), lambda b, y: b.op("add", y, weight(4, 4))),
        ((4, 4, 4), lambda b, y: b.op("add", weight(2, 4, 4, 4), y)),
        ((4, 4, 4), lambda b, y: b.op("add", b.op("relu", y), y)),
    ],
)
def test_what_needs_the_new_axes_stays_behind_the_reshape(shape, then):
    assert kernels_of(lambda b, x: then(b, b.op("reshape", linear(b, x), shape)), 16, 4) != "linear"


def test_cutting_an_image_into_patches_is_one_copy():
    def function(b, x):
        planes = b.op("transpose", x, perm=(0, 3, 1, 2))
        patches = b.op("transpose", b.op("reshape", planes, (5 * 2, 2, 3, 2)), perm=(0, 2, 1, 3))
        return b.op("transpose", b.op("reshape", patches, (1, 5, 6, 4)), perm=(0, 3, 2, 1))

    assert kernels_of(function, 1, 4, 6, 5) == "copy"


@pytest.mark.parametrize("seed", range(40))
def test_any_chain_of_reshapes_and_transposes_is_right(seed):
    rng, factors = np.random.default_rng(seed), [2, 2, 2, 3, 3, 5, 1]

    def function(b, x):
        for _ in range(4):
            cuts = np.sort(rng.integers(0, len(factors), rng.integers(1, 5)))
            shape = [int(math.prod(part)) for part in np.split(rng.permutation(factors), cuts)]
            x = b.op("transpose", b.op("reshape", x, shape), perm=rng.permutation(len(shape)).tolist())
        return x

    assert set(kernels_of(function, 360).split()) == {"copy"}


@pytest.mark.parametrize(("groups", "expected"), [(1, "layer_norm channel_affine"), (2, None)])
def test_a_group_norm_of_one_group_stays_channels_last(groups, expected):
    def function(b, x):
        planes = b.op("transpose", x, perm=(0, 3, 1, 2))
        normal = b.op("layer_norm", b.op("reshape", planes, (2, groups, -1)), axis=2)
        y = b.op(
            "add", b.op("mul", b.op("reshape", normal, planes.shape), weight(16, 1, 1)), weight(16, 1, 1)
        )
        return b.op("transpose", b.op("silu", y), perm=(0, 2, 3, 1))

    found = kernels_of(function, 2, 3, 5, 16)
    assert found == expected if expected else found.startswith("copy layer_norm")


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_norm_that_follows_no_layer_is_prepared_and_takes_in_its_activation(activation):
    assert kernels_of(lambda b, x: b.op(activation, norm(b, x, 1)), 301, 19) == "channel_affine"


def test_padding_by_nothing_is_dropped():
    assert kernels_of(lambda b, x: b.op("relu", b.op("pad", x, [0] * 4)), 3, 4) == "unary"
