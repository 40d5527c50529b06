"""The walk that applies the gradient rules."""

import numpy as np
import pytest

from lite import UnsupportedError
from lite.graph import Builder, Graph, Value
from lite.train.autodiff import add_gradients
from tests.support.graphs import evaluate

FLOAT32 = np.dtype(np.float32)


def scalars(names):
    return [Value(FLOAT32, (), name) for name in names]


def test_values_on_the_way_to_the_loss_have_gradients_too():
    b, (x,) = Builder(), scalars("x")
    square = b.op("mul", x, x)
    loss = b.op("mul", square, 5)
    gradients = add_gradients(b, loss, [x, square, loss])
    found = evaluate(Graph([x], b.nodes, gradients), {"x": 3.0})
    assert found == {x: 30, square: 5, loss: 1}


def test_what_the_loss_does_not_vary_with_is_left_out():
    b, (x, unused, compared, floored) = Builder(), scalars("abcd")
    b.op("exp", unused)
    loss = b.op("where", b.op("less", compared, x), x, b.op("floor", floored))
    assert list(add_gradients(b, loss, [x, unused, compared, floored])) == [x]


def test_nothing_is_added_for_the_nodes_before_what_is_wanted():
    b, (x, weight) = Builder(), scalars("xw")
    b.sources = ("frozen",)
    hidden = b.op("tanh", x)
    b.sources = ("head",)
    loss = b.op("mul", hidden, weight)
    add_gradients(b, loss, [weight])
    assert {node.name for node in b.nodes[2:]} == {"head"}


def test_every_op_without_a_gradient_is_named_at_once():
    b, (x,) = Builder(), scalars("x")
    y = x
    for name in ("first", "second"):
        b.sources = (name,)
        y = b.op("reduce_sum", b.op("range", y, 9, 1), axes=(0,), keep_dims=False)
    with pytest.raises(UnsupportedError, match="a gradient through range") as raised:
        add_gradients(b, y, [x])
    assert "first" in str(raised.value) and "second" in str(raised.value)
