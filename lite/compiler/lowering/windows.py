"""Convolution and pooling, channels-last. A sequence is an image of one row."""

import math

from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import Attributes, Node, Value
from lite.graph.op import require
from lite.graph.program import Kernel
from lite.ops.window import WINDOW_ATTRIBUTES, WindowAxis, window_axes

_ONE_ROW = WindowAxis(size=1, out=1, taps=1, stride=1, dilation=1, before=0, after=0)


def image_axes(x: Value, attrs: Attributes) -> tuple[WindowAxis, WindowAxis]:
    require(x.count, "the input is empty")
    window = {name: attrs[name] for name in (*WINDOW_ATTRIBUTES, "kernel", "ceil_mode") if name in attrs}
    *_, down, across = _ONE_ROW, *window_axes(x.sizes[1:-1], **window)
    return down, across


def window_parameters(batch: int, axes: tuple[WindowAxis, WindowAxis]) -> list[int]:
    """See kernels/ops/window.h."""
    return [batch, *(n for a in axes for n in (a.size, a.out, a.taps, a.stride, a.dilation, a.before))]


@lowers("conv_channels_last", in_place=(3,))
def _conv(steps: Steps, node: Node) -> None:
    x, packed, y = node.inputs[0], node.inputs[1], node.output
    axes = image_axes(x, node.attrs)
    groups, activation = packed.sizes[0], node.attrs["activation"]
    depth, columns = x.sizes[-1] // groups, y.sizes[-1] // groups
    operands, flops = [*node.inputs, y], 2 * y.count * packed.sizes[2]
    if groups == 1 and all(a.taps == a.stride == 1 and a.before == a.after == 0 for a in axes):
        steps.call(Kernel.LINEAR, operands, y.count // columns, depth, columns, *activation, flops=flops)
    else:
        steps.call(
            Kernel.CONV,
            operands,
            *window_parameters(y.sizes[0], axes),
            groups,
            depth,
            columns,
            *activation,
            flops=flops,
        )


@lowers("depthwise")
def _depthwise(steps: Steps, node: Node) -> None:
    (x, packed, bias, _), y = node.inputs, node.output
    params = *window_parameters(y.sizes[0], image_axes(x, node.attrs)), y.sizes[-1], *node.attrs["activation"]
    steps.call(Kernel.DEPTHWISE, [x, packed, bias, y], *params, flops=2 * y.count * packed.sizes[2])


def pool_parameters(x: Value, attrs: Attributes) -> list[int]:
    """See kernels/ops/pool.h."""
    axes = image_axes(x, attrs)
    return [
        *window_parameters(x.sizes[0], axes),
        x.sizes[-1],
        attrs["function"],
        *(axis.after for axis in axes),
    ]


@lowers("pool_channels_last")
def _pool(steps: Steps, node: Node) -> None:
    (x,), y = node.inputs, node.output
    steps.call(
        Kernel.POOL, [x, y], *pool_parameters(x, node.attrs), flops=y.count * math.prod(node.attrs["kernel"])
    )
