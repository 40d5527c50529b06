"""Which kernels a model comes to, after layouts and fusion."""

import numpy as np
import pytest

from tests.support.nets import Net, noise, positive, small_cnn

TENSORS = {
    "w": noise(4, 4, 3, 3) / 6,
    "dw": noise(4, 1, 3, 3),
    "multiplied": noise(8, 1, 3, 3),
    "pw": noise(4, 4, 1, 1),
    "square": noise(4, 4),
    "vector": noise(4),
    "variance": positive(4),
    "channels": noise(4, 1, 1),
    "pads": [0, 0, 1, 0, 0, 0, 0, 1],
    "twice": np.float32([1, 1, 2, 2]),
    "sides": [0, 1, 2, 0, 0, 0, 1, 0],
    "one": [1],
    "three": [3],
    "sequence": [0, 4, -1],
}
CONV, DEPTHWISE = "Conv<pads=[1,1,1,1]>(x, w, vector)", "Conv<group=4,pads=[1,1,1,1]>(x, dw)"


def norm(x):
    return f"BatchNormalization({x}, variance, vector, vector, variance)"


def image(text):
    """Channels-last outside, so that every transpose should cancel. `text` takes x and makes `out`."""
    text = f"x = Transpose<perm=[0,3,1,2]>(pixels); {text}; y = Transpose<perm=[0,2,3,1]>(out)"
    return Net(text, pixels=("N", 5, 4, 4), **TENSORS)


def rows(text):
    return Net(text, x=("N", "S", 4), **TENSORS)


def attention(text):
    """`text` takes the scores s and makes the weights p."""
    text = f"t = Transpose<perm=[0,2,1]>(x); s = MatMul(x, t); {text}; y = MatMul(p, x)"
    return Net(text, x=("N", 4, 4), root=np.float32(2), zero=np.float32(0), **TENSORS)


CASES = {
    "norm, residual, activation": (
        image(f"c = {CONV}; n = {norm('c')}; a = Add(x, n); out = Relu(a)"),
        "conv",
    ),
    "depthwise": (image(f"c = {DEPTHWISE}; n = {norm('c')}; out = HardSwish(n)"), "depthwise"),
    "pointwise": (image("c = Conv(x, pw); s = Sigmoid(c); out = Mul(c, s)"), "linear"),
    "scale and shift": (image(f"c = {CONV}; m = Mul(channels, c); out = Add(m, channels)"), "conv"),
    "linear": (rows("m = MatMul(x, square); b = Add(m, vector); a = Add(b, x); y = Tanh(a)"), "linear"),
    "attention": (
        Net(
            """q = Transpose<perm=[0,2,1,3]>(x); k = Transpose<perm=[0,2,3,1]>(x); s = MatMul(q, k);
            p = Softmax(s); o = MatMul(p, q); y = Transpose<perm=[0,2,1,3]>(o)""",
            x=("N", "S", 2, 3),
        ),
        "attention",
    ),
    "scaled and masked attention": (
        attention("d = Div(s, root); m = Add(d, vector); p = Softmax(m)"),
        "attention",
    ),
    "attention with a safe softmax": (
        attention("m = Softmax(s); n = IsNaN(m); p = Where(n, zero, m)"),
        "attention",
    ),
    "a number over the scores": (
        attention("d = Div(root, s); p = Softmax(d)"),
        "matmul binary softmax matmul",
    ),
    "scores read twice": (attention("m = Add(s, s); p = Softmax(m)"), "matmul binary softmax matmul"),
    "a softmax over the queries": (attention("p = Softmax<axis=1>(s)"), "matmul copy softmax matmul"),
    "padding before a transpose": (
        Net("p = Pad(x, sides); t = Transpose<perm=[0,3,1,2]>(p); y = Conv(t, w)", x=(2, 5, 4, 4), **TENSORS),
        "conv copy",
    ),
    "prelu": (image(f"c = {CONV}; out = PRelu(c, channels)"), "conv binary"),
    "linear resize": (image('out = Resize<mode="linear">(x, , twice)'), "blend"),
    "dense branches": (image(f"c = {CONV}; p = Conv(x, pw); n = {norm('p')}; out = Sub(n, c)"), "conv"),
    "depthwise branches": (
        image(f"""c = {DEPTHWISE}; n = {norm("x")}; s = Sub(c, n); m = Mul(channels, s); a = Add(x, m);
            out = Relu(a)"""),
        "depthwise",
    ),
    "strided branches": (
        image("""c = Conv<pads=[1,1,1,1],strides=[2,2]>(x, w); p = Conv<strides=[2,2]>(x, pw, vector);
            out = Add(p, c)"""),
        "conv",
    ),
    "channel multiplier": (image("out = Conv<group=4>(x, multiplied)"), "copy depthwise"),
    "attention on parts of one tensor": (
        Net(
            """t = Transpose<perm=[2,0,1,3]>(x); q, k, v = Split<axis=0>(t); a = Mul(q, root);
            b = Transpose<perm=[0,1,3,2]>(k); c = Mul(b, root); s = MatMul(a, c); p = Softmax(s);
            y = MatMul(p, v)""",
            x=("N", "S", 3, 4),
            root=np.float32(0.7),
        ),
        "attention",
    ),
    # Near misses
    "norm after activation": (
        image(f"c = {CONV}; r = Relu(c); out = {norm('r')}"),
        "conv channel_affine",
    ),
    "norm after residual": (
        image(f"c = {CONV}; a = Add(c, x); out = {norm('a')}"),
        "conv channel_affine",
    ),
    "scale after residual": (image(f"c = {CONV}; a = Add(c, x); out = Mul(a, channels)"), "conv binary"),
    "residual after activation": (image(f"c = {CONV}; r = Relu(c); out = Add(r, x)"), "conv binary"),
    "two activations": (image(f"c = {CONV}; r = Tanh(c); out = Relu(r)"), "conv unary"),
    "scale along the width": (image(f"c = {CONV}; out = Mul(c, vector)"), "conv binary"),
    "depthwise residual": (image(f"c = {DEPTHWISE}; r = Relu(x); out = Add(c, r)"), "depthwise unary binary"),
    "a branch that is read twice": (
        image(f"c = {DEPTHWISE}; a = Add(c, x); out = Mul(a, c)"),
        "depthwise binary binary",
    ),
    "branches of other groups": (
        image(f"c = {DEPTHWISE}; p = Conv(x, pw); out = Add(c, p)"),
        "depthwise linear",
    ),
    "a shifted branch": (
        image(f"c = {DEPTHWISE}; d = Conv<group=4,pads=[0,0,2,2]>(x, dw); out = Add(c, d)"),
        "depthwise depthwise binary",
    ),
    "a dilated branch": (
        image(f"c = {DEPTHWISE}; d = Conv<group=4,pads=[2,2,2,2],dilations=[2,2]>(x, dw); out = Add(c, d)"),
        "depthwise depthwise binary",
    ),
    "read twice": (image(f"c = {CONV}; r = Relu(c); out = Add(r, c)"), "conv unary binary"),
    "added to itself": (rows("m = MatMul(x, square); y = Add(m, m)"), "linear binary"),
    "inner value is an output": (rows("y = MatMul(x, square); y1 = Relu(y)"), "linear unary"),
    "broadcast residual": (
        rows("r = ReduceMax<axes=[1]>(x); m = MatMul(x, square); y = Add(m, r)"),
        "reduce linear binary",
    ),
    "norm along the rows": (
        Net(f"m = MatMul(x, square); y = {norm('m')}", x=(2, 4, 4), **TENSORS),
        "linear fold_norm binary",
    ),
    # Layouts
    "pool and squeeze-excite": (
        image("""p = MaxPool<kernel_shape=[2,2]>(x); g = GlobalAveragePool(p); c = Conv(g, pw);
            s = Sigmoid(c); out = Mul(p, s)"""),
        "pool reduce linear binary",
    ),
    "concat, slice and pad": (
        image(f"c = {CONV}; j = Concat<axis=1>(c, x); s = Slice(j, one, three, one); out = Pad(s, pads)"),
        "conv copy copy copy",
    ),
    "softmax over channels": (image(f"c = {CONV}; out = Softmax<axis=1>(c)"), "conv softmax"),
    "patches to a sequence": (
        Net(
            "c = Conv(x, w); r = Reshape(c, sequence); y = Transpose<perm=[0,2,1]>(r)",
            x=("N", 4, 5, 5),
            **TENSORS,
        ),
        "conv",
    ),
    "classifier": (small_cnn(), "conv reduce linear"),
}


@pytest.mark.parametrize("name", CASES)
def test_kernels(name):
    net, expected = CASES[name]
    assert net.kernels() == expected.split()
    net.check()


def test_a_fused_step_names_all_its_nodes():
    net = small_cnn()
    (row,) = (row for row in net.session().profile(net.feeds(), runs=1) if row.kernel == "conv")
    assert (row.name, row.fused, row.flops) == ("C", ("N", "R"), 2 * (2 * 4 * 8 * 8) * (3 * 3 * 3))


def test_nothing_is_fused_unoptimized():
    net = small_cnn()
    assert not any(row.fused for row in net.session(optimize=False).profile(net.feeds(), runs=1))
