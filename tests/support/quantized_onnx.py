"""ONNX Runtime as the oracle for quantized models, whole or a layer at a time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import lite
from tests.support.nets import assert_same, run_onnxruntime

# By op: where the input's zero point is, then each weight with its zero point.
_PRODUCTS = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (2, (3, 5))),
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), (2, (1, 3))),
    "MatMulIntegerToFloat": (4, (1, 5)),
    "QAttention": (6, (1, 7)),
    "DynamicQuantizeMatMul": (0, (1, 3)),
    "DynamicQuantizeLSTM": (0, (1, 9), (2, 11)),
}
_QUANTIZING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")


def run_without_saturation(model, feeds):
    """On x86 without VNNI, ONNX Runtime's uint8 x int8 sums saturate. Unoptimized, it runs QDQ layers in
    floats. The other layers get the same weights as uint8, as with its `session.x64quantprecision`, which
    cannot serve here: it needs the optimizer, and breaks int8 inputs and shared zero points.
    """
    proto = onnx.load_from_string(model.SerializeToString()) if hasattr(model, "graph") else onnx.load(model)
    signed = {each.name: each for each in proto.graph.initializer if each.data_type == onnx.TensorProto.INT8}
    shifted = set()
    for node in proto.graph.node:
        if node.op_type not in _PRODUCTS:
            continue
        (input_zero, *weights), names = _PRODUCTS[node.op_type], dict(enumerate(node.input))
        places = [place for pair in weights for place in pair]
        if names.get(input_zero) not in signed and all(names.get(place) in signed for place in places):
            for place in places:
                shifted.add(node.input[place])
                node.input[place] += "/unsigned"
    for name in sorted(shifted):
        unsigned = np.asarray(numpy_helper.to_array(signed[name]).view(np.uint8) ^ 128)
        proto.graph.initializer.append(numpy_helper.from_array(unsigned, f"{name}/unsigned"))
    return run_onnxruntime(proto.SerializeToString(), feeds)


def assert_within_a_step(found, expected):
    """Only quantized integers may be a step off: int32 sums are exact, and floats as close as ever."""
    assert list(found) == list(expected)
    for name, array in expected.items():
        if array.dtype.kind in "iu" and array.dtype.itemsize <= 2:
            assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
            assert np.abs(found[name].astype(int) - array).max(initial=0) <= 1, name
        else:
            assert_same({name: found[name]}, {name: array})


def check(proto, feeds, expected):
    """Optimized and not, through a .lite file."""
    stored = lite.convert(proto.SerializeToString()).to_bytes()
    for optimize in True, False:
        with lite.LiteSession(stored, lite.Context(threads=1, optimize=optimize)) as session:
            assert_within_a_step(session.run(feeds), expected)


def check_each_layer(proto, feeds):
    """Cuts the model at every quantized tensor, so that each layer reads the oracle's. Returns how many."""
    graph = proto.graph
    cuts = [name for node in graph.node if node.op_type.startswith(_QUANTIZING) for name in node.output]
    outputs = {info.name for info in graph.output}
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in cuts if name not in outputs)
    expected = run_without_saturation(proto, feeds)

    fed = {name: f"{name}/oracle" for name in cuts}
    for node in graph.node:
        node.input[:] = [fed.get(name, name) for name in node.input]
    for name, twin in fed.items():
        element = helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        graph.input.append(helper.make_tensor_value_info(twin, element, expected[name].shape))
    for info in graph.input:  # the shapes that the oracle's tensors have are fixed, and so must these be
        for dim, size in zip(info.type.tensor_type.shape.dim, np.shape(feeds.get(info.name))):
            dim.dim_value = size
    check(proto, feeds | {twin: expected[name] for name, twin in fed.items()}, expected)
    return len(cuts)
