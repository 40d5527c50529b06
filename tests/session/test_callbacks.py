import numpy as np
import pytest
from onnx import helper

import lite
from tests.support.graphs import evaluate
from tests.support.nets import assert_same
from tests.support.random_graphs import random_feeds, random_model


def assert_still_works(net, session):
    assert_same(session.run(net.feeds()), net.expected(net.feeds()))


def test_every_node_is_seen_in_order(session):
    events = []
    session.run_graph(
        before=lambda node, *_: events.append(("before", *node)),
        after=lambda node, *_: events.append(("after", *node)),
    )
    nodes = zip("CNRPFY", ["conv", "batch_norm", "relu", "reduce_mean", "flatten", "matmul"])
    assert events == [(when, *node) for node in nodes for when in ("before", "after")]


def test_tensors_have_the_sources_names_and_layout(net, session):
    net.proto.graph.output.extend(map(helper.make_empty_tensor_value_info, "cnrpf"))
    expected, seen = net.expected(net.feeds()) | net.feeds() | session.model.weights, []
    session.run_graph(after=lambda node, ins, outs: seen.extend((t.name, t.data.copy()) for t in ins + outs))
    assert {name for name, _ in seen} == set(expected)
    for name, array in seen:
        assert_same({name: array}, {name: expected[name]})


@pytest.mark.parametrize("seed", range(60))
def test_inputs_are_intact_after_their_node(seed):
    model = random_model(seed)
    session, feeds, held = lite.LiteSession(model, lite.Context(threads=1)), random_feeds(model, 0), []

    def before(node, inputs, outputs):
        held[:] = [tensor.data.copy() for tensor in inputs]

    def after(node, inputs, outputs):
        for tensor, array in zip(inputs, held, strict=True):
            np.testing.assert_array_equal(tensor.data, array)

    session.run(feeds)
    session.run_graph(before, after)
    y = session.get_output_by_tensor_name("y0").data
    assert_same({"y": y}, {"y": evaluate(model.graph, feeds)["y0"].astype(np.float32)})


def test_weights_are_read_only(session):
    writable = {}
    session.run_graph(
        after=lambda node, ins, outs: writable.update({t.name: t.data.flags.writeable for t in ins})
    )
    assert not any(writable[name] for name in session.model.weights)


@pytest.mark.parametrize("answer", [False, np.False_])
@pytest.mark.parametrize("when", ["before", "after"])
def test_false_cancels(net, session, when, answer):
    seen = []

    def callback(node, inputs, outputs):
        seen.append(node.name)
        return answer if node.name == "R" else True

    with pytest.raises(lite.Cancelled, match="node 'R'"):
        session.run_graph(**{when: callback})
    assert seen == ["C", "N", "R"]
    assert_still_works(net, session)


@pytest.mark.parametrize("answer", [0, "", np.zeros(3)], ids=repr)
def test_what_a_lambda_happens_to_return_does_not_cancel(session, answer):
    seen = {}
    session.run_graph(after=lambda node, *_: seen.setdefault(node.name, answer))
    assert "Y" in seen


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_passes_through(net, session, error):
    def fail(*_):
        raise error

    with pytest.raises(error):
        session.run_graph(after=fail)
    assert_still_works(net, session)


def test_a_callback_cannot_reenter(net, session):
    for call in (
        lambda: session.run(net.feeds()),
        session.run_graph,
        lambda: session.resize({}),
        session.close,
    ):
        with pytest.raises(lite.StateError, match="callback"):
            session.run_graph(before=lambda *_, call=call: call())
        assert_still_works(net, session)
