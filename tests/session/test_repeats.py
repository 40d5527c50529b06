"""A plain `run` or `run_graph` is repeated by a short way. These are the things that must interrupt that."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, assert_same, noise


def repeating(session):
    session.run_graph()
    session.run_graph()
    return session


def outputs(session):
    return {name: tensor.data.copy() for name, tensor in session.get_outputs().items()}


def test_repeats_see_new_inputs_and_shapes(net, session):
    for batch in 2, 3, 2:
        x = noise(batch, *net.feeds()["x"].shape[1:])
        repeating(session).resize({"x": x.shape})
        for feed in x, -x:
            session.get_inputs()[0].data = feed
            session.run_graph()
            assert_same(outputs(session), net.expected({"x": feed}))


def test_repeats_see_a_new_model():
    session = repeating(Net("y = Neg(x)", x=(3,)).session())
    session.compile_graph(bytes(Net("y = Add(x, x)", x=(3,))))
    session.get_inputs()[0].data = noise(3)
    session.run_graph()
    assert_same(outputs(session), {"y": 2 * noise(3)})


def test_a_repeat_that_fails_names_its_cause():
    session = repeating(Net("y = Gather(x, i)", x=(3,), i=Fed(np.array([0]))).session())
    x, index = session.get_inputs()
    x.data, index.data = [4, 5, 6], [7]
    with pytest.raises(lite.InputError, match="index 7 is out of range"):
        session.run_graph()
    index.data = [2]
    session.run_graph()
    assert outputs(session)["y"].tolist() == [6]


def test_callbacks_come_after_repeats_and_cannot_repeat(session):
    with pytest.raises(lite.StateError, match="callback"):
        repeating(session).run_graph(before=lambda *_: session.run_graph())


def test_an_executors_sessions_do_not_repeat_each_other():
    with lite.Executor(lite.Context(threads=1)) as executor:
        nets = Net("y = Neg(x)", x=(3,)), Net("y = Abs(x)", x=(3,))
        first, second = (executor.session(executor.load(bytes(net))) for net in nets)
        second.get_inputs()[0].data = noise(3)
        repeating(first)
        second.run_graph()
        assert_same(outputs(second), {"y": abs(noise(3))})


def test_other_threads_take_turns_with_repeats_until_it_closes(net, session):
    def repeat():
        while True:
            session.run_graph()

    feeds = [{"x": noise(batch, *net.feeds()["x"].shape[1:])} for batch in (1, 2, 2, 5)]
    expected = list(map(net.expected, feeds))
    with ThreadPoolExecutor(2) as pool, session:
        repeats = [pool.submit(repeat) for _ in range(2)]
        for _ in range(10):
            for feed, truth in zip(feeds, expected):
                assert_same(session.run(feed), truth)
    assert all(isinstance(each.exception(), lite.StateError) for each in repeats)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_goes_on_repeating(net, session):
    repeating(session)
    feed = -net.feeds()["x"]
    expected = net.expected({"x": feed})
    if not (child := os.fork()):
        try:
            session.get_inputs()[0].data = feed
            assert_same(outputs(repeating(session)), expected)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def rerunning(session, feed):
    session.run(feed)
    session.run(feed)
    return session


def test_reruns_give_outputs_of_their_own_and_check_their_inputs():
    x = noise(3)
    session = rerunning(Net("y = Neg(x)", x=(3,)).session(), x)
    feeds = [x, {"x": x[::-1]}, x.astype(">f4"), 2 * x.astype("f8"), list(x)]
    results = [session.run(feed)["y"] for feed in feeds]
    np.testing.assert_array_equal(results, [-x, -x[::-1], -x, -2 * x, -x])
    for bad in x[:1], x[None], x.astype("c8"), {"z": x}, {"x": x, "z": x}, {}:
        with pytest.raises(lite.InputError):
            rerunning(session, x).run(bad)
    rerunning(session, x).close()
    with pytest.raises(lite.StateError, match="closed"):
        session.run(x)


def test_a_rerun_takes_the_sessions_own_inputs_swapped():
    session = rerunning(Net("y = Sub(a, b)", a=(3,), b=(3,)).session(), {"a": noise(3), "b": 3 * noise(3)})
    a, b = (tensor.data for tensor in session.get_inputs())
    assert_same(session.run({"a": b, "b": a}), {"y": 2 * noise(3)})


def test_a_rerun_that_fails_names_its_cause():
    feed = {"x": noise(3), "i": np.array([1])}
    session = rerunning(Net("y = Gather(x, i)", x=(3,), i=Fed(feed["i"])).session(), feed)
    with pytest.raises(lite.InputError, match="index 7 is out of range"):
        session.run(feed | {"i": np.array([7])})
    assert session.run(feed)["y"] == noise(3)[1]


def test_reruns_in_several_threads_keep_their_inputs_apart():
    session = Net("y = Neg(x)", x=(4096,)).session()

    def is_always_right(number):
        x = np.full(4096, number, np.float32)
        return all((session.run(x)["y"] == -number).all() for _ in range(300))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_always_right, range(3)))
