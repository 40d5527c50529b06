"""Each rule fires where it should and not on a near miss, and the results stay ONNX Runtime's."""

import numpy as np
import pytest

import lite
from lite.simplify import simplify
from tests.support.nets import Fed, Net, noise

X = ("N", 3, 4)
NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0, "zero": 0.0, "root2": 2**0.5}
NUMBERS |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "epsilon": 1e-3}

ERF = "d = Div(x, root2); e = Erf(d); gate = Add(e, one);"
TANH = (
    "p = Pow(x, three); q = Mul(cubic, p); s = Add(x, q); u = Mul(s, slope); t = Tanh(u); gate = Add(one, t);"
)
HALVED = "m = Mul(x, gate); y = Mul(m, half)"
RELU6 = "s = Add(x, three); c = Clip(s, zero, six); m = Mul(x, c); y = Div(m, six)"
NORM = """m = ReduceMean<axes=[-1]>(x); c = Sub(x, m); p = Pow(c, two); v = ReduceMean<axes=[2]>(p);
    s = Add(v, epsilon); d = Sqrt(s); n = Div(c, d); k = Mul(n, vector); y = Add(k, vector)"""
TERMS = "m = ReduceMax<axes=[1]>(x); s = Sub(x, m); e = Exp(s); t = ReduceSum(e, axes);"
BIASED = "m = MatMul(x, square); y = Add(vector, m)"


def net(text, **tensors):
    return Net(text, **{"x": X, "z": X, "vector": noise(4), "square": noise(4, 4)} | NUMBERS | tensors)


def padded(pads, value=0.0, layer="Conv<pads=[1,0,0,1]>(p, w)"):
    negative = Fed(-np.abs(noise(2, 2, 5, 5)) - 1)
    return Net(f"p = Pad(x, pads, v); y = {layer}", x=negative, pads=pads, v=value, w=noise(3, 2, 3, 3))


def ops(net):
    return [node.op for node in simplify(lite.convert(bytes(net)).graph).nodes]


BECOMES = {
    "gelu": (net(ERF + HALVED), "gelu"),
    "gelu, halved first": (net(ERF + "h = Mul(half, x); y = Mul(h, gate)"), "gelu"),
    "gelu of a product": (net("w = Mul(x, z);" + (ERF + HALVED).replace("(x", "(w")), "mul gelu"),
    "gelu with an inner output": (net(ERF + HALVED + "; y1 = Identity(e)"), "div erf gelu"),
    "tanh gelu": (net(TANH + HALVED), "gelu_tanh"),
    "silu": (net("s = Sigmoid(x); y = Mul(s, x)"), "silu"),
    "hard swish": (net("s = HardSigmoid<alpha=0.16666667>(x); y = Mul(x, s)"), "hard_swish"),
    "hard swish by clip": (net(RELU6), "hard_swish"),
    "softmax": (net(TERMS + "y = Div(e, t)", axes=[-2]), "softmax"),
    "log softmax": (net(TERMS + "l = Log(t); y = Sub(s, l)", axes=[1]), "log_softmax"),
    "a sum along another axis": (net(TERMS + "y = Div(e, t)", axes=[2]), "reduce_max sub exp reduce_sum div"),
    "layer norm": (net(NORM), "layer_norm"),
    "layer norm, two axes": (
        net(NORM.replace("[-1]", "[1,2]").replace("[2]", "[-1,-2]"), vector=noise(3, 4)),
        "layer_norm",
    ),
    "layer norm, scale for each row": (net(NORM, vector=noise(3, 1)), "layer_norm mul add"),
    "layer norm, shifted first": (
        net(NORM.replace("Mul(n", "Add(n").replace("Add(k", "Mul(k")),
        "layer_norm mul",
    ),
    "layer norm with an inner output": (net(NORM + "; y1 = Identity(n)"), "layer_norm mul add"),
    "bias": (net(BIASED), "matmul"),
    "bias for each row": (net(BIASED, vector=noise(3, 1)), "matmul add"),
    "bias after an output": (net(BIASED + "; y1 = Identity(m)"), "matmul add"),
    "transposed operand": (net("t = Transpose<perm=[0,2,1]>(z); y = MatMul(x, t)"), "matmul"),
    "transposes": (net("t = Transpose<perm=[1,2,0]>(x); y = Transpose<perm=[2,0,1]>(t)"), ""),
    "neutral operands": (
        net("a = Add(zero, x); b = Div(a, one); c = Cast<to=1>(b); y = Sub(zero, c)"),
        "sub",
    ),
    "neutral but broadcasting": (net("y = Mul(x, w)", x=(), w=np.ones((1, 1), np.float32)), "mul"),
    "neutral but a parameter": (net("y = Add(x, w)", w=np.zeros(1, np.float32)), "add"),
    "equal nodes": (net("a = Tanh(x); b = Tanh(x); y = Add(a, b)"), "tanh add"),
    "unequal nodes": (net("a = Softmax(x); b = Softmax<axis=1>(x); y = Add(a, b)"), "softmax softmax add"),
    "constants": (net("a = Exp(two); b = Neg(a); y = Mul(x, b)"), "mul"),
    "parameters": (net("a = Exp(vector); y = Mul(x, a)"), "exp mul"),
    "shape arithmetic": (
        net(
            """s = Shape(x); n = Gather(s, i); u = Unsqueeze(n, a); t = Concat<axis=0>(u, r);
            y = Reshape(x, t)""",
            i=0,
            a=[0],
            r=[-1],
        ),
        "reshape",
    ),
    "reshapes": (net("f = Flatten(x); y = Reshape(f, s)", s=[-1, 2]), "reshape"),
    "zero pad": (padded([0, 0, 1, 2, 0, 0, 0, 1]), "conv"),
    "negative pad": (padded([0, 0, -1, 0, 0, 0, 1, 1]), "pad conv"),
    "pad of ones": (padded([0, 0, 1, 1, 0, 0, 1, 1], 1.0), "pad conv"),
    "pad of the batch": (padded([1, 0, 1, 1, 0, 0, 1, 1]), "pad conv"),
    "pad before same": (padded([0, 0, 1, 1] * 2, layer='Conv<auto_pad="SAME_UPPER">(p, w)'), "pad conv"),
    "pad before max pool": (padded([0, 0, 1, 1] * 2, layer="MaxPool<kernel_shape=[2,2]>(p)"), "pad max_pool"),
}

NEAR_MISSES = {
    "gelu, other divisor": net(ERF + HALVED, root2=1.41),
    "gelu, other addend": net(ERF + HALVED, one=1.01),
    "gelu, other gate": net(ERF.replace("(x", "(z") + HALVED),
    "gelu, learned half": net(ERF + HALVED, half=np.float32([0.5])),
    "tanh gelu, squared": net(TANH + HALVED, three=2.0),
    "tanh gelu, other cubic": net(TANH + HALVED, cubic=0.05),
    "quick gelu": net("m = Mul(x, two); s = Sigmoid(m); y = Mul(s, x)"),
    "hard swish, other slope": net("s = HardSigmoid(x); y = Mul(x, s)"),
    "hard swish, other bound": net(RELU6.replace("zero, six", "zero, three")),
    "norm, middle axis": net(NORM.replace("[-1]", "[1]").replace("[2]", "[1]")),
    "norm, two different axes": net(NORM.replace("[2]", "[1,2]")),
    "norm, other mean": net(NORM.replace("[-1]>(x)", "[-1]>(z)")),
    "norm, not centred": net(NORM.replace("Pow(c", "Pow(x")),
}


@pytest.mark.parametrize("name", BECOMES)
def test_becomes(name):
    case, expected = BECOMES[name]
    assert ops(case) == expected.split()
    case.check()


def test_a_size_that_is_named_like_an_expression_is_not_taken_for_it():
    text = """s = Shape(x); t = Add(s, more); y1 = Expand(seed, t); u = Shape(z); y2 = Expand(seed, u)"""
    case = Net(text, x=("past",), z=("past + 1",), seed=(1,), more=[1])
    case.check(**{"past": 2, "past + 1": 5})


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(name):
    assert not {"gelu", "gelu_tanh", "silu", "hard_swish", "layer_norm"} & set(ops(NEAR_MISSES[name]))
    NEAR_MISSES[name].check()
