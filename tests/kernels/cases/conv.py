"""Convolutions, their fused epilogues, and pooling. A depthwise span has up to 7 pixels."""

from itertools import product
from math import nan

from tests.kernels.case import op, w, x
from tests.kernels.cases.common import ACTIVATIONS, SPECIALS, small, statistics
from tests.kernels.cases.gemm import linear


def conv(image, outputs, kernel, groups=1, **window):
    weight = small(outputs, image[1] // groups, *kernel)
    return op("conv", x(*image), weight, w(outputs), groups=groups, **window)


def depthwise(image, kernel, **window):
    return conv(image, image[1], kernel, groups=image[1], **window)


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
    # Winograd: short patches, blocks of channels and vectors; tiles cut by patches and by columns.
    for image, outputs, pads in [
        ((1, 37, 13, 15), 35, (1, 1, 1, 1)),
        ((2, 32, 41, 38), 32, (0, 2, 1, 0)),
        ((1, 70, 8, 8), 150, (1, 1, 1, 1)),
        ((3, 40, 6, 6), 48, (4, 3, 2, 3)),
    ]:
        yield conv(image, outputs, (3, 3), pads=pads)
    yield conv((2, 96, 13, 15), 105, (3, 3), 3, pads=(1, 1, 1, 1)).then("add", x(2, 105, 13, 15)).then("silu")
    # Direct convolution: planar and channels-last; bands that are a part of a row, and a short last band.
    for channels in 2, 6:
        yield conv((1, channels, 2, 950), 9, (2, 3), pads=(1, 2, 0, 1))
        yield conv((2, channels, 61, 40), 17, (3, 3), strides=(2, 1), pads=(0, 1, 1, 4))
    for channels, outputs, groups in (24, 24, 3), (22, 38, 2):
        grouped = conv((2, channels, 45, 23), outputs, (3, 3), groups, strides=(1, 2), pads=(1, 1, 1, 1))
        yield grouped.then("add", x(2, outputs, 45, 12)).then("silu")
    yield op("conv", x(1, 4, 6, 6), w(5, 4, 3, 3))
    yield op("conv", x(1, 4, 6, 6), x(5, 4, 3, 3), x(5))


def depthwise_convolutions():
    for (kernel, window), channels in product([*WINDOWS, ((3, 3), WIDE_PADS)], (3, 35)):
        yield depthwise((2, channels, 8, 45), kernel, **window)
    for width, stride in product((1, 6, 7, 8, 9, 14, 15), (1, 2)):
        yield depthwise((1, 16, 3, width), (3, 3), strides=(stride, stride), pads=(1, 1, 1, 1))
    # The 3 x 3 microkernel of AVX-512: padding on each side, and a last span that overlaps.
    for stride, pads in product((1, 2), [(0, 0, 1, 1), (3, 1, 4, 0)]):
        yield depthwise((2, 21, 17, 26), (3, 3), strides=(stride, stride), pads=pads)
    for taps, stride in [(1, 1), (3, 2), (5, 1), (5, 2), (7, 1)]:
        yield depthwise((1, 32, 4, 37), (taps, taps), strides=(stride, stride), pads=(taps // 2,) * 4)
    for channels, times in (7, 2), (24, 2), (3, 5):  # a channel multiplier
        yield conv((2, channels, 9, 11), channels * times, (7, 7), channels, strides=(2, 2), pads=(3,) * 4)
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
    # In bands, with a ring buffer of rows; and an image too short for bands.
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
