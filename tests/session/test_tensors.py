import gc

import numpy as np
import pytest

import lite
from tests.support.nets import Net, assert_same, noise, small_cnn


def outputs(session):
    return {name: tensor.data for name, tensor in session.get_outputs().items()}


def test_tensors_are_views_of_the_sessions_memory(net, session):
    (x,), y = session.get_inputs(), session.get_output_by_tensor_name("y")
    assert (x.name, x.dtype, x.shape, y.shape) == ("x", np.float32, (2, 3, 8, 8), (2, 5))
    source, result = session.get_input_by_tensor_name("x").data, y.data
    for seed in 1, 2:
        source[...] = noise(*x.shape, seed=seed)
        session.run_graph()
        assert_same({"y": result}, net.expected({"x": x.data}))


def test_assigning_data_copies_and_checks():
    (x,) = Net("y = Neg(x)", x=(2,)).session().get_inputs()
    view = x.data
    x.data = [1, 2]
    with pytest.raises(lite.InputError, match=r"\[2\], but \[1\]"):
        x.data = [3]
    assert view.tolist() == [1, 2]


def test_outputs_by_name_and_by_node():
    session = Net("y1, y0 = Split(x); y2 = Neg(y0)", x=(4,)).session()
    assert session.get_output_tensor_names() == list(session.get_outputs()) == ["y1", "y0", "y2"]
    assert [tensor.name for tensor in session.get_outputs_by_node_name("Y1")] == ["y1", "y0"]


def test_free_dimensions_need_a_resize(net):
    session = net.session()
    (x,) = session.get_inputs()
    assert x.shape == ("N", 3, 8, 8)
    for call in session.run_graph, lambda: session.run_graph(after=print), lambda: x.data:
        with pytest.raises(lite.StateError, match="resize"):
            call()
    session.resize({"x": np.array([4, 3, 8, 8])})
    assert (x.shape, outputs(session)["y"].shape) == ((4, 3, 8, 8), (4, 5))


def test_resize_changes_fixed_sizes_too():
    session = small_cnn((1, 3, 8, 8)).session()
    for shape in (2, 3, 8, 8), (3, 3, 5, 9), (1, 3, 8, 8):
        session.resize({"x": shape})
        session.get_inputs()[0].data = noise(*shape)
        session.run_graph()
        assert_same(outputs(session), small_cnn(shape).expected({"x": noise(*shape)}))


def test_resize_carries_the_other_inputs_along():
    session = Net("s = Add(a, b); y = Mul(s, c)", a=("N", 1), b=("N", 1), c=("S",)).session()
    with pytest.raises(lite.InputError, match=r"\['c'\] have free dimensions"):
        session.resize({"a": [2, 1]})
    session.resize({"a": [2, 1], "c": [3]})
    a, b, c = session.get_inputs()
    c.data = [1, 2, 3]
    session.resize({"a": [4, 3]})
    assert (a.shape, b.shape, c.data.tolist()) == ((4, 3), (4, 1), [1, 2, 3])


def test_stale_views_are_harmless(net, session):
    (x,) = session.get_inputs()
    views = [x.data, outputs(session)["y"]]
    session.run_graph(after=lambda node, inputs, outputs: views.append(outputs[0].data))
    feeds = net.feeds(N=50)
    session.resize({"x": feeds["x"].shape})
    x.data = feeds["x"]
    for view in views:
        view[...] = 7
    session.run_graph()
    assert_same(outputs(session), net.expected(feeds))
    session.close()
    gc.collect()
    assert all((view == 7).all() for view in views)
    assert repr(x) == "Tensor('x', closed)"
    with pytest.raises(lite.StateError, match="closed"):
        _ = x.data
