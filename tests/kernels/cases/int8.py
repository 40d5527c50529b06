"""Quantized graphs. Their references dequantize, compute in float64 and quantize again."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from lite.graph import ABSENT, Value
from lite.ops.quantized import rounded_by_row
from tests.kernels.case import Case, op, w, x


def constant(numbers, dtype):
    return Value.weight(np.array(numbers, dtype))


def quant_params(scale, zero, dtype):
    """The zero point is given as that of unsigned bytes."""
    return constant(scale, "float32"), constant(np.array(zero) - 128 * (dtype == "int8"), dtype)


def reals(b, q, scale=0.021, zero=101):
    return b.op("dequantize", q, *quant_params(scale, zero, q.dtype))


def requantized(b, y, scale, dtype, **attrs):
    return b.op("quantize", y, *quant_params(scale, 77, dtype), **attrs) if dtype else y


def case(name, function, *operands):
    return Case(f"{name}-{'-'.join(map(str, operands))}".replace(" ", ""), function, operands, near_ties=1e-3)


def layer(
    name,
    shape,
    weight,
    types="uint8 int8 uint8",
    zeros=False,
    per_channel=True,
    then=None,
    rounding="half_even",
    **attrs,
):
    """With only two `types`, the result is floats."""
    source, stored, result = (*types.split(), None)[:3]
    axis = int(name != "conv" and not attrs.get("transpose_b"))
    columns = weight[axis]

    def function(b, q, kernel, bias):
        numbers = np.arange(columns) if per_channel else 0
        weights = b.op(
            "dequantize",
            kernel,
            *quant_params(0.003 + numbers % 5 / 1000, 128 + zeros * (numbers % 7 - 30), stored),
            axis=axis,
        )
        y = b.op(name, reals(b, q), weights, bias, **attrs)
        y = b.op(then, y) if then else y
        return requantized(b, y, 0.013 * math.sqrt(math.prod(weight) / columns), result, rounding=rounding)

    title = f"integer-{name}-{result}-{zeros}-{per_channel}-{then}-{rounding}-{attrs}"
    return case(title, function, x(*shape, dtype=source), w(*weight, dtype=stored), w(columns))


def sums(name, shape, weight, source, stored, span=None, **attrs):
    def function(b, q, kernel):
        columns = weight[name == "matmul"]
        zeros = constant(
            np.arange(columns).reshape(-1, *[1] * (len(weight) - 1) * (name == "conv")) % 9, stored
        )
        centred = (
            b.op("centre", *each)
            for each in ((q, ABSENT if span else constant(5, source)), (kernel, ABSENT if span else zeros))
        )
        return b.op(name, *centred, **attrs)

    operands = x(*shape, dtype=source, span=span and (255, 255)), w(*weight, dtype=stored, span=span)
    return replace(case(f"sums-{name}-{span}-{attrs}", function, *operands), near_ties=0)


def exact_sums():
    """The first two are those that saturate AVX2's product of bytes."""
    yield from (sums("matmul", (7, 1000), (1000, 17), "uint8", "int8", (n, n)) for n in (127, -128))
    for rows in range(1, 8):
        yield sums("matmul", (rows, 37 + rows), (37 + rows, 19 * rows), "uint8", "int8")
    yield sums("matmul", (19, 70), (70, 24), "uint8", "int8", (-128, -128))
    yield from (sums("matmul", (1, 101), (101, 17), "uint8", "int8", (n, n)) for n in (127, -128))
    # Rows that are widened once on AVX2: in several tiles, and deep.
    yield sums("matmul", (301, 21), (21, 37), "uint8", "uint8")
    yield sums("matmul", (18, 4099), (4099, 17), "uint8", "int8", (-128, -128))
    # In blocks of 2 x 2 on AVX2, up to the depth whose sums only just fit.
    yield from (sums("conv", (1, n, 8, 8), (3, n, 3, 3), "uint8", "int8", (-128, -128)) for n in (1824, 1840))
    yield sums("conv", (2, 48, 9, 11), (37, 48, 3, 3), "uint8", "int8", (-128, 127), pads=(1, 0, 1, 2))
    yield sums("matmul", (2, 100, 515), (515, 300), "int8", "uint8")
    yield sums("conv", (2, 6, 9, 8), (10, 3, 3, 3), "uint8", "uint8", groups=2, pads=(1, 2, 0, 1))
    yield sums("conv", (1, 5, 6, 6), (5, 1, 3, 3), "int8", "int8", groups=5, pads=(1, 1, 1, 1))


def outliers():
    """AVX2 sums four products in 16 bits, and splits off the weights and the top bits that would overflow."""

    def product(shape, bytes_, weights, large_bytes=(), large_weights=()):
        rows, depth, columns = shape
        operands = (
            x(rows, depth, dtype="uint8", span=bytes_, planted=large_bytes),
            w(depth, columns, dtype="int8", span=weights, planted=large_weights),
        )
        name = f"outliers-{shape}-{bytes_}-{weights}-{len(large_bytes)}-{len(large_weights)}"
        return Case(name, lambda b, *sides: b.op("matmul", *(b.op("centre", s) for s in sides)), operands)

    # These are just within the limits, and just past them.
    for byte, weight in (255, 32), (255, 33), (127, 64), (127, 65), (128, 64):
        yield from (product((17, 64, 16), (byte, byte), (n, n)) for n in (weight, -weight))
    for shape in (33, 1021, 40), (70, 1026, 21), (19, 1032, 33), (65, 1037, 64):
        for sign in 1, -1:
            large = (127, -128, 100 * sign, 65 * sign)
            yield product(shape, (250, 255), (32 * sign,) * 2, large_weights=large * 3)
            yield product(shape, (120, 127), (64 * sign,) * 2, (255, 128) * 40, large * 9)
        yield product(shape, (0, 127), (-64, 64), (255, 200) * 50, (127, -128) * 200)

    # The first rows and the first panel choose the method, and nothing after them is like them.
    def unlike(b, first_rows, rows, first_panel, panels):
        left, right = b.op("concat", first_rows, rows, axis=0), b.op("concat", first_panel, panels, axis=1)
        return b.op("matmul", b.op("centre", left), b.op("centre", right))

    for most in 32, 64:
        left = x(32, 77, dtype="uint8", span=(0, 127)), x(13, 77, dtype="uint8")
        right = w(77, 16, dtype="int8", span=(-most, most)), w(77, 40, dtype="int8")
        yield Case(f"outliers-everywhere-{most}", unlike, (*left, *right))


def matmuls():
    for rows, depth, columns in (1, 1, 1), (1, 130, 70), (5, 3, 8), (13, 24, 24), (200, 65, 257):
        yield layer("matmul", (rows, depth), (depth, columns))
    for types in "int8 int8 int8", "uint8 uint8 uint8", "int8 uint8", "uint8 int8":
        yield layer("matmul", (2, 9, 50), (33, 50), types, zeros=True, transpose_b=True)
        yield layer("matmul", (9, 50), (50, 33), types, per_channel=False, then="relu")
    yield layer("matmul", (9, 50), (50, 33), then="gelu")
    yield layer("matmul", (9, 50), (50, 33), rounding="half_away")

    def dynamic(b, y, kernel, residual):
        q, scale, zero = b.node("quantize_dynamic", [y], {})
        exact = b.op("matmul", b.op("centre", q, zero), b.op("centre", kernel))
        return b.op("add", b.op("mul", b.op("cast", exact, to="float32"), b.op("mul", scale, 0.01)), residual)

    yield case("dynamic", dynamic, x(7, 40), w(40, 21, dtype="int8"), x(7, 21))


def by_row(shape, columns, stored="int8", zeros=False, then=None):
    """A dynamic layer, whose rows differ in scale and in zero point."""

    def function(b, y, gains, offsets, kernel, bias, residual):
        numbers = np.arange(columns)
        parameters = quant_params(0.003 + numbers % 5 / 1000, 128 + zeros * (numbers % 7 - 30), stored)
        rows = rounded_by_row(b, b.op("mul", b.op("add", y, offsets), gains), shape[-1])
        y = b.op("matmul", rows, b.op("dequantize", kernel, *parameters, axis=1), bias)
        return b.op(then, b.op("add", y, residual)) if then else b.op("add", y, residual)

    ranges, weight = x(*shape[:-1], 1), w(shape[-1], columns, dtype=stored)
    operands = x(*shape), ranges, ranges, weight, w(columns), x(*shape[:-1], columns)
    return case(f"dynamic-rows-{zeros}-{then}", function, *operands)


def dynamic_layers():
    for shape, columns in ((1, 1), 1), ((1, 130), 70), ((2, 7, 24), 24), ((301, 21), 37), ((20, 65), 257):
        yield by_row(shape, columns)
    yield by_row((19, 50), 33, "uint8", zeros=True, then="relu")
    yield by_row((5, 50), 33, zeros=True, then="gelu")


def convolutions():
    same = {"pads": (1, 1, 1, 1)}
    yield layer("conv", (2, 3, 17, 15), (20, 3, 7, 7), strides=(2, 2), pads=(3, 3, 3, 3), then="relu")
    yield layer("conv", (1, 40, 9, 8), (70, 40, 3, 3), zeros=True, **same)
    yield layer("conv", (2, 16, 13, 15), (40, 16, 3, 3), then="relu", **same)
    yield layer("conv", (1, 32, 7, 9), (19, 32, 3, 3), "int8 int8", then="hard_swish", pads=(3, 0, 0, 1))
    yield layer("conv", (1, 18, 9, 8), (24, 18, 1, 1), "int8 int8 int8", strides=(2, 2))
    yield layer("conv", (1, 18, 4, 3), (24, 18, 1, 1), "uint8 int8", pads=(2, 0, 0, 3))
    yield layer("conv", (2, 12, 9, 8), (8, 3, 2, 3), groups=4, dilations=(2, 3), **same)
    yield layer("conv", (2, 12, 5, 4), (8, 6, 1, 1), groups=2)
    yield layer("conv", (2, 5, 30), (7, 5, 4), "uint8 uint8 uint8", zeros=True, padding="same_lower")
    yield layer("conv", (1, 3, 40), (3, 1, 17), groups=3)
    for channels, size, taps, stride in (
        (16, 14, 3, 1),
        (24, 15, 3, 2),
        (35, 9, 5, 3),
        (150, 30, 3, 1),
        (3, 2, 3, 1),
    ):
        window = {"groups": channels, "strides": (stride, stride), "pads": (taps // 2,) * 4}
        yield layer("conv", (2, channels, size, size + 1), (channels, 1, taps, taps), then="relu", **window)
    # With VNNI: windows whose rows are no whole quads, and tiles of several batches that cross images.
    yield layer(
        "conv", (3, 5, 21, 19), (50, 5, 2, 3), dilations=(2, 1), pads=(3, 4, 2, 5), rounding="half_away"
    )
    yield layer("conv", (2, 1, 12, 250), (9, 1, 5, 1), strides=(2, 1), pads=(2, 0, 2, 0))
    yield layer("conv", (2, 68, 9, 9), (130, 68, 3, 3), strides=(1, 3), **same)
    # And depthwise byte vectors in halves and quarters, and weights too large for bytes.
    for channels, stride, width in (96, 1, 6), (32, 2, 11), (32, 1, 5), (80, 1, 4), (16, 2, 16), (48, 2, 3):
        window = {"groups": channels, "strides": (3 - stride, stride), "pads": (2, 1, 0, 1)}
        yield layer("conv", (2, channels, 5, width), (channels, 1, 3, 3), rounding="half_away", **window)
    yield layer("conv", (1, 70, 6, 7), (70, 1, 3, 3), groups=70, dilations=(2, 1), pads=(1, 5, 4, 4))
    yield layer("conv", (1, 70, 6, 7), (70, 1, 3, 3), zeros=True, groups=70, **same)
    depthwise = (1, 19, 11, 12), (19, 1, 3, 2)
    yield layer(
        "conv", *depthwise, "int8 uint8 int8", zeros=True, groups=19, dilations=(2, 3), pads=(5, 0, 1, 4)
    )
    yield layer("conv", *depthwise, "uint8 int8", groups=19, then="hard_swish")
    yield layer("conv", (2, 19, 20), (19, 1, 5), groups=19, pads=(2, 2))
    yield layer("conv", (2, 19, 70), (19, 1, 64), groups=19, pads=(31, 2))
    # A streaming model's layers give one pixel.
    yield layer("conv", (1, 64, 23, 1), (64, 1, 23, 1), groups=64, rounding="half_away")
    yield layer(
        "conv", (2, 24, 5, 2), (24, 1, 4, 3), zeros=True, groups=24, dilations=(2, 1), pads=(1, 1, 1, 0)
    )
    for depth, taps, columns in (40, 5, 32), (24, 3, 24), (4, 1, 1), (1028, 1, 67), (6, 3, 16):
        yield layer("conv", (1, depth, taps, 1), (columns, depth, taps, 1), rounding="half_away")
    yield layer("conv", (1, 8, 3, 2), (17, 8, 3, 2))


def transposed_convolutions():
    transposed = partial(layer, "conv_transpose")
    yield transposed((2, 5, 4, 3), (5, 17, 2, 2), strides=(2, 2), then="relu")
    yield transposed((1, 16, 9, 8), (16, 8, 4, 4), "int8 int8 int8", strides=(2, 2), pads=(1, 1, 1, 1))
    window = {"strides": (2, 3), "pads": (1, 0, 2, 1), "output_padding": (1, 2)}
    yield transposed((2, 7, 5, 6), (7, 20, 3, 5), "uint8 uint8 uint8", zeros=True, **window)
    yield transposed((1, 6, 5, 4), (6, 9, 3, 2), "uint8 int8", strides=(3, 1), dilations=(2, 3), then="tanh")
    yield transposed((1, 16, 9, 9), (16, 24, 3, 3), per_channel=False, pads=(1, 1, 1, 1))
    yield transposed((2, 12, 30), (12, 10, 16), strides=(8,), pads=(4, 4))
    yield transposed((1, 3, 1, 1), (3, 8, 3, 3), strides=(2, 2), padding="same_upper")
    yield transposed((1, 3, 4, 5), (3, 8, 4, 4), strides=(2, 2), pads=(5, 3, 2, 4))


def between(name, function, *shapes, dtype="uint8", scale=0.03):
    """`function` of dequantized tensors, each with its own quantization parameters."""

    def whole(b, *inputs):
        y = function(b, *(reals(b, q, 0.021 + i / 300, 101 + 9 * i) for i, q in enumerate(inputs)))
        return requantized(b, y, scale * 1.0137, dtype)

    return case(f"integer-{name}", whole, *(x(*shape, dtype=dtype) for shape in shapes))


def one_node(name, b, *inputs, **attrs):
    return b.op(name, *inputs, **attrs)


def elementwise_and_pools():
    for dtype in "uint8", "int8":
        for name in "add", "sub", "mul":
            for shapes in [(2, 37), (2, 37)], [(3, 5, 24), (3, 1, 24)], [(4, 1), (4, 83)], [(30011,), ()]:
                yield between(name, partial(one_node, name), *shapes, dtype=dtype)
        yield between("add-relu", lambda b, p, q: b.op("relu", b.op("add", p, q)), (99,), (99,), dtype=dtype)
        yield between(
            "table", lambda b, p: b.op("mul", b.op("tanh", p), b.op("add", p, 1)), (3, 700), dtype=dtype
        )
        yield between("concat", lambda b, p, q: b.op("concat", p, q, axis=1), (3, 5), (3, 40), dtype=dtype)
        yield between(
            "moves",
            lambda b, p: b.op("transpose", b.op("pad", p, [1, 0, 0, 2]), perm=(1, 0)),
            (3, 5),
            dtype=dtype,
        )
        window = {"kernel": (3, 2), "strides": (2, 2), "pads": (1, 0, 1, 1)}
        for name, attrs in ("max_pool", {}), ("average_pool", {}), ("average_pool", {"count_padding": True}):
            yield between(
                f"{name}-{attrs}", partial(one_node, name, **window, **attrs), (2, 21, 9, 7), dtype=dtype
            )
        yield between("wide-max_pool", partial(one_node, "max_pool", **window), (2, 75, 9, 7), dtype=dtype)
        mean = partial(one_node, "reduce_mean", axes=(2, 3), keep_dims=False)
        yield between("mean", mean, (2, 40, 7, 7), dtype=dtype, scale=0.01)


def conversions():
    """A scale of a power of two puts many of these on a half."""
    halves = x(1031, span=(-600, 600), dtype="int32")
    for dtype in "uint8", "int8", "int16":
        for attrs in {}, {"rounding": "half_away"}, {"bits": 4}:

            def quantize(b, n, dtype=dtype, attrs=attrs):
                return b.op(
                    "quantize",
                    b.op("cast", n, to="float32"),
                    constant(4, "float32"),
                    constant(3, dtype),
                    **attrs,
                )

            yield Case(f"quantize-{dtype}-{attrs}", quantize, (halves,))
        yield op("quantize", x(45, planted=(np.nan, np.inf, -np.inf)), x(span=(0.01, 0.02)), x(dtype=dtype))
        yield op("dequantize", x(20011, dtype=dtype), x(), x(dtype=dtype))
    yield op("dequantize", x(9, dtype="int8"), x())
    blocks = {"axis": 1, "block_size": 4}
    yield op("quantize", x(3, 10), x(3, 3, span=(0.01, 0.02)), x(3, 3, dtype="int8"), **blocks)
    yield op("dequantize", x(3, 10, dtype="uint8"), x(3, 3), x(3, 3, dtype="uint8"), **blocks)
    yield op("dequantize", x(2, 3, 5, dtype="int32"), x(3), axis=-2)
    yield from (op("unpack", x(2, 4, dtype="uint8"), shape=(3, 5), signed=signed) for signed in (False, True))
    for operand in x(50021), x(7, span=(1, 2)), x(7, span=(0, 0)), x(0):
        for index in range(3):
            yield Case(
                f"quantize_dynamic-{operand}-{index}",
                lambda b, y, i=index: b.node("quantize_dynamic", [y], {})[i],
                (operand,),
            )
    for operand in x(3, 9, 37), x(700, 16), x(2, 7, span=(-2, -1)), x(2, 7, span=(0, 0)), x(0, 3), x(3, 0):
        for index in range(3):
            yield Case(
                f"quantize_dynamic-rows-{operand}-{index}",
                lambda b, y, i=index: b.node("quantize_dynamic", [y], {"per_row": True})[i],
                (operand,),
            )


# These must stay on integer kernels.
FAMILIES = (
    exact_sums,
    outliers,
    matmuls,
    dynamic_layers,
    convolutions,
    transposed_convolutions,
    elementwise_and_pools,
)


def integer_layers():
    for family in *FAMILIES, conversions:
        yield from family()
