"""A model's own functions, and the specification's."""

import numpy as np
import onnx
import pytest

import lite
from tests.support.nets import Fed, Net, noise

LEAK = "Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
TWICE = "Twice <k> (a) => (b, c) { b = my.Leak<slope: float = @k>(a) c = my.Leak(b) }"
BOUND = "Bound (a, low, high) => (b) { b = Clip(a, low, high) }"
SAME = "Same (a) => (b) { b = Identity(a) }"
PICK = """Pick <k> (a) => (b) {
    s = ReduceSum<keepdims=0>(a) zero = Constant<value_float=0.0>() c = Less(s, zero)
    b = If(c) <then_branch = t () => (float[N] p) { p = LeakyRelu<alpha: float = @k>(a) },
               else_branch = e () => (float[N] q) { q = Elu<alpha: float = @k>(a) }> }"""


def with_functions(text, *functions, **tensors):
    net = Net(text, x=(6,), **tensors)
    net.proto.opset_import.add(domain="my", version=1)
    header = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    net.proto.functions.extend(onnx.parser.parse_function(header + function) for function in functions)
    return net


@pytest.mark.parametrize(
    "net",
    [
        with_functions("a = my.Leak(x); y = my.Leak<slope=3.0>(a)", LEAK),
        with_functions("y, y1 = my.Twice<k=0.5>(x)", LEAK, TWICE),
        with_functions("y = my.Bound(x, low)", BOUND, low=0.1),
        with_functions("y = my.Same(x)", SAME),
        with_functions("y = my.Pick<k=2.0>(x); n = Neg(x); y1 = my.Pick<k=3.0>(n)", PICK),
        Net("y = MeanVarianceNormalization(x)", x=("N", 3, 4, 2)),
        Net("y = NegativeLogLikelihoodLoss(x, t)", x=(3, 4), t=Fed(np.array([0, 3, 1]))),
        Net("y = CenterCropPad(x, s)", 18, x=("S", 4), s=[3, 7]),
    ],
    ids=str,
)
def test_matches_onnxruntime(net):
    net.check()


def test_a_body_is_known_by_its_caller():
    net = with_functions("y, y1 = my.Twice<k=0.5>(x)", LEAK, TWICE)
    assert {node.name for node in lite.convert(bytes(net)).graph.nodes} == {"Y"}


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("b = ImageDecoder(a)", lite.UnsupportedError, "op ImageDecoder in my.F: node 'Y'"),
        ("b = Transpose<perm=[1,0]>(a)", lite.ModelError, "'Y'.*each axis once"),
        ("b = my.F(a)", lite.ModelError, "'Y'.*calls itself"),
    ],
)
def test_errors_name_the_caller(body, error, message):
    with pytest.raises(error, match=message):
        lite.convert(bytes(with_functions("y = my.F(x)", f"F (a) => (b) {{ {body} }}")))


def test_a_call_is_held_against_the_specification():
    with pytest.raises(lite.ModelError, match="'Y'"):
        lite.convert(bytes(Net("y = NegativeLogLikelihoodLoss(x)", x=noise(3, 4))))
