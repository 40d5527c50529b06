"""Calls across subgraphs, as branches and loops."""

import numpy as np
import pytest

import lite
from tests.support.ms_files import MsFile

W = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(6, 2, 4)).astype(np.float32)


def begun(shape=(2, 4)):
    f = MsFile()
    return f, f.begin(0, [f.tensor(shape=shape, name="x")])[0]


def finished(f, index):
    """With a last subgraph that negates its argument."""
    return lite.convert(f.to_bytes([f.node("Neg", *f.block(index, 1), into=[f.tensor(name="y")])]))


def is_positive(f, x):
    return f.node("Greater", f.node("ReduceFusion", x, mode=4), f.weight(0.0))


def nested():
    f, x = begun()
    zero, one = f.weight(0), f.weight(1)
    f.jump((1, zero, x, f.weight(W, "w")))
    i, x, w = f.block(1, 3)
    f.jump((2, i, zero, x, w), (8, x), on=f.node("Less", i, f.weight(3)))
    i, j, x, w = f.block(2, 4)
    f.jump((3, i, j, x, w), (4, i, x, w), on=f.node("LessEqual", j, i))
    i, j, x, w = f.block(3, 4)
    y = f.node("MatMulFusion", x, w, activation_type=10)
    f.jump((2, i, f.node("AddFusion", j, one), y, w))
    i, x, w = f.block(4, 3)
    f.jump((5, i, x, w), (6, i, x, w), on=is_positive(f, x))
    for index, op in ((5, "Sin"), (6, "Cos")):
        i, x, w = f.block(index, 3)
        f.jump((7, i, f.node(op, x), w))
    i, x, w = f.block(7, 3)
    f.jump((1, f.node("AddFusion", i, one), x, w))
    return finished(f, 8)


def test_a_loop_holds_a_loop_and_a_branch():
    with lite.LiteSession(nested().to_bytes()) as session:
        for x in X:
            y = x
            for i in range(3):
                for _ in range(i + 1):
                    y = np.tanh(y @ W)
                y = np.sin(y) if y.sum() > 0 else np.cos(y)
            np.testing.assert_allclose(session.run({"x": x})["y"], -y, atol=1e-4)


def test_what_follows_a_loop_is_outside_it():
    assert [node.op for node in nested().graph.nodes][-2:] == ["loop", "neg"]


def test_a_branch_in_a_loops_test_and_an_exit_on_true():
    f, x = begun(())
    f.jump((1, x))
    (x,) = f.block(1, 1)
    f.jump((3, x, x), (2, x), on=is_positive(f, x))
    (x,) = f.block(2, 1)
    f.jump((3, x, f.node("Square", x)))
    x, size = f.block(3, 2)
    f.jump((5, x), (4, x), on=f.node("Greater", size, f.weight(20.0)))
    (x,) = f.block(4, 1)
    f.jump((1, f.node("AddFusion", x, x)))
    with lite.LiteSession(finished(f, 5)) as session:
        assert [session.run({"x": np.float32(x)})["y"] for x in (1, -1, 30)] == [-32, 8, -30]


@pytest.mark.parametrize("shape", [(6, 2, 4), (-1, -1, 4)])
def test_a_loop_reads_one_list_and_fills_another(shape):
    f, x = begun(shape)
    unknown, zero = f.weight([-1]), f.weight(0)
    count = f.node("Gather", f.node("Shape", x), zero, zero)
    lists = f.node("TensorListFromTensor", x, unknown), f.node("TensorListReserve", unknown, count)
    f.jump((1, zero, count, *lists))
    i, count, rows, filled = given = f.block(1, 4)
    f.jump((2, *given), (3, filled), on=f.node("Less", i, count))
    i, count, rows, filled = f.block(2, 4)
    filled = f.node(
        "TensorListSetItem", filled, i, f.node("Sin", f.node("TensorListGetItem", rows, i, unknown))
    )
    f.jump((1, f.node("AddFusion", i, f.weight(1)), count, rows, filled))
    f.jump((4, f.node("TensorListStack", *f.block(3, 1), unknown)))
    with lite.LiteSession(finished(f, 4).to_bytes()) as session:
        np.testing.assert_allclose(session.run({"x": X})["y"], -np.sin(X), atol=1e-6)


def test_a_call_that_returns_is_inlined():
    f, x = begun()
    y = f.node("Abs", f.jump((1, f.jump((1, x)))), into=[f.tensor(name="y")])
    f.node("Sin", *f.block(1, 1))
    with lite.LiteSession(lite.convert(f.to_bytes([y]))) as session:
        np.testing.assert_allclose(session.run({"x": X[0]})["y"], abs(np.sin(np.sin(X[0]))), atol=1e-6)


def test_recursion_is_refused():
    f, x = begun()
    y = f.node("Abs", f.jump((1, x)))
    f.node("Sin", f.jump((1, *f.block(1, 1))))
    with pytest.raises(lite.UnsupportedError, match="recursion"):
        lite.convert(f.to_bytes([y]))


def test_a_loop_with_no_exit_is_refused():
    f, x = begun()
    f.jump((1, x))
    f.jump((1, *f.block(1, 1)))
    with pytest.raises(lite.UnsupportedError, match="no one way out"):
        finished(f, 2)
