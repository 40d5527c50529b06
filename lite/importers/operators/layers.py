"""Convolution, global pools, products and norms."""

from typing import Any

from lite.graph import ABSENT, Builder, Value
from lite.graph.op import require
from lite.importers.findings import Unsupported
from lite.importers.operators.node import Source, converts
from lite.importers.operators.terms import Term
from lite.importers.operators.types import element_dtype
from lite.importers.operators.volumes import convolved, spread
from lite.importers.operators.windows import PADDING, WINDOW, window_of
from lite.ops.checks import normal_axis


@converts("Conv", f"{WINDOW} group", auto_pad=list(PADDING))
def _conv(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("Conv with free dimensions in its weight")
    return convolved(Term(b, n[0]), Term(b, n[1]), n[2], n.attrs.get("group", 1), window_of(n)).value


@converts("ConvTranspose", f"{WINDOW} group output_padding output_shape", auto_pad=list(PADDING))
def _conv_transpose(b: Builder, n: Source) -> Value:
    if not n[1].is_static:
        raise Unsupported("ConvTranspose with free dimensions in its weight")
    window, rank = window_of(n), n[0].rank - 2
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
    attrs = window | {"groups": n.attrs.get("group", 1), "output_padding": extra}
    return spread(Term(b, n[0]), Term(b, n[1]), n[2], attrs).value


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
    is_vector = n[0].rank == 1
    left = b.op("unsqueeze", n[0], axes=(0,)) if is_vector else n[0]
    alpha, beta, addend = n.attrs.get("alpha", 1), n.attrs.get("beta", 1), n[2]
    flags = {
        "transpose_a": not is_vector and n.attrs.get("transA", 0),
        "transpose_b": n.attrs.get("transB", 0),
    }
    is_bias = alpha == beta == 1 and addend.shape == (n[1].shape[0 if flags["transpose_b"] else 1],)
    result = b.op("matmul", left, n[1], addend if is_bias else ABSENT, **flags)
    if is_vector:
        result = b.op("squeeze", result, axes=(0,))
    if alpha != 1:
        result = b.op("mul", result, alpha)
    if addend and beta != 0 and not is_bias:
        result = b.op("add", result, addend if beta == 1 else b.op("mul", addend, beta))
    return result


@converts("BatchNormalization", "epsilon momentum training_mode", outputs=3, spatial=(1,))
def _batch_norm(b: Builder, n: Source) -> list[Value]:
    require(len(n.inputs) == 5, "it needs a scale, a bias, a mean and a variance")
    given = [Term(b, value) for value in n.inputs]
    widest = max((value.dtype for value in n.inputs), key=lambda dtype: dtype.itemsize).name
    x, scale, bias, *statistics = (term.cast(widest) for term in given)
    # ONNX's momentum is the share that is kept. Rounding takes off the noise of its having been a float32.
    momentum, running = round(1 - n.attrs.get("momentum", 0.9), 7), []
    # Before opset 14, it is the further outputs that ask for the batch's own statistics.
    if n.attrs.get("training_mode", n.opset < 14 and n.output_count > 1):
        over = {"axes": (0, *range(2, x.rank)), "keep_dims": False}
        mean = x.op("reduce_mean", **over)
        centred = x - mean.along(1, x.rank)
        stored, statistics = statistics, [mean, (centred * centred).op("reduce_mean", **over)]
        running = [old * (1 - momentum) + new * momentum for old, new in zip(stored, statistics)]
    require(running or n.output_count == 1, "only in training mode has it more than one output")
    y = x.op("batch_norm", scale, bias, *statistics, epsilon=n.attrs.get("epsilon", 1e-5), momentum=momentum)
    return [result.cast_like(like).value for result, like in zip([y, *running], [given[0], *given[3:]])]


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


@converts("Hardmax", "axis")
def _hardmax(b: Builder, n: Source) -> Value:
    x = Term(b, n[0])
    axis = normal_axis(n.attrs.get("axis", -1 if n.opset >= 13 else 1), x.rank)
    end = axis + 1 if n.opset >= 13 else x.rank
    size = x.count(range(axis, end))
    rows = x.reshape([x.count(range(axis)), size, x.count(range(end, x.rank))]).transpose(0, 2, 1)
    is_first = rows.best(size.at_most(1))[1].equals(size.positions())
    return is_first.cast_like(x).transpose(0, 2, 1).reshape_like(x).value
