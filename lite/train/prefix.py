"""Cuts a model in two: the frozen prefix, whose results never change, and the rest, which trains."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from lite.graph import OPS, Dim, Graph, Node, Shape, Value, dims
from lite.graph.builder import rebuild
from lite.ops.elementwise import ELEMENTWISE
from lite.ops.reduction import REDUCE
from lite.simplify import fold

# Their results may differ between two runs on the same tensors.
_UNREPEATABLE = ("custom", "if", "loop", "preprocess")
# Their inputs are smaller than their results, and a quantized layer needs to see its dequantize.
_REPEATED = ("dequantize", "expand")
# These keep samples apart, if the batch stays the first axis and no attribute names that one.
_SAMPLEWISE = {
    *ELEMENTWISE,
    *REDUCE,
    *("conv", "conv_transpose", "max_pool", "average_pool", "batch_norm", "layer_norm", "matmul"),
    *("identity", "dropout", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "expand"),
    *("softmax", "log_softmax", "slice", "concat", "gather", "quantize", "dequantize"),
}
_BATCH = Dim.symbol("samples")


class Cut(NamedTuple):
    prefix: Graph  # from the model's inputs to those of the rest
    rest: Graph  # from there to the model's outputs


def cut_prefix(
    model: Graph, changing: Collection[str], shapes: Mapping[str, Shape], by_sample: bool
) -> Cut | None:
    """`changing` names the weights that training changes, and `shapes` are those of one batch.

    With `by_sample`, the prefix ends where a sample's result could depend on the others in its batch.
    """
    if any(node.op == "random" for node in model.nodes):  # the rest would draw other numbers than the whole
        return None
    if not by_sample and (cut := _cut(model.copy(), changing, by_sample)):
        return cut
    # Sizes that follow from free ones, as a feature map's do, cannot be those of inputs.
    batches = {value.shape[:1] for value in model.inputs}
    if len(batches) != 1 or not any(isinstance(size, Dim) for size in batches.pop()):
        return None
    sized = {v: Value(v.dtype, (_BATCH, *shapes[v.name][1:]), v.name) for v in model.inputs}
    attempts = [True] if by_sample else [False, True]
    return next(filter(None, (_cut(rebuild(model, sized), changing, each) for each in attempts)), None)


def _cut(graph: Graph, changing: Collection[str], by_sample: bool) -> Cut | None:
    graph = rebuild(fold.rules.apply(graph), {})  # so that nothing reads a tensor for its shape
    frozen = _frozen_values(graph, changing, by_sample)
    wanted, nodes = dict.fromkeys(graph.outputs.values()), list[Node]()
    for node in reversed(graph.nodes):
        if any(v in wanted for v in node.outputs) and (node.output not in frozen or node.op in _REPEATED):
            nodes.append(node)
            wanted |= dict.fromkeys(node.inputs)
    # A loss that the model computes counts the samples of the first input.
    batch = graph.inputs[0].shape[:1] if graph.inputs else ()
    made = {output for node in nodes for output in node.outputs}
    border = sorted((v for v in wanted if v in frozen and v not in made), key=lambda v: v.shape[:1] != batch)
    if not border or border[0].shape[:1] != batch or _free_sizes(border) != _free_sizes(graph.inputs):
        return None
    inputs = {v: Value(v.dtype, v.shape, v.name or f"prefix:{i}") for i, v in enumerate(border)}
    prefix = Graph(graph.inputs, graph.nodes, {new.name: old for old, new in inputs.items()})
    return Cut(prefix.pruned(), Graph([], nodes[::-1], graph.outputs).copy(inputs))


def _free_sizes(values: Iterable[Value]) -> set[Dim]:
    return {size for value in values for size in value.shape if isinstance(size, Dim)}


def _frozen_values(graph: Graph, changing: Collection[str], by_sample: bool) -> set[Value]:
    """The inputs, and all that follows from them in the same way in every epoch."""
    frozen = set(graph.inputs)
    varying = {weight for weight in graph.weights() if weight.name in changing}
    for node in graph.nodes:
        is_frozen = not frozen.isdisjoint(node.inputs) or (by_sample and _repeats_for_each_sample(node))
        if (
            not varying.isdisjoint(node.inputs)
            or node.op in _UNREPEATABLE
            or (node.op == "dropout" and node.attrs["ratio"])
            or not all(dims.are_determined(output.shape) for output in node.outputs)
            or (by_sample and not (_is_samplewise(node, frozen) if is_frozen else node.output.is_fixed))
        ):
            varying.update(node.outputs)
        elif is_frozen:
            frozen.update(node.outputs)
    return frozen


def _repeats_for_each_sample(node: Node) -> bool:
    return node.op == "expand" and _has_samples(node.output)


def _has_samples(value: Value) -> bool:
    return value.shape[:1] == (_BATCH,) and not any(isinstance(size, Dim) for size in value.shape[1:])


def _is_samplewise(node: Node, frozen: Collection[Value]) -> bool:
    if node.op not in _SAMPLEWISE or not all(map(_has_samples, node.outputs)):
        return False
    # Any other operand could hold the size of the batch, or a number for each place in it.
    shape_inputs = () if node.op == "slice" else OPS[node.op].shape_inputs
    if not all(v in frozen or v.is_fixed or i in shape_inputs for i, v in enumerate(node.inputs)):
        return False
    x, *others = node.inputs
    if node.op == "matmul":
        return all(v.rank == node.output.rank for v in node.inputs if v in frozen) and (
            others[0] not in frozen or others[0].rank > 2
        )
    if node.op in ELEMENTWISE or OPS[node.op].is_view or node.op in ("transpose", "expand"):
        return True
    if node.op == "gather" and x not in frozen:
        return True
    if node.op != "concat" and any(value in frozen for value in others):
        return False
    if node.op in ("quantize", "dequantize") and others[0].count == 1:
        return True
    axes = node.attrs.get("axes", [node.attrs["axis"]] if "axis" in node.attrs else [])
    return all(axis % x.rank for axis in axes)
