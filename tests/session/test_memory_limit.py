import pytest

import lite
from tests.support.nets import Net, assert_same, noise


def test_the_limit_is_exact_and_survivable(net):
    feeds = net.feeds(N=20)
    unlimited = net.session()
    unlimited.run(feeds)
    need = unlimited.memory_usage().total
    assert_same(net.session(memory_limit=need).run(feeds), net.expected(feeds))

    session = net.session(memory_limit=need - 1)
    with pytest.raises(lite.ResourceError, match=f"{need:,} bytes.*{need - 1:,}"):
        session.run(feeds)
    assert_same(session.run(net.feeds()), net.expected(net.feeds()))
    assert session.memory_usage().total < need


def test_weights_count(net):
    with pytest.raises(lite.ResourceError, match="memory_limit"):
        net.session(memory_limit=1000)


def test_a_model_that_does_not_fit_leaves_the_old_one_working():
    """Packing the new weights makes the shared arena shrink, before the new tensors turn out not to fit."""
    net = Net("a = Tanh(x); y = Softmax(a)", x=(100, 100))
    session = net.session(memory_limit=130_000)
    with pytest.raises(lite.ResourceError):
        session.compile_graph(bytes(Net("y = MatMul(x, w)", x=(100, 160), w=noise(160, 160))))
    assert_same(session.run(net.feeds()), net.expected(net.feeds()))


def test_callbacks_that_do_not_fit_leave_the_session_working():
    """Unfused, the two inner tensors no longer share memory."""
    net = Net("a = Tanh(x); b = Neg(a); y = Softmax(b)", x=(100, 100))
    session = net.session(memory_limit=130_000)
    with pytest.raises(lite.ResourceError):
        session.run_graph(after=lambda *_: None)
    assert_same(session.run(net.feeds()), net.expected(net.feeds()))


@pytest.mark.parametrize("op", ["Neg", "ReduceSum", "Shape"])
def test_an_impossible_size_is_a_resource_error(op):
    net = Net(f"y = {op}(x)", x=("H", "W"))
    session = net.session()
    with pytest.raises(lite.ResourceError):
        session.resize({"x": [2**40, 2**40]})
    with pytest.raises(lite.ResourceError):
        lite.convert(bytes(net), input_shapes={"x": [2**40, 2**40]})
    assert_same(session.run(net.feeds()), net.expected(net.feeds()))
