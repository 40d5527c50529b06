"""RNN, GRU and LSTM against ONNX Runtime: as imported, and as exported again."""

from itertools import product

import numpy as np
import onnx
import pytest

import lite
from lite.graph import Role
from tests.exporters.checks import roles, round_trip
from tests.support.nets import Fed, Net, assert_same, noise, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTHS = Fed(np.array([2, 5, 1], np.int32))


def layer(op, attrs="", given="bhcp", outputs="y0, y1, y2", opset=14, size=6, **tensors):
    """`given` has a letter for each optional input. Those in `tensors` are given too."""
    directions, rows = 1 + ("bidirectional" in attrs), GATES[op] * size
    known = {
        "x": ("S", "N", 4),
        "w": noise(directions, rows, 4) / 2,
        "r": noise(directions, rows, size, seed=1) / np.float32(size**0.5),
        "b": noise(directions, 2 * rows) / 2,
        "l": None,
        "h": (directions, "N", size),
        "c": (directions, "N", size),
        "p": noise(directions, 3 * size, seed=2) / 2,
    }
    slots = list(known)[: 8 if op == "LSTM" else 6]
    used = {name: (known | tensors)[name] for name in slots if name in f"xwr{given}" or name in tensors}
    inputs = ", ".join(name if name in used else '""' for name in slots)
    results = ", ".join(outputs.split(", ")[: 3 if op == "LSTM" else 2])
    return Net(f"{results} = {op}<{attrs and attrs + ', '}hidden_size={size}>({inputs})", opset, **used)


def activations(names, alphas=(), betas=()):
    lists = {"s": names.split(), "_alpha": list(alphas), "_beta": list(betas)}
    return ", ".join(f"activation{key}={each}" for key, each in lists.items() if each).replace("'", '"')


BOTH = 'direction="bidirectional"'
LAYERS = [
    *(
        layer(op, f'direction="{direction}"', **lengths)
        for op, direction in product(GATES, ("forward", "reverse", "bidirectional"))
        for lengths in ({}, {"l": LENGTHS})
    ),
    *(layer(op, given="", opset=opset) for op, opset in product(GATES, (7, 22))),
    *(layer(op, "clip=0.4") for op in GATES),
    *(layer(op, outputs=outputs) for op, outputs in product(GATES, ("y0", "a, y1"))),
    layer("LSTM", outputs="a, a1, y2", given="c"),
    layer("LSTM", f"input_forget=1, {BOTH}"),
    layer("GRU", f"linear_before_reset=1, {BOTH}", l=LENGTHS),
    layer("GRU", "linear_before_reset=1", given=""),
    layer("RNN", f"{activations('Relu Softsign')}, {BOTH}"),
    layer("RNN", activations("Tanh Tanh")),
    layer("GRU", activations("HardSigmoid ScaledTanh", (0.3, 0.9), (0.4, 1.2))),
    layer("LSTM", activations("Sigmoid Elu Affine", (0.7, 0.5), (0.1,))),
    layer("LSTM", activations("HardSigmoid LeakyRelu Softsign")),
    layer(
        "LSTM",
        f"{activations('Sigmoid LeakyRelu Tanh Sigmoid ThresholdedRelu Softplus', (0.2, 0.3))}, {BOTH}",
    ),
]


@pytest.mark.parametrize("net", LAYERS, ids=str)
def test_it_matches_onnx_runtime(net):
    net.check(N=3)


@pytest.mark.parametrize("net", LAYERS, ids=str)
def test_it_is_exported_as_the_node_that_it_was(net, tmp_path):
    path, feeds = tmp_path / "model.onnx", net.feeds(N=3)
    round_trip(lite.convert(bytes(net)), path)
    assert_same(run_onnxruntime(path, feeds), net.expected(feeds))
    assert [node.op_type for node in onnx.load(path).graph.node] == [net.proto.graph.node[0].op_type]


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(op):
    """ONNX Runtime has only the other layout."""
    plain, state = layer(op, BOTH, l=LENGTHS), ("N", 2, 6)
    swapped = layer(op, f"layout=1, {BOTH}", l=LENGTHS, x=("N", "S", 4), h=state, c=state)
    feeds = plain.feeds(N=3)
    found = swapped.session().run({name: a if name == "l" else a.swapaxes(0, 1) for name, a in feeds.items()})
    assert_same(found, {name: np.moveaxis(y, -2, 0) for name, y in plain.expected(feeds).items()})


def test_one_session_takes_any_batch_and_length():
    net = layer("LSTM", BOTH)
    session = net.session()
    for batch, steps in (1, 1), (7, 30), (1, 2):
        feeds = net.feeds(N=batch, S=steps)
        assert_same(session.run(feeds), net.expected(feeds))


@pytest.mark.parametrize("steps", [0, 3])
def test_an_empty_sequence_leaves_the_states_as_they_were(steps):
    net = layer("LSTM", BOTH, l=Fed(np.zeros(2, np.int32)))
    feeds = net.feeds(S=steps)
    expected = {"y0": np.zeros((steps, 2, 2, 6), np.float32), "y1": feeds["h"], "y2": feeds["c"]}
    assert_same(net.session().run(feeds), expected)


@pytest.mark.parametrize(("steps", "length"), [(5, 6), (5, -1), (5, 2**31 - 1), (0, 1)])
def test_a_length_must_lie_within_the_sequence(steps, length):
    net = layer("GRU", BOTH, l=Fed(np.array([0, length], np.int32)))
    with pytest.raises(lite.InputError, match=f"'Y0'.* {length} is out of range"):
        net.session().run(net.feeds(S=steps))


def test_the_states_must_have_the_batch_of_the_input():
    net = layer("LSTM", c=(1, "H", 6))
    with pytest.raises(lite.InputError, match="an initial state must have the shape"):
        net.session().run(net.feeds())


@pytest.mark.parametrize(
    ("net", "error", "message"),
    [
        (layer("GRU", r=noise(1, 18, 5)), lite.ModelError, "hidden_size"),
        (layer("GRU", b=noise(1, 18)), lite.ModelError, "the bias"),
        (layer("LSTM", w=noise(2, 24, 4)), lite.ModelError, "the input's weight"),
        (layer("LSTM", activations("Tanh")), lite.ModelError, "3 activations"),
        (layer("RNN", "clip=-1.0"), lite.ModelError, "clip"),
        (layer("RNN", l=("N",)), lite.ModelError, "int32"),
        (layer("RNN", activations("Swish")), lite.UnsupportedError, "Swish"),
        (layer("RNN", 'direction="up"'), lite.UnsupportedError, "direction"),
    ],
)
def test_what_does_not_fit_is_refused(net, error, message):
    with pytest.raises(error, match=message):
        lite.convert(bytes(net))


def test_the_weights_are_parameters_as_the_source_has_them():
    net = layer("LSTM", BOTH)
    assert roles(lite.convert(bytes(net))) == dict.fromkeys("wrbp", Role.PARAMETER)
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in net.proto.graph.initializer}
    assert_same(net.session().get_weights(), stored)


def test_the_weights_are_packed_ahead():
    assert layer("LSTM").kernels() == ["linear", "copy", "recur"]


@pytest.mark.parametrize("optimize", [True, False])
def test_float16_is_computed_in_float32(optimize):
    arrays = {"w": noise(1, 24, 4), "r": noise(1, 24, 6) / 3, "b": noise(1, 48), "x": noise(5, 2, 4)}

    def net(dtype):
        rounded = {name: array.astype(np.float16).astype(dtype) for name, array in arrays.items()}
        return layer("LSTM", given="", **rounded | {"x": Fed(rounded["x"])})

    half, single = net(np.float16), net(np.float32)
    expected = single.expected(single.feeds())
    for name, found in half.session(optimize=optimize).run(half.feeds()).items():
        assert found.dtype == np.float16
        np.testing.assert_allclose(found, expected[name], rtol=2**-10, atol=1e-6)


def test_a_long_sequence_goes_a_span_at_a_time_and_can_be_stopped():
    net = layer("LSTM", BOTH, given="bhc", size=128, l=Fed(np.array([1000, 417], np.int32)))
    session, feeds = net.session(threads=2), net.feeds(S=1000)
    assert_same(session.run(feeds), net.expected(feeds))
    assert "jump" in [row.kernel for row in session.profile(feeds, runs=1)]
    with pytest.raises(lite.Cancelled, match="timeout"):
        session.run(net.feeds(S=6000) | {"l": np.full(2, 6000, np.int32)}, timeout=0.01)
