"""What ONNX Runtime's quantizer writes, with each layer fed the oracle's inputs."""

import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

from tests.support.nets import Net, noise
from tests.support.quantized_onnx import check_each_layer
from tools import zoo
from tools.zoo.quantize import Calibration


@pytest.fixture
def original(tmp_path):
    text = """c = Conv<pads=[1,1,1,1]>(x, w, b); r = Relu(c); d = Conv<pads=[1,1,1,1],group=4>(r, k);
        a = Add(d, r); s = Sigmoid(a); m = Mul(a, s); l = LeakyRelu(m); j = Concat<axis=1>(l, r);
        p = AveragePool<kernel_shape=[2,2]>(j); t = MaxPool<kernel_shape=[2,2]>(p); g = GlobalAveragePool(t);
        f = Flatten(g); h = Gemm<transB=1>(f, u, e); o = MatMul(h, v); y = Softmax(o)"""
    weights = {"w": (4, 3, 3, 3), "b": (4,), "k": (4, 1, 3, 3), "u": (6, 8), "e": (6,), "v": (6, 5)}
    net = Net(text, x=(2, 3, 8, 8), **{name: noise(*shape) / 4 for name, shape in weights.items()})
    net.proto.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (2, 5))
    )
    onnx.save(net.proto, tmp_path / "float.onnx")
    return tmp_path / "float.onnx", net.feeds()


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static(original, form, activations, per_channel):
    path, feeds = original
    target = path.with_stem("int8")
    quantize_static(
        path, target, Calibration([feeds]), form, per_channel=per_channel, activation_type=activations
    )
    assert check_each_layer(onnx.load(target), feeds) >= 10


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QUInt8, QuantType.QInt8])
def test_dynamic(original, weights, per_channel):
    path, feeds = original
    quantize_dynamic(path, path.with_stem("int8"), per_channel=per_channel, weight_type=weights)
    assert check_each_layer(onnx.load(path.with_stem("int8")), feeds) >= 9


@pytest.mark.slow
@pytest.mark.parametrize("name", zoo.QUANTIZED)
def test_zoo(name):
    assert check_each_layer(onnx.load(zoo.path(name)), zoo.inputs(name)) >= 60
