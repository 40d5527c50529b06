"""Convolution."""

from typing import Any

import numpy as np

from lite.graph import Array, Op, TensorType, Value
from lite.graph.op import register, require
from lite.ops.checks import require_equal, require_same_dtype, require_shape
from lite.ops.window import WINDOW_ATTRIBUTES, pad_for_windows, tap_views, window_axes


@register
class Conv(Op):
    """x is [batch, channels, *space] and the weight [outputs, channels / groups, *taps]."""

    name = "conv"
    inputs = "x weight bias?"
    attributes = {**WINDOW_ATTRIBUTES, "groups": 1}

    def infer(self, x: Value, weight: Value, bias: Value, *, groups: int, **window: Any) -> TensorType:
        require_same_dtype(x, weight, bias)
        require(x.rank == weight.rank >= 3, "the input and the weight need the same rank, of 3 or more")
        require(weight.is_static and weight.count > 0, "the weight's shape must be fixed, and not empty")
        outputs, depth, *kernel = weight.sizes
        require(groups > 0 and outputs % groups == 0, "the groups must divide the output channels")
        require_equal(x.shape[1], depth * groups, "the channels of the input and the weight")
        require_shape(bias, (outputs,), "the bias")
        axes = window_axes(x.shape[2:], kernel, **window)
        return TensorType(x.dtype, (x.shape[0], outputs, *(axis.out for axis in axes)))

    def reference(self, x: Array, weight: Array, bias: Array | None, *, groups: int, **window: Any) -> Array:
        axes = window_axes(x.shape[2:], weight.shape[2:], **window)
        outputs, depth = weight.shape[:2]
        space = [axis.out for axis in axes]
        total = np.zeros((len(x), groups, outputs // groups, np.prod(space)), x.dtype)
        for tap, seen in tap_views(pad_for_windows(x, axes, 0), axes):
            matrices = np.moveaxis(weight, (0, 1), (-2, -1))[tap].reshape(groups, -1, depth)
            total += matrices @ seen.reshape(len(x), groups, depth, total.shape[-1])
        if bias is not None:
            total += bias.reshape(groups, -1, 1)
        return total.reshape(len(x), outputs, *space)
