import sys

import numpy as np
import pytest

import lite
from lite import debug
from lite.importers.onnx import graph as onnx_graph
from tests.support.nets import Net, noise, small_cnn

W = noise(4, 4)
CHAIN = "a = MatMul(x, w); b = Tanh(a); c = MatMul(b, v); y = Sigmoid(c)"


def test_a_changed_weight_is_found_and_measured():
    x = noise(3, 4)
    changed, exact = (bytes(Net(CHAIN, x=(3, 4), w=W, v=v)) for v in (W * np.float32(1.01), W))
    result = debug.compare(changed, exact, x)
    assert [row.node for row in result.layers] == list("ABCY")
    assert result.first[:3] == ("C", "c", "c")
    assert result.first[3:] == pytest.approx((0.01, 0.01 * np.abs(np.tanh(x @ W) @ W).max()), rel=1e-3)
    assert debug.compare(changed, exact, x, tolerance=0.02).first is None


@pytest.mark.parametrize(("last", "first"), [("Tanh", None), ("Sigmoid", "D")])
def test_other_names_another_layout_and_other_steps(last, first):
    ours = Net(
        "a = Conv(x, w); b = Add(a, bias); c = Relu(b); d = Tanh(c); y = Neg(d)",
        x=(1, 4, 5, 6),
        w=W.reshape(4, 4, 1, 1),
        bias=noise(4).reshape(4, 1, 1),
    )
    theirs = Net(
        "p = Transpose<perm=[0,3,1,2]>(image); q = Conv(p, k, shift); r = Relu(q); "
        f"s = Transpose<perm=[0,2,3,1]>(r); t = {last}(s); y1 = Neg(t)",
        image=(1, 5, 6, 4),
        k=W.reshape(4, 4, 1, 1),
        shift=noise(4),
    )
    result = debug.compare(bytes(ours), bytes(theirs), ours.feeds())
    assert (result.first and result.first.node) == first
    assert [row.tensor for row in result.layers] == list("bcdy")


def test_quantization_is_told_from_damage():
    net = small_cnn()
    model = lite.convert(bytes(net))
    small = lite.quantize(model, mode="static", calibration=[net.feeds()])
    assert debug.compare(small, model, net.feeds()).first is None
    assert debug.compare(small, model, net.feeds(), tolerance=1e-4).first.node in ("C", "N")
    assert debug.compare(small, model, net.feeds()["x"] * 10).first  # outside the calibrated range


def test_an_activation_that_became_a_grids_range():
    grid = {"scale": 0.02, "zero": np.uint8(0)}
    text = "r = MatMul(x, w); q = QuantizeLinear(r, scale, zero); "
    text += "d = DequantizeLinear(q, scale, zero); y = Neg(d)"
    small = Net(text, x=(3, 4), w=W / 2, **grid)
    exact = Net("m = MatMul(x, w); r = Relu(m); y = Neg(r)", x=(3, 4), w=W / 2)
    result = debug.compare(bytes(small), bytes(exact), small.feeds())
    assert result.first is None and 0 < result.layers[0].largest <= 0.01
    assert debug.compare_with_onnxruntime(bytes(small), small.feeds(), tolerance=1e-5).first is None


def test_nans_must_be_in_the_same_places():
    root, other = (bytes(Net(f"a = {op}(x); y = Sqrt(a)", x=(2,))) for op in ("Neg", "Abs"))
    assert debug.compare(root, root, [1.0, -1.0]).first is None
    assert debug.compare(root, other, [1.0, -1.0]).outputs[0].error == np.inf


def test_onnxruntime_shows_a_fault_in_the_importer(monkeypatch):
    net = Net(CHAIN, x=(3, 4), w=W, v=W)
    for source in bytes(net), lite.convert(bytes(net)):
        result = debug.compare_with_onnxruntime(source, net.feeds())
        assert result.first is None and len(result.layers) == 4
    misread = Net(CHAIN.replace("Tanh", "Relu"), x=(3, 4), w=W, v=W).proto
    monkeypatch.setattr(onnx_graph, "_parse", lambda _: misread)
    assert debug.compare_with_onnxruntime(bytes(net), net.feeds()).first.node == "B"


def test_what_cannot_be_compared(monkeypatch):
    net = small_cnn()
    with pytest.raises(lite.InputError, match="reference's input 'z'"):
        debug.compare(bytes(net), bytes(Net("y = Neg(z)", z=(2,))), net.feeds())
    with pytest.raises(lite.InputError, match="tolerance"):
        debug.compare(bytes(net), bytes(net), net.feeds(), tolerance=np.nan)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(lite.UnsupportedError, match="onnxruntime package"):
        debug.compare_with_onnxruntime(bytes(net), net.feeds())
