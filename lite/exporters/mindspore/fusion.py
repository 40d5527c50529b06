"""Folds scales, shifts and ReLUs into the convolution before them, since the runtime fuses nothing."""

import numpy as np

from lite.graph import Array, Node, Rewriter, Rules, Value

rules = Rules()

_CONVOLUTIONS = ("ms_conv", "ms_conv_transpose")


def _open_layer(r: Rewriter, value: Value, *ops: str) -> Node | None:
    layer = r.sole_producer(value, *ops)
    return layer if layer and not layer.attrs["activation"] else None


def _by_channel(value: Value, image: Value) -> Array | None:
    if value.content is None or value.rank > image.rank or any(size != 1 for size in value.shape[:-1]):
        return None
    channels = image.sizes[-1]
    return np.broadcast_to(value.content.ravel(), channels) if value.count in (1, channels) else None


@rules.on("add", "mul")
def _take_in_vector(r: Rewriter, node: Node) -> Value | None:
    for image, other in node.inputs, node.inputs[::-1]:
        layer = _open_layer(r, image, *_CONVOLUTIONS)
        if not layer or (vector := _by_channel(other, image)) is None:
            continue
        x, weight, bias = layer.inputs[:3]
        shift = np.asarray(bias.data)
        if node.op == "mul":
            axis = int(layer.op == "ms_conv_transpose" and layer.attrs["groups"] == 1)
            factors = vector.reshape(-1, *[1] * (weight.rank - 1 - axis))
            weight = Value.weight(np.asarray(weight.data) * factors, name=weight.name)
        shift = shift * vector if node.op == "mul" else shift + vector
        r.absorb(layer)
        return r.redo(layer, x, weight, Value.weight(shift, name=bias.name))
    return None


@rules.on("relu", "clip")
def _take_in_activation(r: Rewriter, node: Node) -> Value | None:
    layer = _open_layer(r, node.inputs[0], *_CONVOLUTIONS)
    bounds = node.attrs.get("low", 0), node.attrs.get("high", np.inf)
    activation = {(0, np.inf): "RELU", (0, 6): "RELU6"}.get(bounds)
    if not layer or not activation:
        return None
    r.absorb(layer)
    return r.redo(layer, activation=activation)
