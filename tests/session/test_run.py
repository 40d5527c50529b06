import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, assert_same, noise


def test_every_kind_of_source(net, tmp_path):
    model, feeds = lite.convert(bytes(net)), net.feeds()
    model.save(tmp_path / "net.lite")
    (tmp_path / "net.onnx").write_bytes(bytes(net))
    later = lite.LiteSession()
    for source in model, model.to_bytes(), bytes(net), tmp_path / "net.lite", str(tmp_path / "net.onnx"):
        assert_same(lite.LiteSession(source).run(feeds), net.expected(feeds))
        later.compile_graph(source)
        assert_same(later.run(feeds["x"]), net.expected(feeds))


def test_outputs_are_in_order_and_the_callers_own():
    session = Net("y2 = Neg(x); y1 = Identity(y2); y3 = Identity(x)", x=(3,)).session()
    first = session.run(noise(3))
    session.run(np.zeros(3))
    session.close()
    first["y1"] += 1
    assert_same(first, {"y2": -noise(3), "y1": 1 - noise(3), "y3": noise(3)})


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "wider": lambda x: x.astype(f"{x.dtype.kind}8"),
    "int8": lambda x: x.astype(np.int8),
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
}


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_input(form, dtype):
    x = np.arange(-3, 3, dtype=dtype).reshape(2, 3)
    assert_same(Net("y = Add(x, x)", x=Fed(x)).session().run(FORMS[form](x)), {"y": 2 * x})


def test_the_sessions_own_tensors_serve_as_inputs():
    session = Net("y = Sub(a, b)", a=(3,), b=(3,)).session()
    session.run({"a": [5, 5, 5], "b": [1, 2, 3]})
    (a, b), y = session.get_inputs(), session.get_output_by_tensor_name("y")
    assert session.run({"a": b.data, "b": a.data})["y"].tolist() == [-4, -3, -2]
    assert session.run({"a": y.data, "b": b.data})["y"].tolist() == [-9, -8, -7]


def test_free_dimensions_follow_the_input(net, session):
    for batch in 3, 1, 0, 3:
        x = noise(batch, 3, 8, 8)
        expected = net.expected({"x": x}) if batch else {"y": np.zeros((0, 5), np.float32)}
        assert_same(session.run(x), expected)


@pytest.mark.parametrize("is_shared", [True, False])
def test_calls_from_several_threads(net, is_shared):
    model, count = lite.convert(bytes(net)), 4
    sessions = [lite.LiteSession(model, lite.Context(threads=2)) for _ in range(1 if is_shared else count)]
    inputs = [noise(1 + index % 2, 3, 8, 8, seed=index) for index in range(count)]
    expected = [sessions[0].run(x)["y"] for x in inputs]
    start = threading.Barrier(count)

    def work(index):
        start.wait()
        return [sessions[index % len(sessions)].run(inputs[index])["y"] for _ in range(100)]

    with ThreadPoolExecutor(count) as pool:
        for results, y in zip(pool.map(work, range(count)), expected):
            np.testing.assert_array_equal(results, [y] * 100)


def test_one_session_runs_while_another_is_in_mid_run(net, session):
    other, results = net.session(), []
    with ThreadPoolExecutor(1) as pool:
        session.run_graph(after=lambda *_: results.append(pool.submit(other.run, net.feeds()).result(60)))
    assert_same(results[-1], net.expected(net.feeds()))


@pytest.mark.parametrize("was_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(net, was_enabled):
    try:
        (gc.enable if was_enabled else gc.disable)()
        net.session()
        with pytest.raises(lite.ResourceError):
            net.session(memory_limit=1)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
