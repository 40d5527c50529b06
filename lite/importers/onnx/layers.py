"""Convolution, pooling, products and norms."""

from typing import Any

from lite.graph import ABSENT, Builder, Value
from lite.importers.onnx.node import Source, converts
from lite.importers.onnx.tensors import Unsupported, element_dtype
from lite.importers.onnx.terms import Term
from lite.ops.checks import normal_axis

_PADDING = {
    "NOTSET": "explicit",
    "": "explicit",
    "VALID": "explicit",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
}
_WINDOW = "kernel_shape strides dilations pads"


def _window(n: Source) -> dict[str, Any]:
    if n[0].rank > 4:
        raise Unsupported(f"{n.op} over more than two dimensions")
    rule = n.attrs.get("auto_pad", "NOTSET")
    return {
        "strides": n.attrs.get("strides", ()),
        "dilations": n.attrs.get("dilations", ()),
        "pads": n.attrs.get("pads", ()) if rule in ("NOTSET", "") else (),
        "padding": _PADDING[rule],
    }


@converts("Conv", f"{_WINDOW} group", auto_pad=list(_PADDING))
def _conv(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("Conv with free dimensions in its weight")
    return b.op("conv", *n.inputs, groups=n.attrs.get("group", 1), **_window(n))


@converts("ConvTranspose", f"{_WINDOW} group output_padding output_shape", auto_pad=list(_PADDING))
def _conv_transpose(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("ConvTranspose with free dimensions in its weight")
    window, rank = _window(n), n[0].rank - 2
    strides, dilations = window["strides"] or (1,) * rank, window["dilations"] or (1,) * rank
    extra = n.attrs.get("output_padding", (0,) * rank)
    if "output_shape" in n.attrs or window["padding"] != "explicit":
        # What the output would be without padding, beyond size * stride.
        totals = [(k - 1) * d + 1 + e - s for k, d, e, s in zip(n[1].sizes[2:], dilations, extra, strides)]
        if "output_shape" in n.attrs:
            wanted = n.attrs["output_shape"][-rank:]
            totals = [t + size * s - w for t, size, s, w in zip(totals, n[0].shape[2:], strides, wanted)]
            if not all(isinstance(total, int) for total in totals):
                raise Unsupported("ConvTranspose with output_shape, on free dimensions")
            extra = tuple(e + max(-total, 0) for e, total in zip(extra, totals))
        totals = [max(total, 0) for total in totals]
        before = [(total + (window["padding"] != "same_upper")) // 2 for total in totals]
        window |= {"padding": "explicit", "pads": (*before, *(t - a for t, a in zip(totals, before)))}
    if any(e >= s for e, s in zip(extra, strides)):
        raise Unsupported("ConvTranspose with an output padding as large as its stride")
    return b.op("conv_transpose", *n.inputs, groups=n.attrs.get("group", 1), output_padding=extra, **window)


@converts("MaxPool", f"{_WINDOW} ceil_mode storage_order", auto_pad=list(_PADDING))
@converts("AveragePool", f"{_WINDOW} ceil_mode count_include_pad", auto_pad=list(_PADDING))
def _pool(b: Builder, n: Source) -> Value:
    attrs = {**_window(n), "kernel": n.required("kernel_shape"), "ceil_mode": n.attrs.get("ceil_mode", 0)}
    if n.op == "MaxPool":
        return b.op("max_pool", n[0], **attrs)
    return b.op("average_pool", n[0], count_padding=n.attrs.get("count_include_pad", 0), **attrs)


@converts("GlobalAveragePool GlobalMaxPool")
def _global_pool(b: Builder, n: Source) -> Value:
    return b.op(
        "reduce_max" if n.op == "GlobalMaxPool" else "reduce_mean", n[0], axes=tuple(range(2, n[0].rank))
    )


@converts("MatMul")
def _matmul(b: Builder, n: Source) -> Value:
    left, right = n.inputs
    added = (-2,) * (left.rank == 1) + (-1,) * (right.rank == 1)
    left = b.op("unsqueeze", left, axes=(0,)) if left.rank == 1 else left
    right = b.op("unsqueeze", right, axes=(1,)) if right.rank == 1 else right
    product = b.op("matmul", left, right)
    return b.op("squeeze", product, axes=added) if added else product


@converts("Gemm", "alpha beta transA transB")
def _gemm(b: Builder, n: Source) -> Value:
    if n[0].rank == 1:
        raise Unsupported("Gemm of a vector")
    alpha, beta, addend = n.attrs.get("alpha", 1), n.attrs.get("beta", 1), n[2]
    flags = {"transpose_a": n.attrs.get("transA", 0), "transpose_b": n.attrs.get("transB", 0)}
    is_bias = alpha == beta == 1 and addend.shape == (n[1].shape[0 if flags["transpose_b"] else 1],)
    result = b.op("matmul", n[0], n[1], addend if is_bias else ABSENT, **flags)
    if alpha != 1:
        result = b.op("mul", result, alpha)
    if addend and beta != 0 and not is_bias:
        result = b.op("add", result, addend if beta == 1 else b.op("mul", addend, beta))
    return result


@converts("BatchNormalization", "epsilon momentum", spatial=(1,), training_mode=(0,))
def _batch_norm(b: Builder, n: Source) -> Value:
    if any(value.dtype != n[0].dtype for value in n.inputs):
        raise Unsupported("BatchNormalization with mixed element types")
    # ONNX's momentum is the share that is kept. Rounding takes off the noise of its having been a float32.
    momentum = round(1 - n.attrs.get("momentum", 0.9), 7)
    return b.op("batch_norm", *n.inputs, epsilon=n.attrs.get("epsilon", 1e-5), momentum=momentum)


@converts("LayerNormalization", "axis epsilon stash_type", outputs=3)
def _layer_norm(b: Builder, n: Source) -> list[Value]:
    attrs = {"axis": n.attrs.get("axis", -1), "epsilon": n.attrs.get("epsilon", 1e-5)}
    result = _normalized(b, n, attrs)
    if n.output_count == 1:
        return [result]
    x = Term(b, n[0]).cast(element_dtype(n.attrs.get("stash_type", 1)).name)
    axes = tuple(range(normal_axis(attrs["axis"], x.rank), x.rank))
    mean = x.op("reduce_mean", axes=axes)
    centred = x - mean
    variance = (centred * centred).op("reduce_mean", axes=axes)
    return [result, mean.value, (1 / (variance + attrs["epsilon"]).op("sqrt")).value]


def _normalized(b: Builder, n: Source, attrs: dict[str, Any]) -> Value:
    normalized = n[0].shape[normal_axis(attrs["axis"], n[0].rank) :]
    if all(value.shape == normalized for value in n.inputs[1:] if value):
        return b.op("layer_norm", *n.inputs, **attrs)
    scaled = b.op("mul", b.op("layer_norm", n[0], **attrs), n[1])
    return b.op("add", scaled, n[2]) if n[2] else scaled


@converts("Softmax LogSoftmax", "axis")
def _softmax(b: Builder, n: Source) -> Value:
    op, x = "softmax" if n.op == "Softmax" else "log_softmax", n[0]
    axis = normal_axis(n.attrs.get("axis", -1 if n.opset >= 13 else 1), x.rank)
    if n.opset >= 13 or all(size == 1 for size in x.shape[axis + 1 :]):
        return b.op(op, x, axis=axis)
    # Before opset 13 it runs over all the axes from `axis` on.
    return b.op("reshape", b.op(op, b.op("flatten", x, axis=axis)), b.op("shape", x), allow_zero=True)
