"""The converter's options for layouts, types and fusions."""

import numpy as np
import pytest

import lite
from lite.graph.fusions import FUSIONS
from tests.support.nets import Net, assert_same, noise, positive, run_onnxruntime

TO_NHWC = (0, 2, 3, 1)
CNN = Net("c = Conv(x, w); y = Relu(c)", x=("N", 3, 5, 6), w=noise(4, 3, 2, 2))
X = noise(2, 3, 5, 6)


def run(model, feeds):
    with lite.LiteSession(lite.Model.load(model.to_bytes())) as session:
        return session.run(feeds)


@pytest.mark.parametrize("layout", ["NHWC", {"x": "NHWC"}])
def test_inputs_and_outputs_take_another_layout(layout):
    model = lite.convert(bytes(CNN), input_layout=layout, output_layout="NHWC")
    assert (model.inputs[0].shape, model.outputs[0].shape) == (("N", 5, 6, 3), ("N", 4, 5, 4))
    expected = run_onnxruntime(bytes(CNN), {"x": X})["y"]
    assert_same(run(model, X.transpose(TO_NHWC)), {"y": expected.transpose(TO_NHWC)})


def test_the_present_layout_is_told_from_the_layers():
    nhwc = lite.convert(bytes(CNN), input_layout="NHWC", output_layout="NHWC").to_bytes()
    assert lite.convert(nhwc, input_layout="NHWC").inputs[0].shape == ("N", 5, 6, 3)
    back = lite.convert(nhwc, input_layout="NCHW", output_layout="NCHW")
    assert_same(run(back, X), run_onnxruntime(bytes(CNN), {"x": X}))


def test_without_layers_a_layout_is_the_formats_usual_one():
    relu = bytes(Net("y = Relu(x)", x=(1, 2, 3, 4)))
    assert lite.convert(relu, output_layout="NHWC").outputs[0].shape == (1, 3, 4, 2)
    with pytest.raises(lite.InputError, match="'y' cannot be told"):
        lite.convert(lite.convert(relu).to_bytes(), output_layout="NHWC")


def test_inputs_and_outputs_may_be_float16():
    model = lite.convert(
        bytes(CNN), input_dtype=np.float16, output_dtype={"y": "float16"}, input_layout="NHWC"
    )
    half = X.astype(np.float16)
    expected = run_onnxruntime(bytes(CNN), {"x": half.astype(np.float32)})["y"]
    found = run(model, half.transpose(TO_NHWC))["y"]
    assert model.inputs[0].dtype == found.dtype == np.float16
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)


def test_a_model_with_new_edges_trains():
    model = lite.convert(bytes(CNN), input_layout="NHWC", output_layout="NHWC", input_dtype="float16")
    with lite.LiteSession(model, train=lite.TrainConfig("mse", lite.SGD(0.05))) as session:
        session.train()
        losses = [session.train_step(X.transpose(TO_NHWC), np.zeros((2, 4, 5, 4), "f")) for _ in range(5)]
    assert losses == sorted(set(losses), reverse=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_layout": "CHWN"}, "`input_layout` must be NCHW or NHWC"),
        ({"output_dtype": {"y": "int8"}}, "`output_dtype` must be float32 or float16"),
        ({"fusions": {"batchnorm": False}}, "no fusion named 'batchnorm'.*batch_norm"),
        ({"fusions": ["add"]}, "dict of those"),
        ({"outputs": 3}, "list of tensors' names"),
        ({"outputs": ["c"], "output_layout": {"y": "NHWC"}}, "'y', which `outputs` lacks"),
    ],
)
def test_bad_options_are_refused_before_the_file_is_opened(options, message):
    with pytest.raises(lite.InputError, match=message):
        lite.convert("absent.onnx", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_layout": "NHWC"}, "no input has four axes"),
        ({"input_layout": {"x": "NHWC"}}, r"four axes, and 'x' is float32\[4\]"),
        ({"output_dtype": {"y": "float16"}}, "'y' is int64"),
        ({"input_dtype": {"q": "float16"}}, "no input named 'q'"),
        ({"signature": "serve"}, "is for TensorFlow Lite"),
        ({"weights": b"more"}, "is for Caffe"),
    ],
)
def test_options_that_do_not_suit_the_model_are_refused(options, message):
    with pytest.raises(lite.InputError, match=message):
        lite.convert(bytes(Net("y = ArgMax(x)", x=(4,))), **options)


def fusable(text, **tensors):
    weights = {"w": noise(3, 3, 1, 1), "v": positive(3), "k": positive(3, 1, 1), "pads": [0, 0, 1, 1] * 2}
    return Net(text, x=(2, 3, 5, 6), **weights, **tensors)


GRID = {"s": np.float32(0.05), "z": np.uint8(128)}
FUSABLE = {
    "activation": fusable("c = Conv(x, w); y = Relu(c)"),
    "add": fusable("c = Conv(x, w); y = Add(c, k)"),
    "attention": fusable(
        "t = Transpose<perm=[0,1,3,2]>(x); m = MatMul(x, t); p = Softmax(m); y = MatMul(p, x)"
    ),
    "batch_norm": fusable("c = Conv(x, w); y = BatchNormalization(c, v, v, v, v)"),
    "gated_activation": fusable("g = Sigmoid(x); y = Mul(x, g)"),
    "integer": fusable(
        "q = QuantizeLinear(x, s, z); d = DequantizeLinear(q, s, z); "
        "t = Tanh(d); y = QuantizeLinear(t, s, z)",
        **GRID,
    ),
    "layer_norm": fusable(
        "m = ReduceMean<axes=[3]>(x); c = Sub(x, m); q = Mul(c, c); a = ReduceMean<axes=[3]>(q); "
        "b = Add(a, s); r = Sqrt(b); y = Div(c, r)",
        **GRID,
    ),
    "padding": fusable("p = Pad(x, pads); y = Conv(p, w)"),
    "resize": fusable('y = Resize<mode="linear">(x, , scales)', scales=np.float32([1, 1, 2, 1.5])),
    "scale": fusable("c = Conv(x, w); y = Mul(c, k)"),
    "separable": fusable("c = Conv(x, w); y = Conv<group=3>(c, taps)", taps=noise(3, 1, 3, 3)),
    "softmax": fusable(
        "m = ReduceMax<axes=[3]>(x); c = Sub(x, m); e = Exp(c); t = ReduceSum(e, last); y = Div(e, t)",
        last=[3],
    ),
    "transpose": fusable(
        "t = Transpose<perm=[0,1,3,2]>(x); p = MatMul(x, t); y = Transpose<perm=[0,2,1,3]>(p)"
    ),
}


def steps(model):
    with lite.LiteSession(lite.Model.load(model.to_bytes())) as session:
        return len(session.profile(X, runs=1))


@pytest.mark.parametrize("name", FUSIONS)
def test_each_fusion_can_be_turned_off_and_on_again(name):
    source = bytes(FUSABLE[name])
    fused, apart = lite.convert(source), lite.convert(source, fusions={name: False})
    assert steps(apart) > steps(fused)
    assert steps(lite.convert(source, fusions={"all": False, name: True})) == steps(fused)
    assert steps(lite.convert(apart.to_bytes(), fusions=True)) == steps(fused)
    assert_same(run(apart, X), run_onnxruntime(source, {"x": X}))


def test_a_plan_does_without_them_too():
    def size(**options):
        model = lite.convert(bytes(FUSABLE["layer_norm"]), **options)
        return len(lite.compile(model, "aarch64").to_bytes())

    assert size(fusions={"layer_norm": False}) > size(fusions={"transpose": False}) + 256
