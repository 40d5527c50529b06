"""A small model of each quantized ONNX operator and form."""

import numpy as np
from onnx import TensorProto, helper

from tests.support import microsoft
from tests.support.nets import Fed, noise, positive

U8, I8 = np.uint8, np.int8
INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))


def integers(dtype, *shape, seed=0):
    low, high = {INT4: (-8, 7), UINT4: (0, 15)}.get(dtype) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high + 1, shape)).astype(dtype)


def scales(*shape):
    return np.asarray(positive(*shape) / 64)


def net(text, opset=21, **tensors):
    made = microsoft.net(text, opset, **tensors)
    made.proto.ir_version = 11
    return made


def casts():
    for dtype in U8, I8, np.uint16, np.int16, INT4, UINT4:
        for attrs, shape in ("", ()), ("", (5,)), ("<axis=-1>", (7,)), ("<axis=2,block_size=3>", (2, 5, 3)):
            given = {"s": scales(*shape), "z": integers(dtype, *shape)}
            yield net(f"y = DequantizeLinear{attrs}(w, s, z)", w=integers(dtype, 2, 5, 7), **given)
            text = f"q = QuantizeLinear{attrs}(x, s, z); y = DequantizeLinear{attrs}(q, s, z)"
            yield net(text, x=(2, 5, 7), **given)
    yield net("y = QuantizeLinear(x, s)", 10, x=("N", 5), s=0.02)
    yield net("y = QuantizeLinear<output_dtype=3>(x, s)", x=("N", 5), s=scales(5))
    yield net("q = QuantizeLinear<output_dtype=22>(x, s); y = DequantizeLinear(q, s)", x=("N", 5), s=0.1)
    yield net("y = DequantizeLinear<axis=0>(x, s)", x=Fed(integers(np.int32, 5)), s=scales(5))
    text = "q = ms.QuantizeLinear(x, s, z); y = ms.DequantizeLinear(q, s, z)"
    yield net(text, 17, x=("N", 5), s=0.001, z=np.array(9, np.int16))
    yield net("y, ys, yz = DynamicQuantizeLinear(x)", x=("N", 9))


def linear(kind, weight_kind, channels):
    """`channels` is () for one scale, or (4,)."""
    middle = np.array(120 if kind is U8 else -8, kind)
    common = {"xs": 0.02, "xz": middle, "s": 0.11, "z": middle + kind(3)}
    weight_zero = integers(U8, *channels) if weight_kind is U8 else np.zeros(channels, I8)
    layer = common | {"ws": scales(*channels) / 4, "wz": weight_zero}
    bias = integers(np.int16, 4).astype(np.int32) // 8
    image, rows = Fed(integers(kind, 2, 4, 6, 5)), Fed(integers(kind, 3, 9))
    matrix, product = integers(weight_kind, 9, 4), "x, xs, xz, w, ws, wz"
    conv = layer | {"wz": weight_zero.flat[0] * np.ones(channels, weight_kind), "b": bias}
    for attrs, depth in ("pads=[1,0,1,2],strides=[2,1]", 4), ('group=4,auto_pad="SAME_UPPER"', 1):
        filters = integers(weight_kind, 4, depth, 3, 3)
        yield net(f"y = QLinearConv<{attrs}>({product}, s, z, b)", x=image, w=filters, **conv)
    text = f"y = ms.QLinearConv<channels_last=1>({product}, s, z, b)"
    yield net(text, x=image, w=integers(weight_kind, 4, 5, 2, 2), **conv)
    yield net(f"y = QLinearMatMul({product}, s, z)", x=rows, w=matrix, **layer)
    yield net(f"y = ms.QGemm<transB=1>({product}, b, s, z)", x=rows, w=matrix.T.copy(), b=bias, **layer)
    yield net(f"y = ms.QGemm<alpha=0.5>({product}, b)", x=rows, w=matrix, b=bias[None], **layer)
    yield net("y = MatMulInteger(x, w, xz, wz)", x=rows, w=matrix, **layer)
    yield net("y = ms.MatMulIntegerToFloat(x, w, xs, ws, xz, wz, b)", x=rows, w=matrix, b=noise(4), **layer)
    if kind is U8:
        text = "y = ms.DynamicQuantizeMatMul(x, w, ws, wz, b)"
        yield net(text, x=("N", 3, 9), w=matrix, b=noise(4), **layer)
    if not channels:
        text = "y = ConvInteger<pads=[1,1,1,1]>(x, w, xz, wz)"
        yield net(text, x=image, w=integers(weight_kind, 4, 4, 3, 3), **layer)


def without_weights(kind):
    middle = np.array(120 if kind is U8 else -8, kind)
    given = {"x": Fed(integers(kind, 2, 4, 6, 5)), "xs": 0.02, "xz": middle, "s": 0.03, "z": middle + kind(3)}
    for op in (
        "Sigmoid",
        "LeakyRelu<alpha=0.2>",
        "GlobalAveragePool",
        "GlobalAveragePool<channels_last=1>",
        "AveragePool<kernel_shape=[3,2],pads=[1,0,1,1]>",
        "AveragePool<kernel_shape=[2,2],strides=[2,2],channels_last=1>",
    ):
        yield net(f"y = ms.QLinear{op}(x, xs, xz, s, z)", **given)
    probability = {"s": 1 / 256, "z": np.array(np.iinfo(kind).min, kind)}
    for opset in 11, 13:
        yield net(f"y = ms.QLinearSoftmax<axis=2,opset={opset}>(x, xs, xz, s, z)", **given | probability)
    given |= {"v": Fed(integers(kind, 2, 4, 6, 5, seed=1)), "vs": 0.013}
    for op in "Add", "Mul":
        yield net(f"y = ms.QLinear{op}(x, xs, xz, v, vs, z, s, z)", **given)
    yield net("y = ms.QLinearConcat<axis=1>(s, z, x, xs, xz, v, vs, z)", **given)
    yield net("y = ms.QLinearWhere(c, x, xs, xz, v, vs, z, s, z)", c=Fed(noise(6, 5) > 0), **given)


def blocks():
    for bits in 4, 8:
        for depth in 64, 40:
            count = -(-depth // 16)
            op = f"y = ms.MatMulNBits<K={depth},N=5,bits={bits},block_size=16>"
            given = {"x": ("N", 3, depth), "w": integers(U8, 5, count, 2 * bits), "s": scales(5, count)}
            yield net(f"{op}(x, w, s)", **given | {"x": (depth,), "s": scales(5 * count)})
            zero = integers(U8, 5, -(-count * bits // 8))
            yield net(f'{op}(x, w, s, z, "", b)', z=zero, b=noise(5), **given)
            if bits == 4:
                yield net(f"{op}(x, w, s, z)", z=positive(5, count) * 4, **given)
    for dtype, bits, width, zeros in (U8, 4, 24, 2), (U8, 8, 48, 3), (INT4, 4, 48, 3), (UINT4, 4, 48, 3):
        op = f"y = ms.GatherBlockQuantized<bits={bits},block_size=16>"
        given = {"w": integers(dtype, 7, width), "i": Fed(np.array([[6, 0], [-2, 3]])), "s": scales(7, 3)}
        yield net(f"{op}(w, i, s)", **given)
        yield net(f"{op}(w, i, s, z)", z=integers(dtype, 7, zeros), **given)


def transformers():
    for channels, causal in ((), 0), ((24,), 1):
        yield net(
            f"y = ms.QAttention<num_heads=2,unidirectional={causal}>(x, w, b, xs, ws, m, xz, wz)",
            x=Fed(integers(U8, 2, 5, 8)),
            w=integers(I8, 8, 24),
            b=noise(24),
            m=microsoft.ints([5, 3]),
            xs=0.01,
            ws=scales(*channels) / 4,
            xz=np.array(125, U8),
            wz=np.zeros(channels, I8),
        )
    shapes = {"w": (9, 8), "p": (6, 8), "t": (2, 8), "g": (8,), "b": (8,)}
    yield net(
        "y, ym = ms.QEmbedLayerNormalization(i, j, w, p, t, g, b, m, s, r, s, r, s, z, u, u, z, z)",
        i=microsoft.ints([[1, 8, 3]]),
        j=microsoft.ints([[0, 1, 1]]),
        m=microsoft.ints([[1, 1, 0]]),
        **{name: integers(U8, *shape, seed=ord(name)) for name, shape in shapes.items()},
        s=0.01,
        r=0.02,
        z=np.array(128, U8),
        u=np.array(100, U8),
    )


NETS = [
    *casts(),
    *(
        each
        for kinds in ((U8, U8), (U8, I8), (I8, I8))
        for channels in ((), (4,))
        for each in linear(*kinds, channels)
    ),
    *without_weights(U8),
    *without_weights(I8),
    *blocks(),
    *transformers(),
]
