"""Gradients at ties and bounds, where there is no derivative. They are PyTorch's."""

from math import inf

import numpy as np
import pytest

from tests.support.gradients import gradient_graph
from tests.support.graphs import build
from tests.support.running import Compiled

# The op and its attributes, its inputs, and the gradient of its outputs' sum by each.
KINKS = {
    "relu": ({}, [[-1, -0.0, 0, 1e-30]], [[0, 0, 0, 1]]),
    # As hardtanh, which is what ReLU6 is exported from; torch.clamp lets the bounds through.
    "clip": ({"low": 0.0, "high": 6.0}, [[-1, 0, 3, 6, 7]], [[0, 0, 1, 0, 0]]),
    "leaky_relu": ({"alpha": 0.25}, [[-1, 0, 1]], [[0.25, 0.25, 1]]),
    "hard_sigmoid": ({"alpha": 0.25}, [[-3, -2, 0, 2, 3]], [[0, 0, 0.25, 0, 0]]),
    "hard_swish": ({}, [[-4, -3, 0, 3, 4]], [[0, 0, 0.5, 1, 1]]),
    "abs": ({}, [[-1, -0.0, 0, 1]], [[-1, 0, 0, 1]]),
    "sqrt": ({}, [[0, 4]], [[inf, 0.25]]),
    "maximum": ({}, [[1, 2, 3, -inf], [2, 2, 2, -inf]], [[0, 0.5, 1, 0.5], [1, 0.5, 0, 0.5]]),
    "minimum": ({}, [[1, 2, 3], [2]], [[1, 0.5, 0], [1.5]]),
    "pow": ({}, [[0, 0, 0, 1], [0, 1, 2, 0]], [[0, 1, 0, 0], [0, 0, 0, 0]]),
    # As amax and amin, which share the gradient out.
    "reduce_max": ({"axes": (1,)}, [[[2, 1, 2], [0, 1, 0]]], [[[0.5, 0, 0.5], [0, 1, 0]]]),
    "reduce_min": ({"axes": (0, 1)}, [[[0, 1, 0], [0, 1, 0]]], [[[0.25, 0, 0.25], [0.25, 0, 0.25]]]),
    # The first of the equal maxima in each window takes it all.
    "max_pool": (
        {"kernel": (2, 2)},
        [[[[[0, 1, 1], [1, 1, 0], [0, 1, 1]]]]],
        [[[[[0, 2, 0], [1, 1, 0], [0, 0, 0]]]]],
    ),
    "softmax": ({}, [[0, -inf]], [[0, 0]]),
    "log_softmax": ({}, [[0, -inf]], [[-1, 1]]),
}


def gradients(name, attrs, inputs, optimize=True):
    feeds = {f"x{i}": np.array(x, np.float32) for i, x in enumerate(inputs)}
    graph = build(lambda b, *values: b.op(name, *values, **attrs), feeds).graph
    factors = {"y0_factors": np.ones(graph.outputs["y0"].shape)}
    found = Compiled(gradient_graph(graph), feeds | factors, optimize).run()
    return [found[name].tolist() for name in feeds]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", KINKS)
def test_kink(name, optimize, isa):
    attrs, inputs, expected = KINKS[name]
    assert gradients(name, attrs, inputs, optimize) == expected


@pytest.mark.parametrize("name", ["hard_swish", "silu", "gelu", "gelu_tanh"])
def test_a_gate_is_shut_or_open_far_from_zero(name, isa):
    (found,) = gradients(name, {}, [[-1e10, -200, 200, 1e10]])
    assert found == pytest.approx([0, 0, 1, 1], abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINKS)
def test_the_conventions_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    function = {
        "clip": functional.relu6,
        "leaky_relu": lambda x: functional.leaky_relu(x, 0.25),
        "hard_sigmoid": lambda x: functional.hardsigmoid(1.5 * x),
        "hard_swish": functional.hardswish,
        "reduce_max": lambda x: x.amax(1),
        "reduce_min": torch.amin,
        "max_pool": lambda x: functional.max_pool2d(x, 2, 1),
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
    }.get(name) or getattr(torch, name)
    _, inputs, expected = KINKS[name]
    tensors = [torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in inputs]
    function(*tensors).sum().backward()
    assert [tensor.grad.tolist() for tensor in tensors] == expected
