"""Bitwise operators, BitCast, CumProd and ReduceProd."""

import numpy as np
import pytest

import lite
from tests.support.nets import Fed, Net, noise

WHOLE = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 7))
NETS = [
    *(
        Net(f"y = Bitwise{op}(a, b)", 18, a=Fed(WHOLE.astype(dtype)), b=WHOLE[0].astype(dtype))
        for op in ("And", "Or", "Xor")
        for dtype in ("int32", "uint8")
    ),
    *(Net("y = BitwiseNot(a)", 18, a=Fed(WHOLE.astype(dtype))) for dtype in ("int8", "uint16", "uint64")),
    *(
        Net(
            f'y = BitShift<direction="{way}">(a, b)',
            a=Fed(WHOLE.astype("u4")),
            b=np.arange(7, dtype="u4") * 5,
        )
        for way in ("LEFT", "RIGHT")
    ),
    Net("y = BitCast<to=6>(x)", 26, x=("N", 3)),
    Net(
        "i = BitCast<to=12>(x); j = BitwiseAnd(i, m); y = BitCast<to=1>(j)",
        26,
        x=("N", 3),
        m=np.array(0xFFFF0000, "u4"),
    ),
    *(
        Net(f"y = CumProd<exclusive={e}, reverse={r}>(x, axis)", 26, x=("N", "S"), axis=-1)
        for e in (0, 1)
        for r in (0, 1)
    ),
    *(
        Net("y = CumProd<exclusive=1>(x, a)", 26, x=("N", 3, "S"), a=Fed(np.array(a, "i4")))
        for a in (0, 1, -1)
    ),
    Net("y = ReduceProd(x)", x=("N", 3, "S")),
    Net("y = ReduceProd<axes=[0,2], keepdims=0>(x)", x=("N", 3, "S")),
]


@pytest.mark.parametrize("net", NETS, ids=str)
def test_it_matches_onnx_runtime(net):
    net.check()


def test_the_product_over_a_free_dimension_that_is_empty_is_one():
    Net("y = ReduceProd<axes=[1]>(x)", x=("N", "S")).check(S=0)


@pytest.mark.parametrize("optimize", [True, False])
def test_the_bits_of_a_float16_result_are_those_of_its_rounding(optimize):
    halves = noise(9).astype(np.float16)
    net = Net("s = Mul(x, x); y = BitCast<to=5>(s)", 26, x=Fed(halves))
    np.testing.assert_array_equal(
        net.session(optimize=optimize).run(halves)["y"], (halves * halves).view("i2")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("y = BitCast<to=7>(x)", "differ in width"), ("y = BitwiseOr(x, x)", "only integers")],
)
def test_the_wrong_element_type_is_refused(text, message):
    with pytest.raises(lite.ModelError, match=message):
        lite.convert(bytes(Net(text, 26, x=(3,))))
