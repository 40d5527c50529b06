"""Each quantized operator against ONNX Runtime, with the roles of its weights and its refusals."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import lite
from lite.graph import Role
from tests.support.nets import Fed, assert_same, noise
from tests.support.quantized_nets import I8, INT4, NETS, U8, integers, net, scales
from tests.support.quantized_onnx import check, run_without_saturation


@pytest.mark.parametrize("model", NETS, ids=str)
def test_operator(model):
    feeds = model.feeds()
    check(model.proto, feeds, run_without_saturation(model.proto, feeds))


@pytest.mark.parametrize("channels", [(2,), (2, 12)])
def test_lstm_is_the_float_one_on_its_weights(channels):
    """ONNX Runtime also rounds the input and the state to 8 bits, and so is only a loose check."""
    w, r, s = integers(I8, 2, 4, 12), integers(I8, 2, 3, 12), scales(*channels) / 4
    attrs, given = '<hidden_size=3,direction="bidirectional">', {"x": (5, 2, 4), "b": noise(2, 24)}
    text = f'y, yh, yc = ms.DynamicQuantizeLSTM{attrs}(x, w, r, b, "", "", "", "", s, z, s, z)'
    model = net(text, w=w, r=r, s=s, z=np.zeros(channels, I8), **given)
    w, r = ((each * s.reshape(2, 1, -1)).transpose(0, 2, 1).copy() for each in (w, r))
    found = model.session().run(model.feeds())
    assert_same(found, net(f"y, yh, yc = LSTM{attrs}(x, w, r, b)", w=w, r=r, **given).expected(model.feeds()))
    assert np.abs(found["y"] - run_without_saturation(model.proto, model.feeds())["y"]).max() < 0.03


def test_zero_points_for_each_row_and_channel():
    """ONNX Runtime has neither."""
    x, w, xz, wz = integers(U8, 3, 9), integers(I8, 9, 4), integers(U8, 3), integers(I8, 4)
    sums = (x.astype(np.int32) - xz[:, None]) @ (w.astype(np.int32) - wz)
    check(net("y = MatMulInteger(x, w, xz, wz)", x=Fed(x), w=w, xz=xz, wz=wz).proto, {"x": x}, {"y": sums})
    image, filters = x.T[None].copy(), w.T[..., None].copy()
    model = net('y = ConvInteger(x, w, "", wz)', x=Fed(image), w=filters, wz=wz)
    check(model.proto, {"x": image}, {"y": (x @ (w.astype(np.int32) - wz)).T[None]})


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("d = DequantizeLinear(w, s, z); y = MatMul(x, d)", "w"),
        ("d = DequantizeLinear(n, s); t = Transpose(d); y = MatMul(x, t)", "n"),
        ("g = Gather(w, i); y = DequantizeLinear(g, s, z)", "w"),
        ("d = DequantizeLinear(w, s, z); y = Gather(d, i)", "w"),
        ("q = QuantizeLinear(f, s, z); d = DequantizeLinear(q, s, z); y = MatMul(x, d)", "f"),
        ("y = ms.DynamicQuantizeMatMul(x, w, s, z, b)", "w b"),
        ("y = ms.MatMulNBits<K=4,N=4,block_size=16>(x, p, s)", "p"),
        ("y = Gather(w, i)", ""),
        (
            "q, qs, qz = DynamicQuantizeLinear(x); m = MatMulInteger(q, w, qz, z); c = Cast<to=1>(m);"
            "k = Mul(qs, s); r = Mul(c, k); y = Add(r, b)",
            "w b",
        ),
    ],
)
def test_integer_weights_are_parameters_and_scales_are_not(text, parameters):
    weights = {"w": integers(I8, 4, 4), "n": integers(INT4, 4, 4), "p": integers(U8, 4, 1, 8)}
    others = {"f": noise(4, 4), "b": noise(4), "s": scales(4), "z": np.zeros(4, I8)}
    graph = lite.convert(bytes(net(text, x=(2, 4), i=Fed(np.array([1])), **weights, **others))).graph
    assert {each.name for each in graph.weights() if each.role is Role.PARAMETER} == set(parameters.split())


def test_four_bits_stay_packed():
    model = net("d = DequantizeLinear(w, s); y = MatMul(x, d)", x=(2, 5), w=integers(INT4, 5, 3), s=0.1)
    assert {each.name: each.nbytes for each in lite.convert(bytes(model)).graph.weights()} == {"w": 8, "s": 4}


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("y = QuantizeLinear<output_dtype=17>(x, s)", lite.UnsupportedError, "FLOAT8E4M3FN"),
        ("y = DequantizeLinear(two, s)", lite.UnsupportedError, "INT2"),
        ("y = CastLike(x, four)", lite.UnsupportedError, "4-bit"),
        ("y = ms.MatMulNBits<K=16,N=3,block_size=16,bits=2>(x, w, v)", lite.UnsupportedError, "bits=2"),
        ("y = ms.MatMulNBits<K=16,N=4,block_size=16>(x, w, v)", lite.ModelError, "two results"),
        ("y = ms.MatMulNBits<K=16,N=3,block_size=0>(x, w, v)", lite.ModelError, "positive"),
        ("y = QuantizeLinear(x, v)", lite.ModelError, "scale"),
        ("y = QuantizeLinear<output_dtype=3>(x, s, four)", lite.ModelError, "output_dtype"),
        ("y = QLinearMatMul(w)", lite.ModelError, "missing"),
    ],
)
def test_refusals(text, error, words):
    two = np.zeros(4, helper.tensor_dtype_to_np_dtype(TensorProto.INT2))
    model = net(text, x=(2, 16), s=0.1, v=scales(3), w=integers(U8, 3, 1, 8), two=two, four=integers(INT4))
    with pytest.raises(error, match=words):
        lite.convert(bytes(model))
