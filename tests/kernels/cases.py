"""The cases that every kernel is held to.

Sizes stand on both sides of the kernels' boundaries: vectors of 8 and 16 floats, panels of 16 columns,
register tiles of up to 6 x 64, 192 rows a tile, depth blocks of 512, depthwise spans of 7 pixels, chunks of
128 and 256 elements. Each family also has cases large enough to be shared among threads.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from math import inf, nan

import numpy as np

from lite.graph.dtypes import TYPE_CODES
from lite.ops.bits import BITWISE
from lite.ops.elementwise import BINARY, DTYPES, UNARY
from lite.ops.reduction import REDUCE
from tests.kernels.attention_cases import attention
from tests.kernels.case import Case, op, w, x
from tests.kernels.compressed_cases import compressed_layers
from tests.kernels.frame_cases import preprocessing
from tests.kernels.integer_cases import integer_layers
from tests.kernels.recurrent_cases import recurrent_layers

SPECIALS = (nan, inf, -inf, 0.0, -0.0)
ELEMENT_SIZES = ("bool", "float16", "float32", "int64")
ACTIVATIONS = [
    ("relu", {}),
    ("clip", {"low": -0.5, "high": 6.0}),
    ("leaky_relu", {"alpha": 0.3}),
    ("hard_sigmoid", {"alpha": 0.05, "beta": 0.4}),
    *((name, {}) for name in ("hard_swish", "sigmoid", "silu", "tanh", "gelu", "gelu_tanh")),
]


def small(*shape):
    """Weights that keep sums in the range where activations bend."""
    return w(*shape, span=(-0.2, 0.2))


def linear(rows, depth, columns):
    return op("matmul", x(rows, depth), small(depth, columns), w(columns))


def conv(image, outputs, kernel, groups=1, **window):
    weight = small(outputs, image[1] // groups, *kernel)
    return op("conv", x(*image), weight, w(outputs), groups=groups, **window)


def depthwise(image, kernel, **window):
    return conv(image, image[1], kernel, groups=image[1], **window)


def statistics(channels):
    return w(channels), w(channels), w(channels), w(channels, span=(0.1, 2))


def linears():
    # Every register tile: each height, by each count of whole and of short vectors.
    for rows, columns in product(range(1, 7), (3, 16, 29, 40, 63, 64)):
        yield linear(rows, 5, columns)
    yield from (linear(13, depth, 17) for depth in (1, 3, 4, 511, 512, 513, 1031))
    yield from (linear(rows, 19, 70) for rows in (7, 191, 192, 193, 401))
    yield from (linear(*sizes) for sizes in [(1, 1, 1), (2000, 33, 1), (1, 700, 1001), (37, 530, 301)])
    # Sweeps: each count of vectors, with strips of both heights and lone rows left over.
    yield from (
        linear(rows, 7, columns) for rows, columns in [(25, 3), (27, 16), (41, 21), (49, 40), (50, 55)]
    )
    yield from (linear(37, 530, 24), linear(29, 9, 35), linear(26, 9, 70))
    yield op("matmul", x(2, 3, 5, 21), w(21, 35))
    yield from (op("matmul", x(9, k), w(n, k), transpose_b=True) for k, n in [(3, 5), (16, 16), (37, 50)])
    yield op("matmul", x(9, 37), x(37, 50), x(50))


def matmuls():
    sizes = [(1, 1, 1), (5, 7, 3), (16, 16, 16), (17, 33, 65), (9, 1031, 19), (200, 40, 70)]
    for (m, k, n), a, b in product(sizes, (False, True), (False, True)):
        left, right = x(2, k, m) if a else x(2, m, k), x(2, n, k) if b else x(2, k, n)
        yield op("matmul", left, right, transpose_a=a, transpose_b=b)
    for left, right in [((), (3,)), ((3, 1), (1, 4)), ((2, 3, 4), (4,)), ((2, 1, 3), (2, 5, 1))]:
        yield op("matmul", x(*left, 7, 9), x(*right, 9, 18))
    yield op("matmul", x(9, 7), w(9, 18), w(18), transpose_a=True)
    # As in attention, with the transposes on both sides folded into strides.
    heads = op("transpose", x(2, 45, 3, 20), perm=(0, 2, 1, 3))
    yield heads.then("matmul", x(2, 3, 20, 45)).then("transpose", perm=(0, 2, 1, 3))


WINDOWS = [
    ((3, 3), {}),
    ((3, 3), {"pads": (1, 1, 1, 1)}),
    ((3, 3), {"pads": (0, 0, 1, 1), "strides": (2, 2)}),
    ((5, 5), {"pads": (2, 2, 2, 2)}),
    ((5, 5), {"padding": "same_upper", "strides": (2, 2)}),
    ((2, 4), {"padding": "same_lower", "strides": (1, 3)}),
    ((3, 3), {"pads": (2, 3, 1, 0), "dilations": (2, 3)}),
    ((3, 2), {"pads": (1, 0, 2, 1), "strides": (3, 2), "dilations": (1, 2)}),
    ((7, 1), {"pads": (3, 0, 3, 0)}),
    ((1, 1), {"strides": (2, 2)}),
]
# Some windows here see nothing but padding.
WIDE_PADS = {"pads": (4, 5, 3, 6)}


def convolutions():
    # Below 32 channels a row of taps is one run; from there on each tap is.
    for (kernel, window), channels in product([*WINDOWS, ((3, 3), WIDE_PADS)], (3, 33)):
        yield conv((2, channels, 9, 11), 19, kernel, **window)
    yield from (conv((1, channels, 6, 5), 65, (3, 3), pads=(1, 1, 1, 1)) for channels in (1, 31, 32, 70))
    for channels, outputs, groups in [(6, 10, 2), (12, 51, 3), (66, 32, 2), (5, 15, 5), (8, 4, 4)]:
        yield conv((2, channels, 7, 6), outputs, (3, 3), groups, pads=(1, 1, 1, 1))
        yield conv((2, channels, 7, 6), outputs, (1, 1), groups)
    yield conv((3, 24, 7, 9), 40, (1, 1))
    yield conv((1, 5, 4, 4), 7, (1, 1), pads=(1, 0, 0, 2))
    yield conv((1, 3, 1, 1), 7, (5, 5), pads=(2, 2, 2, 2))
    yield conv((1, 3, 45, 47), 24, (7, 7), strides=(2, 2), pads=(3, 3, 3, 3))
    yield conv((1, 3, 32, 48), 33, (16, 16), strides=(16, 16))
    yield conv((1, 530, 3, 4), 18, (2, 2))
    yield conv((2, 30, 60), 9, (19,), pads=(9, 9))
    yield conv((2, 40, 301), 21, (3,), strides=(2,), dilations=(2,), pads=(1, 2))
    # Winograd's: short patches, blocks of channels and vectors; tiles cut by patches and by columns.
    for image, outputs, pads in [
        ((1, 37, 13, 15), 35, (1, 1, 1, 1)),
        ((2, 32, 41, 38), 32, (0, 2, 1, 0)),
        ((1, 70, 8, 8), 150, (1, 1, 1, 1)),
        ((3, 40, 6, 6), 48, (4, 3, 2, 3)),
    ]:
        yield conv(image, outputs, (3, 3), pads=pads)
    # Boxes: of planes and of pixels; of a part of a row, and of bands of which the last is short.
    for channels in 2, 6:
        yield conv((1, channels, 2, 950), 9, (2, 3), pads=(1, 2, 0, 1))
        yield conv((2, channels, 61, 40), 17, (3, 3), strides=(2, 1), pads=(0, 1, 1, 4))
    yield op("conv", x(1, 4, 6, 6), w(5, 4, 3, 3))
    yield op("conv", x(1, 4, 6, 6), x(5, 4, 3, 3), x(5))


def depthwise_convolutions():
    for (kernel, window), channels in product([*WINDOWS, ((3, 3), WIDE_PADS)], (3, 35)):
        yield depthwise((2, channels, 8, 45), kernel, **window)
    for width, stride in product((1, 6, 7, 8, 9, 14, 15), (1, 2)):
        yield depthwise((1, 16, 3, width), (3, 3), strides=(stride, stride), pads=(1, 1, 1, 1))
    # Down the columns: through padding on each side, with a last span that overlaps.
    for stride, pads in product((1, 2), [(0, 0, 1, 1), (3, 1, 4, 0)]):
        yield depthwise((2, 21, 17, 26), (3, 3), strides=(stride, stride), pads=pads)
    for taps, stride in [(1, 1), (3, 2), (5, 1), (5, 2), (7, 1)]:
        yield depthwise((1, 32, 4, 37), (taps, taps), strides=(stride, stride), pads=(taps // 2,) * 4)
    yield depthwise((2, 24, 50), (5,), pads=(4, 0))
    yield depthwise((2, 24, 50), (4,), dilations=(3,))
    yield op("conv", x(1, 17, 9, 9), w(17, 1, 3, 3), groups=17)


def separable(image, channels, columns, kernel, last="relu", **window):
    """With no expansion if `channels` is 0, and no projection if `columns` is."""
    wide = channels or image[1]
    if channels:
        case = conv(image, wide, (1, 1)).then("hard_swish")
        case = case.then("conv", small(wide, 1, *kernel), w(wide), groups=wide, **window)
    else:
        case = depthwise(image, kernel, **window)
    case = case.then("relu")
    return case.then("conv", small(columns, wide, 1, 1), w(columns)).then(last) if columns else case


def separable_blocks():
    same = {"pads": (1, 1, 1, 1)}
    # In bands, round a ring of rows; and too low for those.
    for image, (channels, columns) in product([(1, 5, 45, 23), (1, 5, 6, 7)], [(37, 19), (0, 19), (37, 0)]):
        yield separable(image, channels, columns, (3, 3), **same)
    for kernel, window in [
        ((3, 3), {"strides": (2, 2), "pads": (0, 0, 1, 0)}),
        ((5, 5), {"strides": (2, 2), "pads": (1, 2, 2, 1)}),
        ((2, 3), {"strides": (3, 1)}),
        ((3, 3), WIDE_PADS),
    ]:
        yield separable((2, 6, 41, 30), 32, 9, kernel, **window)
    # In slices of the channels, of which the first takes the residual and the last the activation.
    yield (
        separable((3, 130, 7, 5), 1100, 130, (3, 3), "identity", **same)
        .then("add", x(3, 130, 7, 5))
        .then("silu")
    )
    yield separable((1, 130, 4, 5), 1100, 0, (3, 3), **same)


def transposed(image, outputs, kernel, groups=1, size=(), **window):
    weight = small(image[1], outputs // groups, *kernel)
    sizes = [list(size)] if size else []
    return op("conv_transpose", x(*image), weight, w(outputs), *sizes, groups=groups, **window)


def transposed_convolutions():
    windows = [
        *WINDOWS,
        ((2, 2), {"strides": (2, 2)}),
        ((4, 4), {"strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ((3, 3), {"strides": (2, 3), "pads": (1, 1, 1, 1), "output_padding": (1, 2)}),
        ((4, 4), {"padding": "same_upper", "dilations": (1, 3)}),
        # Strides and dilations with common factors, where some outputs get the bias alone.
        ((3, 3), {"strides": (2, 4), "dilations": (2, 6), "pads": (1, 2, 0, 3)}),
        ((3, 5), {"strides": (3, 2), "dilations": (2, 3), "pads": (2, 5, 1, 0)}),
        # Pads beyond the kernel's reach crop the output.
        ((2, 2), {"pads": (2, 0, 1, 3)}),
        ((3, 3), {"strides": (2, 2), "pads": (4, 5, 3, 0)}),
    ]
    for (kernel, window), (channels, outputs, groups) in product(windows, [(5, 19, 1), (19, 19, 19)]):
        yield transposed((2, channels, 5, 6), outputs, kernel, groups, **window)
    for (channels, outputs, groups), stride in product(
        [(6, 10, 2), (66, 34, 2), (5, 15, 5), (8, 4, 4)], (1, 2)
    ):
        yield transposed((2, channels, 4, 3), outputs, (3, 3), groups, strides=(stride, stride))
    for groups in (1, 4):
        halving = {"groups": groups, "strides": (2, 2)}
        yield from (transposed((1, 4, 3, 4), 4, (3, 3), size=size, **halving) for size in [(7, 9), (8, 10)])
        yield transposed((1, 4, 3, 4), 4, (3, 3), size=(5, 8), padding="same_lower", **halving)
        yield transposed((1, 4, 1, 1), 4, (3, 3), pads=(1, 1, 1, 1), **halving)
        yield transposed((2, 4, 21), 4, (5,), groups, strides=(3,), pads=(2, 1), output_padding=(1,))
        yield transposed((2, 4, 21), 4, (3,), groups, dilations=(2,))
        yield op("conv_transpose", x(2, 4, 3, 5), w(4, 4 // groups, 1, 1), **halving)
    for outputs, kernel in [(1, (2, 2)), (5, (3, 2))]:
        yield transposed((2, 9, 5, 6), outputs, kernel, strides=kernel)
    yield transposed((1, 4, 3, 4), 3, (2, 2), strides=(2, 2), pads=(1, 1, 0, 0), output_padding=(1, 1))
    yield transposed((2, 40, 13, 15), 70, (3, 3), strides=(2, 2))
    yield transposed((2, 40, 13, 15), 40, (3, 3), 40, strides=(2, 2))
    for stride in (1, 2):
        layer = transposed((1, 5, 4, 4), 7, (3, 3), strides=(stride, stride))
        yield layer.then("batch_norm", *statistics(7)).then("relu")


def epilogues():
    pads = {"pads": (1, 1, 1, 1)}
    # The first two take several depth blocks: an epilogue must start the first or end the last.
    for layer, shape, along_channels in [
        (linear(13, 600, 37), (13, 37), (37,)),
        (linear(29, 600, 19), (29, 19), (19,)),
        (conv((1, 40, 7, 8), 45, (3, 3), **pads), (1, 45, 7, 8), (45, 1, 1)),
        (conv((1, 3, 7, 8), 13, (3, 3), **pads), (1, 13, 7, 8), (13, 1, 1)),
        (conv((1, 60, 5, 7), 21, (3, 3), **pads), (1, 21, 5, 7), (21, 1, 1)),
        (depthwise((1, 21, 5, 17), (3, 3), **pads), (1, 21, 5, 17), (21, 1, 1)),
    ]:
        yield from (layer.then(name, **attrs) for name, attrs in ACTIVATIONS)
        yield layer.then("add", x(*shape)).then("relu")
        yield layer.then("add", x(*shape)).then("silu")
        yield layer.then("mul", w(*along_channels)).then("add", w(*along_channels))
        yield layer.then("batch_norm", *statistics(shape[1]), epsilon=1e-3).then("relu")
    yield conv((1, 6, 5, 7), 38, (3, 3), 2).then("batch_norm", *statistics(38)).then("add", x(1, 38, 3, 5))
    yield op("matmul", x(7, 5, planted=(nan,)), w(5, 19)).then("relu")
    yield op("conv", x(1, 9, 5, 12, planted=(nan,)), w(9, 1, 3, 3), groups=9).then("relu")


def pools():
    kinds = [("max_pool", {}), ("average_pool", {}), ("average_pool", {"count_padding": True})]
    for name, attrs in kinds:
        for kernel, window in WINDOWS:
            yield op(name, x(2, 5, 9, 11), kernel=kernel, **window, **attrs)
        for window in [{}, {"pads": (1, 1, 1, 1)}, {"pads": (0, 1, 1, 0), "dilations": (2, 1)}]:
            yield op(name, x(1, 19, 8, 10), kernel=(3, 3), strides=(2, 2), ceil_mode=True, **window, **attrs)
        yield op(name, x(2, 83, 13, 15), kernel=(3, 3), pads=(1, 1, 1, 1), **attrs)
        yield op(name, x(1, 64, 7, 7), kernel=(7, 7), **attrs)
        yield op(name, x(3, 9, 20), kernel=(4,), strides=(3,), pads=(2, 1), **attrs)
        yield op(name, x(1, 9, 6, 6, planted=SPECIALS), kernel=(2, 2), **attrs)
    yield op("max_pool", x(1, 9, 5, 5, span=(-9, -1)), kernel=(3, 3), pads=(1, 1, 1, 1))


def unaries():
    """test_unary.py looks closer at their accuracy."""
    for name in UNARY:
        yield op(name, x(3, 29, span=(0.1, 4) if name in ("log", "sqrt") else None))
    yield from (op("tanh", x(*shape)) for shape in [(), (1,), (7,), (8,), (15,), (16,), (17,), (20011,)])


BROADCASTS = [
    ((), ()),
    ((), (37,)),
    ((37,), ()),
    ((5, 16), (16,)),
    ((5, 1), (1, 19)),
    ((2, 1, 3, 1, 5), (4, 1, 2, 1)),
    ((7, 53, 131), (53, 1)),
    ((40009,), (40009,)),
]


def edge_values(dtype):
    if dtype.kind == "f":
        return SPECIALS
    return () if dtype.kind == "b" else (0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max)


def binaries():
    for name, (left, right) in product(("sub", "less"), BROADCASTS):
        yield op(name, x(*left), x(*right)).exactly()
    for name, dtype in product(BINARY, TYPE_CODES):
        if dtype.kind == "b" and name in ("sub", "div", "pow"):
            continue  # numpy gives them no meaning
        # A column against a row, so that all the edge values meet.
        edges = edge_values(dtype) + ((-1,) if dtype.kind == "i" else ())
        left, right = (x(*shape, dtype=dtype.name, planted=edges) for shape in [(11, 1), (133,)])
        case = op(name, left, right)
        yield case if name == "pow" else case.exactly()


def casts():
    for source, target in product(TYPE_CODES, TYPE_CODES):
        # A float that an integer type cannot hold has no defined result.
        if source.kind == "f" and target.kind in "iu":
            most = float(np.finfo(source).max)
            span = max(np.iinfo(target).min, -most) * 0.99, min(np.iinfo(target).max, most) * 0.99
            operand = x(131, dtype=source.name, span=span)
        else:
            operand = x(131, dtype=source.name, planted=edge_values(source))
        yield op("cast", operand, to=target.name)
    yield op("cast", x(20011, dtype="uint8"), to="float32")
    yield op("cast", x(dtype="int64"), to="float32")


def selections():
    for dtype in ELEMENT_SIZES:
        yield op("where", x(3, 1, 7, dtype="bool"), x(5, 1, dtype=dtype), x(3, 5, 7, dtype=dtype))
        yield op("gather", x(3, 6, 5, dtype=dtype), x(2, 4, dtype="int64", span=(-6, 5)), axis=1)
    yield op("where", x(dtype="bool"), x(), x())
    yield op("where", x(131, 157, dtype="bool"), x(131, 157), -inf)
    for axis, indices, dtype in product((0, -1), [(), (9,)], ("int32", "int64")):
        yield op("gather", x(7, 3, 7), x(*indices, dtype=dtype, span=(-7, 6)), axis=axis)
    yield op("gather", w(50, 131), x(3, 101, dtype="int32", span=(0, 49)))


def formulas():
    def prelu(b, x, slope):
        return b.op("where", b.op("less", x, 0), b.op("mul", x, slope), x)

    def blend(axis, b, x, first, second, *shares):
        terms = (b.op("mul", b.op("gather", x, i, axis=axis), s) for i, s in zip((first, second), shares))
        return b.op("add", *terms)

    for shape, slope in [((5, 19), (19,)), ((3, 5, 7), (3, 1, 1)), ((131, 157), (131, 157))]:
        operands = x(*shape, planted=(nan, 0.0)), w(*slope)
        yield Case(f"prelu {operands[0]} {operands[1]}", prelu, operands)
    for shape, axis in [((3, 6, 19), 1), ((6, 3), 0), ((5, 6), 1), ((67, 6, 131), 1)]:
        places, share = x(11, dtype="int64", span=(-6, 5)), x(11, *[1] * (len(shape) - 1 - axis))
        yield Case(f"blend {x(*shape)}", partial(blend, axis), (x(*shape), places, places, share, share))


def copies():
    for dtype in DTYPES:
        yield op("transpose", x(3, 19, 11, dtype=dtype), perm=(0, 2, 1))
    for dtype in ELEMENT_SIZES:
        block = x(4, 5, 9, dtype=dtype)
        yield op("slice", block, [3, 1], [0, 99], axes=(0, 2), steps=(-2, 3))
        yield op("concat", block, x(4, 1, 9, dtype=dtype), x(4, 3, 9, dtype=dtype), axis=1)
        yield op("pad", block, [0, 2, -1, 1, -2, 3], 1)
        yield op("expand", x(5, 1, dtype=dtype), [3, 1, 7])
    yield from (op("transpose", x(*shape), perm=(1, 0)) for shape in [(3, 601), (601, 3), (8, 8), (173, 211)])
    yield op("transpose", x(2, 3, 2, 3, 2, 3, 2, 3), perm=(7, 6, 5, 4, 3, 2, 1, 0))
    yield op("transpose", x(5, 31, 7, 33), perm=(0, 2, 1, 3))
    yield op("slice", x(40009), [-1], [-50000], axes=(0,), steps=(-1,))
    yield op("slice", x(6, 7), [2], [4], axes=(0,), steps=(1,))
    yield from (op("concat", x(150, 131), w(150, 131), axis=axis) for axis in (0, -1))
    yield op("pad", x(2, 3, 60, 61), [0, 0, 1, 2, 0, 0, 3, 4])
    yield op("pad", x(3, 4), [-3, 0, 2, 0], x())
    yield op("expand", x(), [131, 157])
    yield op("reshape", x(3, 4, 5), [-1, 10])


def reductions():
    for name in REDUCE:
        for axes in [(), (0,), (1,), (-1,), (0, 2), (1, 2), (0, 1, 2)]:
            yield op(name, x(3, 7, 19), axes=axes, keep_dims=len(axes) == 1)
        yield from (op(name, x(*shape), axes=(1,)) for shape in [(7, 4099), (2, 259, 131), (301, 5, 64)])
        yield from (op(name, x(9, 21, planted=SPECIALS), axes=(axis,)) for axis in (0, 1))
        # The zeros that fill out a short vector must not count.
        yield from (op(name, x(3, 21, span=span), axes=(1,)) for span in [(-9, -1), (1, 9)])
    yield op("reduce_mean", x(300007, span=(1, 2)), axes=(0,))


def softmaxes():
    for name in ("softmax", "log_softmax"):
        yield from (op(name, x(3, columns)) for columns in (1, 7, 8, 16, 17, 1001))
        yield from (op(name, x(5, 6, 7), axis=axis) for axis in (0, 1))
        yield from (op(name, x(5, 21, span=span)) for span in [(-1010, -1000), (1000, 1010), (-200, 200)])
        yield op(name, x(67, 131))
        yield op(name, x(9, 21, planted=(-inf, -inf, -inf, nan)))


def norms():
    yield from (op("layer_norm", x(3, n), w(n), w(n)) for n in (1, 7, 8, 16, 17, 1001))
    yield op("layer_norm", x(131, 157), epsilon=0.1)
    yield op("layer_norm", x(2, 5, 7), w(5, 7), axis=1)
    yield op("layer_norm", x(3, 67, span=(19, 21)))
    yield from (op("batch_norm", x(3, 5, 19), *statistics(n), axis=axis) for axis, n in [(1, 5), (-1, 19)])


def training_norm(*shape, axis=1):
    return op("batch_norm_train", x(*shape), *statistics(shape[axis]), 0.1, axis=axis, epsilon=1e-3)


def training_layers():
    """Their own test files look closer at each."""
    yield from (training_norm(*shape) for shape in [(5, 1), (7, 8), (3, 17, 5), (2, 35, 3, 5), (1, 16, 2, 2)])
    yield training_norm(3, 5, 19, axis=-1)
    for shape in [(9, 21), (3, 37, 29, 31)]:  # in one part and in three
        norm = training_norm(*shape)
        yield from (norm.then(name, **attrs) for name, attrs in ACTIVATIONS[:3])
        yield norm.then("relu").then("clip", low=0.25, high=1.0)
    for shape, smoothing in product([(1,), (3, 7), (2, 3, 16), (5, 17), (67, 1001)], (0.0, 0.2)):
        labels = x(*shape[:-1], dtype="int64", span=(-1, shape[-1] - 1))
        yield op("cross_entropy", x(*shape), labels, smoothing=smoothing, ignored=-1)
    yield op("cross_entropy", x(9, 3, span=(-200, 200)), x(9, dtype="int64", span=(0, 2)), ignored=1)
    for count in (1, 7, 16, 17, 20011):
        yield op("drop", x(count), x(dtype="int64"), ratio=0.3, stream=count)


def empties():
    yield op("relu", x(0, 3))
    yield op("add", x(2, 0), x(2, 1))
    yield op("cast", x(0), to="int32")
    yield op("transpose", x(0, 3), perm=(1, 0))
    yield op("concat", x(2, 0), x(2, 3), axis=1)
    yield op("pad", x(2, 0), [0, 1, 0, 2], 7)
    yield op("slice", x(5), [3], [1], axes=(0,), steps=(1,))
    yield op("gather", x(5, 3), x(0, dtype="int64"))
    yield op("softmax", x(3, 0))
    yield op("layer_norm", x(0, 5))
    yield op("matmul", x(3, 0), x(0, 4))
    yield op("matmul", x(3, 0), w(0, 4), w(4))
    yield linear(0, 5, 7)
    yield conv((0, 3, 5, 5), 4, (3, 3))
    yield from (op(name, x(3, 0), axes=(1,)) for name in ("reduce_sum", "reduce_max", "reduce_min"))


def doubles():
    for name in UNARY:
        span = (0.1, 9) if name in ("log", "sqrt") else (-9, 9)
        yield replace(op(name, x(1031, dtype="float64", span=span, planted=(np.nan,))), tolerance=1e-14)
    yield replace(op("clip", x(131, dtype="float64"), low=-0.1, high=0.3), tolerance=0)


def layers_of_other_types():
    def double(*shape, **options):
        return x(*shape, dtype="float64", **options)

    exact = [
        op("matmul", x(2, 1, 3, 5, dtype="int32"), x(4, 5, 131, dtype="int32")),
        op("matmul", x(5, 3, dtype="uint64"), x(4, 5, dtype="uint64"), transpose_a=True, transpose_b=True),
        op("matmul", x(3, 0, dtype="int64"), x(0, 2, dtype="int64")),
        op(
            "max_pool",
            x(2, 3, 7, 6, dtype="int8"),
            kernel=(3, 2),
            strides=(2, 2),
            pads=(1, 0, 1, 0),
            ceil_mode=True,
        ),
    ]
    window = {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 2, 1)}
    rounded = [
        op("matmul", double(3, 40, 33), double(33, 200), double(200)),
        op("conv", double(2, 4, 7, 6), double(6, 2, 3, 2), double(6), groups=2, **window),
        op("conv", double(2, 3, 9), double(4, 3, 4), padding="same_lower"),
        op("average_pool", double(2, 3, 7, 6), kernel=(3, 2), ceil_mode=True, **window),
        op("average_pool", double(2, 3, 7, 6), kernel=(3, 2), count_padding=True, **window),
        *(op(name, double(3, 9, 2, planted=(-np.inf, 50)), axis=1) for name in ("softmax", "log_softmax")),
        op("layer_norm", double(2, 3, 5), double(3, 5), double(3, 5), axis=1),
        op("batch_norm", double(2, 3, 5), double(3), double(3), double(3), double(3, span=(1, 2))),
    ]
    yield from (*exact, *(replace(case, tolerance=1e-14) for case in rounded))


def orderings():
    for shape, axis in ((7,), 0), ((3, 5, 131), 1), ((40, 300), -1):
        for dtype, reverse in ("float32", False), ("float32", True), ("int64", True), ("uint8", False):
            yield op("cumsum", x(*shape, dtype=dtype), axis=axis, reverse=reverse)
    for name in "reduce_sum", "reduce_max", "reduce_min":
        for dtype, axes in ("int64", (1,)), ("uint8", (0, 2)), ("float64", (-1,)), ("bool", (0, 1)):
            yield op(name, x(3, 5, 131, dtype=dtype), axes=axes)
        yield op(name, x(3, 0, dtype="int32"), axes=(1,))
    yield op("reduce_mean", x(3, 5, 7, dtype="float64"), axes=(0, 2))
    rows = x(9, dtype="int64", span=(-6, 5))  # some repeat
    for slice_shape in (), (3, 47):
        for combine in "", "add":
            yield op("scatter", x(6, *slice_shape), rows, x(9, *slice_shape), combine=combine)
    for combine, dtype in ("mul", "int32"), ("maximum", "float64"), ("minimum", "uint8"), ("", "bool"):
        yield op(
            "scatter",
            x(6, 5, dtype=dtype),
            x(9, dtype="int32", span=(0, 5)),
            x(9, 5, dtype=dtype),
            combine=combine,
        )
    yield op("scatter", x(6), x(0, dtype="int64"), x(0))
    for smallest in False, True:
        yield op("top_k", x(2, 3, 7), [3], smallest=smallest)
        # The positions, which show how ties and NaN are ordered.
        for operand, k in (
            (x(70, 300, dtype="int8"), 41),
            (x(9, dtype="bool"), 9),
            (x(3, 9, planted=(np.nan, np.inf, 0.0, -0.0)), 8),
        ):
            yield Case(
                f"top_k-positions-{operand}-{smallest}",
                lambda b, y, k=k, smallest=smallest: b.node("top_k", [y, [k]], {"smallest": smallest})[1],
                (operand,),
            )


def products():
    for reverse in False, True:
        yield op("cumprod", x(3, 5, 131, span=(0.5, 1.5)), axis=1, reverse=reverse)
        yield op("cumprod", x(4, 9, dtype="int32"), axis=-1, reverse=reverse)
    yield op("reduce_prod", x(3, 5, 131, span=(0.5, 1.5)), axis=1)
    yield op("reduce_prod", x(4, 9, dtype="int64", span=(-3, 3)), axis=-1)
    yield op("reduce_prod", x(3, 0), axis=1)


def bits():
    for name, dtype in product(BITWISE, (dtype for dtype in DTYPES if "int" in dtype)):
        yield op(name, x(3, 131, dtype=dtype), x(131, dtype=dtype))
        if "shift" in name:
            yield op(name, x(3, 131, dtype=dtype), x(131, dtype=dtype, span=(0 if "u" in dtype else -3, 66)))
    for source, to in ("float32", "int32"), ("int8", "uint8"), ("float64", "uint64"):
        yield op("bit_cast", x(3, 5, dtype=source), to=to)
    yield op("bit_cast", x(19, dtype="int16", span=(0, 30000)), to="float16")


def suppression(batch, classes, count, most, least=True, scores=None, **attrs):
    """Its result is the rows, and then their number."""

    def function(b, boxes, given, *thresholds):
        rows, total = b.node(
            "non_max_suppression", [boxes, b.op("cast", given, to="float32"), [most], *thresholds], attrs
        )
        return b.op("concat", b.op("reshape", rows, [-1]), total)

    thresholds = [x(1, span=(0.2, 0.5)), x(1, span=(-0.5, 0))][: 1 + least]
    operands = x(batch, count, 4, span=(0, 9)), x(batch, classes, count, **scores or {}), *thresholds
    return Case(f"non_max_suppression-{operands[1]}-{most}-{least}-{attrs}", function, operands)


def suppressions():
    yield suppression(2, 3, 40, 5)
    yield suppression(2, 3, 40, 2**63 - 1, centred=True)
    yield suppression(1, 5, 900, 900, least=False)
    yield suppression(1, 2, 70, 70, scores={"dtype": "int8", "span": (-2, 2)})
    yield from (suppression(1, 1, 9, 9, least, {"planted": SPECIALS}) for least in (False, True))
    yield from (suppression(1, 2, count, most) for count, most in [(0, 3), (3, 0), (3, -1), (1, 1)])


ROUNDED = [
    compressed_layers,
    integer_layers,
    layers_of_other_types,
    doubles,
    orderings,
    products,
    linears,
    separable_blocks,
    matmuls,
    attention,
    convolutions,
    depthwise_convolutions,
    transposed_convolutions,
    epilogues,
    formulas,
    pools,
    unaries,
    binaries,
    reductions,
    softmaxes,
    norms,
    training_layers,
    recurrent_layers,
    preprocessing,
]
EXACT = [casts, selections, copies, empties, bits, suppressions]

CASES = [
    *(case for family in ROUNDED for case in family()),
    *(case.exactly() for family in EXACT for case in family()),
]
