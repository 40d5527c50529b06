"""Makes one step of a depthwise layer's gradients and of the clips and batch norms on each side of it.

Apart, they pass six times over a network's largest tensors. They are siblings, which no rule that looks back
through producers could join.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lite.compiler.legalize import mirrored_pads
from lite.compiler.lowering.elementwise import activation_parameters
from lite.compiler.lowering.movement import Strided, copy, dense, fill
from lite.compiler.lowering.norms import norm_input_grad, norm_weight_grads
from lite.compiler.lowering.rows import add_parts, as_matrix
from lite.compiler.lowering.steps import Steps, lowers
from lite.compiler.lowering.windows import image_axes, window_parameters
from lite.graph import ABSENT, Graph, Node, TensorType, Value
from lite.graph.op import Internal, register
from lite.graph.program import Kernel
from lite.ops.window import WINDOW_ATTRIBUTES

_KERNEL = (3, 3)
# Each part takes in two rows of the gradient that its neighbour does too, so only the first few are short.
_MOST_PARTS, _ROWS_IN_PART, _FEW_PARTS, _ROWS_IN_SHORT_PART = 16, 14, 4, 3


@register
class DepthwiseBackward(Internal):
    """See kernels/train/depthwise_backward.c.

    Gives the gradients of x, the taps and the bias, then of the scale and the bias that came before x.
    """

    name = "depthwise_backward"
    inputs = "grad x packed result? statistics? by_scale? by_bias? x_statistics?"
    attributes = {**WINDOW_ATTRIBUTES, "kernel": (), "mirrored": False, "clip": (), "x_clip": ()}

    def infer(self, grad: Value, x: Value, *_: Value, **attrs: Any) -> list[TensorType]:
        vector = TensorType(x.dtype, x.shape[-1:])
        return [x.type, TensorType(x.dtype, (*_KERNEL, *vector.shape)), vector, vector, vector]


def _part_count(rows: int) -> int:
    """A power of two, which threads share evenly."""
    most = max(min(_MOST_PARTS, rows // _ROWS_IN_PART), min(_FEW_PARTS, rows // _ROWS_IN_SHORT_PART), 1)
    return 1 << most.bit_length() - 1


@lowers("depthwise_backward", in_place=(1,))
def _depthwise_backward(steps: Steps, node: Node) -> None:
    (grad, x, *_, x_statistics), attrs = node.inputs, node.attrs
    by_x, by_taps, by_bias, by_x_scale, by_x_bias = node.outputs
    if not grad.count:
        for output in node.outputs:
            fill(steps, output, 0)
        return
    batch, height, _, channels = x.sizes
    parts = _part_count(batch * height)
    taps, biases, sums = (steps.temporary(parts, rows * channels) for rows in (9, 1, 2))
    clips = *(attrs["clip"] or (0, 0, 0)), *attrs["x_clip"]
    params = *window_parameters(batch, image_axes(x, attrs)), channels, parts, attrs["mirrored"], *clips
    steps.call(
        Kernel.DEPTHWISE_BACKWARD, [*node.inputs, by_x, taps, biases, sums], *params, flops=36 * grad.count
    )
    add_parts(steps, taps, by_taps)
    add_parts(steps, biases, by_bias)
    if x_statistics:
        operands = [sums, x_statistics, by_x_scale, by_x_bias]
        steps.call(Kernel.BATCH_WEIGHT_GRAD, operands, *as_matrix(x, -1), parts)
    else:
        both = steps.temporary(2 * channels)
        add_parts(steps, sums, both)
        copy(steps, (channels,), Strided(both, (1,)), dense(by_x_bias))


@register
class NormWeightGrads(Internal):
    """The first half of batch_norm_grad: the gradients of the scale and the bias."""

    name = "norm_weight_grads"
    inputs = "grad x statistics"
    attributes = {"activation": ()}

    def infer(self, grad: Value, x: Value, statistics: Value, **_: Any) -> list[TensorType]:
        return [TensorType(x.dtype, statistics.shape[1:])] * 2


@lowers("norm_weight_grads")
def _norm_weight_grads(steps: Steps, node: Node) -> None:
    norm_weight_grads(steps, node.inputs, node.outputs, node.attrs["activation"])


@register
class NormInputGrad(Internal):
    """The second half."""

    name = "norm_input_grad"
    inputs = "grad x statistics by_scale by_bias"
    attributes = {"activation": ()}

    def infer(self, grad: Value, x: Value, *_: Value, **attrs: Any) -> TensorType:
        return x.type


@lowers("norm_input_grad", in_place=(0,))
def _norm_input_grad(steps: Steps, node: Node) -> None:
    norm_input_grad(steps, node.inputs, node.output, node.attrs["activation"])


def join_depthwise_gradients(graph: Graph) -> Graph:
    joiner = _Joiner(graph)
    for node in graph.nodes:
        if node.op == "depthwise_weight_grad":
            joiner.join(node)
    nodes = [new for node in graph.nodes for new in joiner.replacements.get(node, [node])]
    return Graph(graph.inputs, _in_order(nodes), graph.outputs)


class _Joiner:
    """New nodes take over the outputs of those that they replace, so readers need no change."""

    def __init__(self, graph: Graph) -> None:
        self.replacements: dict[Node, list[Node]] = {}
        self._results = set(graph.outputs.values())
        self._made_at = {value: at for at, node in enumerate(graph.nodes) for value in node.outputs}
        self._readers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for value in node.inputs:
                self._readers[value].append(node)

    def join(self, by_taps: Node) -> None:
        grad, x = by_taps.inputs
        by_x = next((n for n in self._readers[grad] if self._is_transpose_of(by_taps, n)), None)
        if not by_x:
            return
        window = {name: by_taps.attrs[name] for name in (*WINDOW_ATTRIBUTES, "kernel")}
        attrs = window | {"mirrored": by_x.op == "depthwise", "clip": (), "x_clip": ()}
        by_bias = self._channel_sum(grad)
        absorbed = [node for node in (by_x, by_taps, by_bias) if node]
        inputs = [grad, x, by_x.inputs[1], *[ABSENT] * 5]
        outputs = [by_x.output, by_taps.output, *(Value(x.dtype, x.shape[-1:]) for _ in range(3))]
        if by_bias:
            outputs[2] = by_bias.output

        before = grad.producer if self._is_read_only_by(grad, absorbed) else None
        if before and before not in self.replacements and _is_clip_grad(before):
            inputs[0], inputs[3] = before.inputs
            attrs["clip"] = activation_parameters(before.attrs)
            absorbed.append(before)
        elif before and before not in self.replacements and _is_norm_grad(before, grad):
            inputs[0], *inputs[3:7] = *before.inputs, *before.outputs[1:]
            attrs["clip"] = before.attrs["activation"]
            self.replacements[before] = [_half_of(before, "norm_weight_grads", before.inputs, inputs[5:7])]

        after = next(iter(self._readers[by_x.output]), None)
        if after and self._is_read_only_by(by_x.output, [after]) and after.inputs[0] is by_x.output:
            if _is_clip_grad(after) and after.inputs[1] is x:
                attrs["x_clip"], outputs[0] = activation_parameters(after.attrs), after.output
                absorbed.append(after)
                if by_x_bias := self._channel_sum(after.output):
                    outputs[4] = by_x_bias.output
                    absorbed.append(by_x_bias)
            elif _is_norm_grad(after, after.output) and _undoes_norm(after, x):
                attrs["x_clip"], outputs[3:] = after.attrs["activation"], after.outputs[1:]
                inputs[1], inputs[7] = after.inputs[1:]
                rest = _half_of(after, "norm_input_grad", [*after.inputs, *outputs[3:]], after.outputs[:1])
                self.replacements[after] = [rest]

        sources = tuple(dict.fromkeys(source for node in absorbed for source in node.sources))
        self.replacements |= {node: [] for node in absorbed}
        self.replacements[by_x] = [Node(DepthwiseBackward.name, inputs, attrs, outputs, sources)]

    def _is_transpose_of(self, by_taps: Node, node: Node) -> bool:
        (grad, x), attrs = by_taps.inputs, by_taps.attrs
        if node.op not in ("depthwise", "depthwise_transposed") or node in self.replacements:
            return False
        window = {name: attrs[name] for name in WINDOW_ATTRIBUTES}
        suits = (
            attrs["kernel"] == node.attrs["kernel"] == _KERNEL
            and attrs["strides"] in ((), (1, 1), (2, 2))
            and max(attrs["dilations"], default=1) == 1
            and all(0 <= pad < 3 for pad in attrs["pads"])
        )
        if not suits or node.inputs[0] is not grad or node.inputs[2] or node.attrs.get("activation"):
            return False
        if node.op == "depthwise":
            window |= {"pads": tuple(mirrored_pads(_KERNEL, window) or ()), "padding": "explicit"}
        # A transposed layer's own forward node looks the same, but x then follows from it.
        precedes = self._made_at.get(x, -1) < self._made_at[node.output]
        return precedes and node.output.type == x.type and window.items() <= node.attrs.items()

    def _channel_sum(self, value: Value) -> Node | None:
        sums = (n for n in self._readers[value] if n.op == "reduce_sum" and n not in self.replacements)
        return next((n for n in sums if n.attrs == {"axes": (0, 1, 2), "keep_dims": False}), None)

    def _is_read_only_by(self, value: Value, nodes: Sequence[Node]) -> bool:
        return value not in self._results and all(reader in nodes for reader in self._readers[value])


def _is_clip_grad(node: Node) -> bool:
    if node.op != "activation_grad" or node.attrs["of"] not in ("relu", "clip"):
        return False
    return node.inputs[0].type == node.inputs[1].type


def _is_norm_grad(node: Node, by_x: Value) -> bool:
    return node.op == "batch_norm_grad" and node.output is by_x


def _undoes_norm(gradient: Node, y: Value) -> bool:
    """Whether it is that of the batch norm that made `y`, and of just the activation that this had."""
    norm = y.made_by("batch_norm_train")
    if not norm or norm.attrs["activation"] != gradient.attrs["activation"]:
        return False
    return norm.output is y and gradient.inputs[1:] == [norm.inputs[0], norm.outputs[1]]


def _half_of(norm_grad: Node, op: str, inputs: list[Value], outputs: list[Value]) -> Node:
    return Node(op, inputs, {"activation": norm_grad.attrs["activation"]}, outputs, norm_grad.sources)


def _in_order(nodes: Sequence[Node]) -> list[Node]:
    """Holds back each node that stands before one of its producers."""
    unmade = {value for node in nodes for value in node.outputs}
    ordered: list[Node] = []
    waiting: list[Node] = []
    for node in nodes:
        candidates, waiting = [node, *waiting], []
        for candidate in candidates:
            if unmade.isdisjoint(candidate.inputs):
                ordered.append(candidate)
                unmade.difference_update(candidate.outputs)
            else:
                waiting.append(candidate)
        if waiting and waiting[0] is node:
            waiting.append(waiting.pop(0))
    return ordered
