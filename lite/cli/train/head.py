"""Finds a classifier's last layer, and makes a new one."""

import numpy as np

from lite.errors import InputError
from lite.graph import Graph, Node, Role, Value
from lite.quantization.restoring import with_float_weights
from lite.session.weights import named_weights, replace_weights
from lite.train.initialization import initial_values

_MEND = "Pass --head keep, or give it one in Python with `update_weights`."


def head_size(scores: Value) -> int | None:
    """The classes that `scores` is for, if it is [N, C] or [N, C, 1, 1]."""
    classes = scores.shape[1] if scores.rank > 1 and all(size == 1 for size in scores.shape[2:]) else None
    return classes if isinstance(classes, int) else None


def with_new_head(graph: Graph, scores: Value, classes: int, seed: int) -> tuple[Graph, list[str]]:
    """The graph with a fresh last layer for so many classes, and the names of that layer's parameters."""
    graph, scores = _with_float_head(graph, scores)
    axes = _class_axes(scores)
    shapes = {w.name: (*w.sizes[:axis], classes, *w.sizes[axis + 1 :]) for w, axis in axes.items()}
    try:
        resized = replace_weights(graph, {w.name: np.zeros(shapes[w.name], w.dtype) for w in axes})
    except InputError:
        raise InputError(f"More than its last layer ties the model to its classes. {_MEND}") from None
    weights, old = named_weights(resized), {w.name: w.data for w in axes if w.data is not None}
    fresh = {name: initial_values(resized, weights[name], x, seed).astype(x.dtype) for name, x in old.items()}
    return replace_weights(graph, fresh), [weight.name for weight in axes if weight.role is Role.PARAMETER]


def _with_float_head(graph: Graph, scores: Value) -> tuple[Graph, Value]:
    """A new head has no grid, so a quantized one first gets float weights. Also gives the new `scores`."""
    probe = Graph(graph.inputs, graph.nodes, {"": scores})
    layers = [node for node in probe.pruned().nodes if node.op in ("matmul", "conv")]
    operands = layers[-1].inputs[1:] if layers else []
    readings = [node for v in operands if v.is_fixed and (node := v.made_by("dequantize", "cast"))]
    probe.outputs |= graph.outputs
    changed = with_float_weights(probe, readings)
    scores = changed.outputs.pop("")
    return changed, scores


def _class_axes(scores: Value) -> dict[Value, int]:
    """The last layer's weights, with the axis of each that counts the classes.

    It walks back to a matmul or a convolution, past such things as softmax, pooling and an added bias.
    """
    classes, tensor = head_size(scores), scores
    axes: dict[Value, int] = {}
    while classes and (node := tensor.producer):
        is_layer = node.op in ("matmul", "conv")
        for value in node.inputs[2 if is_layer else 0 :]:
            weight = _source(value)
            if weight.role in (Role.PARAMETER, Role.STATISTIC) and weight.count == classes in weight.sizes:
                axes[weight] = weight.sizes.index(classes)
        if is_layer:
            if matrix := _matrix(node, classes):
                return matrix | axes
            break
        varying = [value for value in node.inputs if not value.is_fixed and value.dtype.kind == "f"]
        if len(varying) != 1:
            break
        tensor = varying[0]
    raise InputError(f"The model does not end in a linear layer with one output a class. {_MEND}")


def _source(value: Value) -> Value:
    while node := value.made_by("transpose", "unsqueeze", "identity"):
        value = node.inputs[0]
    return value


def _matrix(layer: Node, classes: int) -> dict[Value, int]:
    weight = layer.inputs[1]
    axis = 0 if layer.op == "conv" else weight.rank - (2 if layer.attrs["transpose_b"] else 1)
    while node := weight.made_by("transpose", "identity"):
        weight, axis = node.inputs[0], node.attrs["perm"][axis] if node.op == "transpose" else axis
    return {weight: axis} if weight.role is Role.PARAMETER and weight.sizes[axis] == classes else {}
