"""The common ops of the compiler: core ops in the layouts and combinations that the kernels take."""

from __future__ import annotations

from typing import Any

from lite.graph import TensorType, Value
from lite.graph.op import OPS, Internal, register
from lite.ops.checks import require_equal, require_shape, sizes_in
from lite.ops.convolution import transposed_space
from lite.ops.matmul import product_shape
from lite.ops.pooling import POOL_ATTRIBUTES
from lite.ops.window import WINDOW_ATTRIBUTES, window_axes

PANEL = 16  # as in kernels/cpu/gemm/pack.h


@register
class Copy(Internal):
    """Copies its input into memory of its own."""

    name = "copy"

    def infer(self, x: Value) -> TensorType:
        return x.type


@register
class Pack(Internal):
    """Packs a weight as panels, with each column times its scale. An axis is given as (size, stride)."""

    name = "pack"
    inputs = "weight scale?"
    attributes = {"groups": (1, 0), "columns": (), "taps": (1, 0), "depth": (), "reverse_taps": False}

    def infer(
        self, weight: Value, scale: Value, *, reverse_taps: bool, **axes: tuple[int, int]
    ) -> TensorType:
        groups, columns, taps, depth = (size for size, _ in axes.values())
        return TensorType(weight.dtype, (groups, -(-columns // PANEL), taps * depth, PANEL))


@register
class PackPhases(Internal):
    """Packs a transposed convolution's weight once for each phase: see lowering/conv_transpose.py."""

    name = "pack_phases"
    inputs = "weight"
    attributes = {"groups": 1, "strides": (), "dilations": ()}

    def infer(self, weight: Value, *, groups: int, **_: Any) -> TensorType:
        columns = weight.sizes[1]
        return TensorType(
            weight.dtype, (groups, -(-columns // PANEL), weight.count // columns // groups, PANEL)
        )


@register
class FoldNorm(Internal):
    """Gives the scale and shift that equal a batch norm whose input first has `addend` added to it."""

    name = "fold_norm"
    inputs = "scale bias mean variance addend?"
    attributes = {"epsilon": 0.0}

    def infer(self, scale: Value, *others: Value, epsilon: float) -> list[TensorType]:
        return [scale.type, scale.type]


# `activation` is empty, or the parameters of a unary function: see kernels/cpu/elementwise/unary.h.
@register
class Affine(Internal):
    name = "affine"
    inputs = "x scale shift"
    attributes = {"activation": ()}

    def infer(self, x: Value, scale: Value, shift: Value, **_: Any) -> TensorType:
        require_shape(scale, x.shape[-1:], "the scale")
        return x.type


@register
class Linear(Internal):
    name = "linear"
    inputs = "x packed bias? residual?"
    attributes = {"columns": 0, "activation": ()}

    def infer(
        self, x: Value, packed: Value, bias: Value, residual: Value, *, columns: int, **_: Any
    ) -> TensorType:
        require_equal(x.shape[-1], packed.shape[2], "the inner sizes")
        require_shape(bias, (columns,), "the bias")
        require_shape(residual, (*x.shape[:-1], columns), "the residual")
        return TensorType(x.dtype, (*x.shape[:-1], columns))


@register
class ConvChannelsLast(Internal):
    name = "conv_channels_last"
    inputs = "x packed bias? residual?"
    attributes = {**WINDOW_ATTRIBUTES, "kernel": (), "channels": (), "activation": ()}

    def infer(
        self,
        x: Value,
        packed: Value,
        bias: Value,
        residual: Value,
        *,
        channels: tuple[int, int],
        activation: Any,
        **window: Any,
    ) -> TensorType:
        require_equal(x.shape[-1], channels[0], "the channels of the input and the weight")
        shape = (x.shape[0], *(axis.out for axis in window_axes(x.shape[1:-1], **window)), channels[1])
        require_shape(bias, shape[-1:], "the bias")
        require_shape(residual, shape, "the residual")
        return TensorType(x.dtype, shape)


@register
class PlanarConv(ConvChannelsLast):
    """A convolution whose input is channels-first, and whose output is channels-last."""

    name = "planar_conv"

    def infer(self, x: Value, *others: Value, **attrs: Any) -> TensorType:
        return super().infer(Value(x.dtype, (x.shape[0], *x.shape[2:], x.shape[1])), *others, **attrs)


@register
class Depthwise(ConvChannelsLast):
    """A depthwise convolution. Its residual is always absent."""

    name = "depthwise"


@register
class ConvTransposeChannelsLast(Internal):
    name = "conv_transpose_channels_last"
    inputs = "x packed bias? size?"
    attributes = {**WINDOW_ATTRIBUTES, "kernel": (), "channels": (), "output_padding": ()}
    shape_inputs = (3,)

    def infer(
        self,
        x: Value,
        packed: Value,
        bias: Value,
        size: Value,
        *,
        channels: tuple[int, int],
        output_padding: Any,
        **window: Any,
    ) -> TensorType:
        require_equal(x.shape[-1], channels[0], "the channels of the input and the weight")
        space = transposed_space(x.shape[1:-1], size=size, extra=output_padding, **window)
        return TensorType(x.dtype, (x.shape[0], *space, channels[1]))


@register
class DepthwiseTransposed(ConvTransposeChannelsLast):
    name = "depthwise_transposed"


@register
class WeightGrad(Internal):
    """A channels-last conv_weight_grad, which gives [outputs, *taps, depth]. Matrices have no taps."""

    name = "weight_grad"
    inputs = "grad x"
    attributes = {**WINDOW_ATTRIBUTES, "kernel": (), "groups": 1}

    def infer(self, grad: Value, x: Value, *, kernel: tuple[int, ...], groups: int, **_: Any) -> TensorType:
        require_equal(grad.shape[0], x.shape[0], "the inner sizes")
        return TensorType(x.dtype, (grad.shape[-1], *kernel, x.shape[-1] // groups))


@register
class DepthwiseWeightGrad(WeightGrad):
    """Gives [*taps, channels]."""

    name = "depthwise_weight_grad"

    def infer(self, grad: Value, x: Value, *, kernel: tuple[int, ...], **_: Any) -> TensorType:
        return TensorType(x.dtype, (*kernel, x.shape[-1]))


@register
class PoolGradChannelsLast(Internal):
    name = "pool_grad_channels_last"
    inputs = "grad shape x?"  # the shape has its channels first
    attributes = {**POOL_ATTRIBUTES, "function": 0}
    shape_inputs = (1,)

    def infer(self, grad: Value, shape: Value, x: Value, **_: Any) -> TensorType:
        batch, channels, *space = sizes_in(shape)
        return TensorType(grad.dtype, (batch, *space, channels))


@register
class PoolChannelsLast(Internal):
    name = "pool_channels_last"
    attributes = {**POOL_ATTRIBUTES, "function": 0}

    def infer(self, x: Value, *, function: int, **window: Any) -> TensorType:
        axes = window_axes(x.shape[1:-1], **window)
        return TensorType(x.dtype, (x.shape[0], *(axis.out for axis in axes), x.shape[-1]))


@register
class StridedMatMul(Internal):
    """Multiplies `a` by `b`, with both and the result permuted. `perm_out` keeps the last axis last."""

    name = "strided_matmul"
    inputs = "a b"
    attributes = {"perm_a": (), "perm_b": (), "perm_out": ()}

    def infer(
        self,
        a: Value,
        b: Value,
        *,
        perm_a: tuple[int, ...],
        perm_b: tuple[int, ...],
        perm_out: tuple[int, ...],
    ) -> TensorType:
        shape = product_shape(tuple(a.shape[i] for i in perm_a), tuple(b.shape[i] for i in perm_b))
        return TensorType(a.dtype, tuple(shape[i] for i in perm_out))


@register
class Prelu(Internal):
    name = "prelu"
    inputs = "x slope"

    def infer(self, x: Value, slope: Value) -> TensorType:
        return OPS["mul"].infer(x, slope)  # type: ignore[return-value]


@register
class Blend(Internal):
    """The sum of two gathers along `axis`, with a share for each index."""

    name = "blend"
    inputs = "x first second first_share second_share"
    attributes = {"axis": 0}

    def infer(self, x: Value, first: Value, *others: Value, axis: int) -> TensorType:
        for vector in others:
            require_shape(vector, first.shape, "an index or a share")
        return TensorType(x.dtype, (*x.shape[:axis], *first.shape, *x.shape[axis + 1 :]))


@register
class CompiledIf(Internal):
    """See passes/control_flow.py. It needs no shape rule, as its shapes follow from the model's inputs'."""

    name = "compiled_if"
    has_blocks = True


@register
class CompiledLoop(CompiledIf):
    name = "compiled_loop"
