"""Ops that the importer builds of others, against ONNX Runtime."""

import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, assert_same, noise, positive

IMAGE = ("N", 4, "H", "W")
WHOLE = Fed(np.array([-7, -3, 0, 2, 9]))
EDGES = Fed(np.array([-np.inf, -2.5, -1.5, -0.5, -0.49999997, 0.5, 1.5, 2.6, 2**23 + 1, np.inf, np.nan], "f"))
AXES = Fed(np.array([-1, 1]))
UNARY = """Softplus Mish Softsign Elu<alpha=0.7> Selu Celu<alpha=2.0> ThresholdedRelu<alpha=0.3>
    Shrink<bias=0.2> Size Atan Sinh Cosh Asinh LpNormalization<p=1> LpNormalization<axis=1>
    LRN<size=3,alpha=0.5> GlobalLpPool<p=3> DepthToSpace<blocksize=2> DepthToSpace<blocksize=2,mode="CRD">
    Trilu Trilu<upper=0> Hardmax Hardmax<axis=1>"""
EQUATIONS = {
    "ij,jk": [("N", 3), (3, 4)],
    "bhqd,bhkd->bhqk": [("N", 2, "S", 3), ("N", 2, "H", 3)],
    "...ii->...i": [(2, "S", "S")],
    "...ij, ...jk -> ...ik": [(1, 2, 3), (4, 3, 2)],
    "i,j->ji": [("S",), (3,)],
    "ab,bc,cd->da": [(2, 3), (3, 4), (4, 5)],
    "ij,ij->": [(2, 3), (2, 3)],
    "ijk->ki": [(2, 3, 4)],
}
EXACT = {
    "Softplus": lambda x: np.logaddexp(0, x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    **{op: getattr(np, op.lower()) for op in ("Tan", "Sinh", "Cosh", "Expm1", "Log1p")},
    **{f"A{op}": getattr(np, f"arc{op}") for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
NETS = [
    *(Net(f"y = {op}(x)", 18, x=IMAGE) for op in UNARY.split()),
    *(Net(f"y = {op}(x)", x=EDGES) for op in ("Round", "IsNaN", "IsInf", "IsInf<detect_negative=0>")),
    *(Net(f"y = {op}(x)", x=WHOLE) for op in ("Neg", "Abs", "Sign", "ReduceProd")),
    Net("y = Relu(x)", x=Fed(np.array([-2, 3], np.int32))),
    Net("y = Swish<alpha=1.5>(x)", 24, x=(5,)),
    Net("y = PRelu(x, s)", x=IMAGE, s=noise(4, 1, 1)),
    Net("y = Mean(a, b, c)", a=(2, 3), b=(2, 3), c=(2, 3)),
    Net("p = Less(a, b); q = Less(b, c); y = Xor(p, q)", a=(9,), b=(9,), c=(9,)),
    Net("y = Mod(x, d); y1 = Mod<fmod=1>(x, d)", x=WHOLE, d=[[3], [-3]]),
    *(
        Net(f"y = Reduce{op}<keepdims=0>(x, a); y1 = Reduce{op}(x)", 18, x=Fed(positive(2, 3, 5)), a=[-1, 0])
        for op in ("L1", "L2", "SumSquare", "LogSum", "LogSumExp", "Prod")
    ),
    Net("b = Mul(x, k); y = ReduceLogSumExp<axes=[1]>(b)", x=("N", 5), k=1e3),
    Net("y = InstanceNormalization(x, s, b)", x=IMAGE, s=noise(4), b=positive(4)),
    Net("y = GroupNormalization<num_groups=2>(x, s, b)", 21, x=IMAGE, s=noise(4), b=positive(4)),
    Net("y = RMSNormalization(x, s)", 23, x=("N", 6), s=noise(6)),
    Net("y, y1, y2 = LayerNormalization(x, s)", x=("N", 6), s=noise(6)),
    *(
        Net(f'y = Pad<mode="{mode}">(x, p)', 19, x=("N", "S", 4), p=pads)
        for mode in ("reflect", "edge", "wrap")
        for pads in ([0, 2, 3, 0, 1, 0], Fed(np.array([1, 0, 2, 0, 3, 1])))
    ),
    Net('y = Pad<mode="reflect",pads=[0,2,0,-1]>(x)', 10, x=(2, 6)),
    Net("y = Tile(x, r)", x=("N", 3, 2), r=[2, 1, 3]),
    Net("y = Tile(x, r)", x=("N", 3), r=Fed(np.array([2, 3]))),
    Net("y = SpaceToDepth<blocksize=2>(x)", x=("N", 3, 4, "W")),
    Net("y = Trilu(x, k)", x=("S", "H"), k=Fed(np.array(-1))),
    Net("y = EyeLike<k=1,dtype=7>(x)", x=("S", 3)),
    Net("y = OneHot<axis=0>(i, d, v)", i=WHOLE, d=4, v=[0.5, 2.0]),
    Net("y = GatherElements<axis=1>(x, i)", x=("S", 3), i=Fed(np.array([[2, -3], [-1, 1]]))),
    Net("y = GatherND(x, i)", x=("S", 3, 2), i=Fed(np.array([[4, -3], [-1, 1]]))),
    Net("y = GatherND<batch_dims=1>(x, i)", x=("N", 3, 2), i=Fed(np.array([[[2], [0]], [[-1], [1]]]))),
    Net("y, y1 = Split<axis=1>(x)", x=("N", "W")),
    Net("y, y1 = Split(x, s)", x=("S", 2), s=Fed(np.array([1, 4]))),
    *(
        Net(f'y = Einsum<equation="{text}">({",".join("abc"[: len(shapes)])})', **dict(zip("abc", shapes)))
        for text, shapes in EQUATIONS.items()
    ),
    *(
        Net(f'y = Resize<{mode},coordinate_transformation_mode="{rule}">(x, , s)', 19, x=IMAGE, s=scales)
        for mode in ('mode="nearest"', 'mode="linear"', 'mode="cubic",exclude_outside=1')
        for rule, scales in (
            ("half_pixel", [1, 1, 2.0, 0.6]),
            ("half_pixel_symmetric", [1, 1, 1.7, 0.6]),
            ("pytorch_half_pixel", [1, 1, 0.25, 1.5]),
            ("align_corners", [1, 1, 0.5, 3.0]),
            ("asymmetric", Fed(np.array([1, 1, 2, 1.3], "f"))),
        )
    ),
    *(
        Net(f'y = Resize<nearest_mode="{rounding}">(x, , , s)', x=IMAGE, s=[2, 4, 14, 3])
        for rounding in ("floor", "ceil", "round_prefer_ceil", "round_prefer_floor")
    ),
    Net('y = Resize<axes=[2,3],keep_aspect_ratio_policy="not_larger">(x, , , s)', 18, x=IMAGE, s=[9, 20]),
    *(
        Net(
            f'y = Resize<mode="{mode}",antialias=1,exclude_outside={out}>(x, , s)',
            18,
            x=IMAGE,
            s=[1, 1, 0.4, 0.5],
        )
        for mode in ("linear", "cubic")
        for out in (0, 1)
    ),
    Net(
        """y = Resize<mode="linear",coordinate_transformation_mode="tf_crop_and_resize",
            extrapolation_value=9.0>(x, r, , s)""",
        x=IMAGE,
        r=[0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2],
        s=[2, 4, 8, 5],  # ONNX Runtime, unlike the reference, leaves an axis alone that keeps its size
    ),
    Net("y = Unsqueeze(x, a); y1 = Squeeze(y, a)", x=("N", 3), a=AXES),
    Net("y = ReduceMean(x, a); y1 = ReduceL2<keepdims=0>(x, a)", 18, x=IMAGE, a=AXES),
    Net("y = Slice(x, s, e, a)", x=IMAGE, s=[1, -3], e=[4, 9], a=AXES),
    Net('y = Pad(x, p, , a); y1 = Pad<mode="edge">(x, p, , a)', 18, x=IMAGE, p=[1, 2, 0, 3], a=AXES),
    Net("y = Hardmax(x); y1 = Hardmax<axis=2>(x)", 11, x=IMAGE),
    Net("y = Hardmax(x)", x=Fed(np.ones((2, 3), "f"))),
    *(
        Net("y = Det(x)", x=x)
        for x in (("N", 3, 5, 5), (1, 1), Fed(np.array([[0, 1, 2], [0, 3, 4], [0, 5, 7]], "f")))
    ),
    Net("y = ReverseSequence(x, n)", x=("S", 3, "N"), n=Fed(np.array([5, 1, 3]))),
    Net("y = ReverseSequence<batch_axis=0,time_axis=1>(x, n)", x=("N", "S"), n=[2, 4]),
    Net("y, y1 = Dropout(x, r)", x=IMAGE, r=Fed(np.array(0.5, "f"))),
    Net(
        "y, y1, y2 = BatchNormalization<training_mode=1,momentum=0.8>(x, s, b, m, v)",
        x=IMAGE,
        s=noise(4),
        b=(4,),
        m=(4,),
        v=positive(4),
    ),
    *(
        Net("y = Slice(x, s, e, a, k)", x=IMAGE, s=starts, e=ends, a=axes, k=Fed(np.array(steps)))
        for axes in (AXES, [-1, 1])
        for starts, ends, steps in (([1, -1], [2**63 - 1, -(2**63)], [2, -1]), ([9, 3], [-5, 1], [-3, 2]))
    ),
    *(
        Net(f"y = Resize<{attributes}>(x, , s)", 18, x=IMAGE, s=Fed(np.array([1, 1, 0.45, 1.3], "f")))
        for attributes in (
            'mode="linear",antialias=1,exclude_outside=1',
            'mode="cubic",antialias=1',
            'mode="linear",coordinate_transformation_mode="align_corners"',
        )
    ),
    Net('y = Resize<mode="linear",antialias=1,axes=[2,3]>(x, , , s)', 18, x=IMAGE, s=[3, 4]),
    Net('y = Resize<mode="linear",antialias=1>(x, , , s)', 18, x=(1, 1, 300, 2), s=[1, 1, 3, 2]),
    Net("y = Resize(x, s)", 10, x=IMAGE, s=[1, 1, 0.6, 1.5]),
    Net('y = Upsample<mode="linear">(x, s)', 9, x=IMAGE, s=[1, 1, 2.0, 3.0]),
    Net("y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)", 7, x=IMAGE),
]


@pytest.mark.parametrize("net", NETS, ids=str)
def test_matches_onnxruntime(net):
    net.check()


@pytest.mark.parametrize(("op", "exact"), EXACT.items(), ids=list(EXACT))
def test_small_and_large_values_keep_their_digits(op, exact):
    sizes = np.array(
        [0, 1e-20, 1e-7, 1e-3, 0.3, 0.9999, 1, 1.0001, 7, 30, 89, 1e10, 1e30, np.inf, np.nan], "f"
    )
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = exact(x.astype(float)).astype("f")
    found = Net(f"y = {op}(x)", 29, x=Fed(x)).session().run({"x": x})["y"]
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-37)


def test_a_real_remainder_is_exact():
    x = np.array([5.5, -5.5, 3e38, 1e10, 1e-30, 0, np.inf, np.nan], "f")
    feeds = {"x": x[:, None], "d": np.array([0.1, -3, 1e-37, 0, np.inf, np.nan], "f")}
    net = Net("y = Mod<fmod=1>(x, d)", **{name: Fed(array) for name, array in feeds.items()})
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(net.session().run(feeds)["y"], np.fmod(*feeds.values()))


@pytest.mark.parametrize("op", ["GatherND", "GatherElements<axis=1>"])
@pytest.mark.parametrize("index", [3, -4])
def test_an_index_beyond_its_axis_does_not_reach_the_next_row(op, index):
    net = Net(f"y = {op}(x, i)", x=(4, 3), i=Fed(np.array([[1, index]])))
    with pytest.raises(lite.InputError, match="'Y'"):
        net.session().run(net.feeds())


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_have_exact_remainders_too(dtype):
    # Random bits give every size. Denormal results are flushed to zero.
    x, d = np.frombuffer(np.random.default_rng(0).bytes(4000 * dtype().itemsize), dtype).reshape(2, -1)
    x = np.concatenate([x, np.array([6, -6, 0, np.inf, 1, 1, 5.5], dtype)])
    d = np.concatenate([d, np.array([2, 3, 1, 1, 0, np.inf, 0.1], dtype)])
    found = Net("y = Mod<fmod=1>(x, d)", x=Fed(x), d=Fed(d)).session().run({"x": x, "d": d})["y"]
    with np.errstate(all="ignore"):
        expected = np.fmod(x, d)
        is_normal = ~(abs(expected) < np.finfo(float).tiny) | (expected == 0)
    np.testing.assert_array_equal(found[is_normal], expected[is_normal])


def test_gemm_of_a_vector():
    net = Net("y = Gemm<transA=1,transB=1,beta=2.0>(a, b, c)", 29, a=(4,), b=(3, 4), c=(3,))
    a, b, c = net.feeds().values()
    assert_same(net.session().run(net.feeds()), {"y": b @ a + 2 * c})


@pytest.mark.parametrize(
    "net",
    [
        *(
            Net("y, y1 = Split(x, s)", x=(5, 2), s=Fed(np.array(s)))
            for s in ([1, 3], [2, 4], [-1, 6], [0, -1])
        ),
        Net("y, y1 = Split(x, s)", x=("S", 2), s=[3, 3]),
        Net("y = Slice(x, a, a, a, k)", x=(5,), a=[0], k=Fed(np.array([0]))),
        Net("y = ReverseSequence(x, n)", x=(3, 2), n=Fed(np.array([4, 1]))),
        Net("y = CumSum(x, a)", x=(3, 2), a=Fed(np.array(2))),
    ],
    ids=str,
)
def test_settings_that_do_not_fit_are_input_errors(net):
    with pytest.raises(lite.InputError, match="'Y'"):
        net.session().run(net.feeds())
