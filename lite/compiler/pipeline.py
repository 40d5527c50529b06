"""The passes between a model's graph and one that can be scheduled, in their order."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

import lite.compiler.ir.ops  # noqa: F401 - importing it registers the ops
from lite.compiler.lowering import refuse_unsupported
from lite.compiler.partition.boundaries import CONTROL, QUANTIZED, is_stable
from lite.compiler.passes.fuse import PLANES
from lite.compiler.schedule.aliasing import shape_nodes
from lite.compiler.target import Target
from lite.errors import UnsupportedError
from lite.graph import Graph, Node, Rewriter, Rules, Value
from lite.graph.caches import stored_caches
from lite.graph.records import Record
from lite.simplify import simplify

_LAYERS = ("matmul", "conv", "max_pool", "average_pool", "softmax", "log_softmax", "layer_norm", "batch_norm")
_INT8 = (
    *QUANTIZED,
    "lookup",
    "integer_conv",
    "integer_depthwise",
    "integer_conv_transpose",
    "integer_binary",
    "integer_pool",
)


class Pass(Record):
    name: str
    # Is asked about the graph as the passes before have left it.
    applies: Callable[[Graph, Target], bool]
    # "module:name" in passes/, of a `Rules` or of a function that takes a graph and a target. The module is
    # imported only when the pass applies, since importing is most of a small model's start-up.
    source: str

    def load(self) -> Any:
        module, name = self.source.split(":")
        return getattr(importlib.import_module(f"lite.compiler.passes.{module}"), name)

    def run(self, graph: Graph, target: Target) -> Graph:
        rewrite = self.load()
        if isinstance(rewrite, Rules):
            return rewrite.without(target.fusions_off).apply(graph)
        result: Graph = rewrite(graph, target)
        return result


def _has(graph: Graph, *ops: str) -> bool:
    return not {node.op for node in graph.nodes}.isdisjoint(ops)


def _has_float16(graph: Graph, _: Target) -> bool:
    return np.dtype(np.float16) in {value.dtype for value in graph.used_values()}


def _is_quantized(graph: Graph, _: Target) -> bool:
    return _has(graph, *QUANTIZED)


def _is_quantized_on_gpu(graph: Graph, target: Target) -> bool:
    return target.gpu is not None and _is_quantized(graph, target)


def _has_narrow_types(graph: Graph, target: Target) -> bool:
    return "integer" not in target.fusions_off and (_has(graph, *QUANTIZED) or _has_float16(graph, target))


def _has_layers_of_other_types(graph: Graph, _: Target) -> bool:
    return any(node.op in _LAYERS and node.output.dtype.char not in "fe" for node in graph.nodes)


def _has_parallel_branches(graph: Graph, target: Target) -> bool:
    """In 16 bits, a small weight would be lost in its sum with the identity's 1."""
    if target.precision != "fp32" or not target.fusions_off.isdisjoint(("add", "batch_norm", "scale")):
        return False
    convs = [(node.inputs[0], node.output.shape) for node in graph.nodes if node.op == "conv"]
    others = {(x, x.shape) for n in graph.nodes if n.op in ("add", "sub", "batch_norm") for x in n.inputs}
    return len(set(convs) - others) < len(convs)


def _reshapes_a_product(graph: Graph, _: Target) -> bool:
    products = (node.inputs[0].made_by("matmul") for node in graph.nodes if node.op == "reshape")
    return any(product and product.inputs[1].is_fixed for product in products)


def _transposes_a_reshape(graph: Graph, target: Target) -> bool:
    return "transpose" not in target.fusions_off and any(
        node.op == "transpose" and node.inputs[0].made_by("reshape") for node in graph.nodes
    )


def _scales_channels(graph: Graph, _: Target) -> bool:
    return any(
        node.op == "batch_norm" or (node.op == "mul" and any(x.is_fixed for x in node.inputs))
        for node in graph.nodes
        if not node.output.is_fixed
    )


def _uses_int8(graph: Graph, target: Target) -> bool:
    return "integer" not in target.fusions_off and _has(graph, *_INT8)


def _uses_no_int8(graph: Graph, target: Target) -> bool:
    return not _uses_int8(graph, target)


def _has_gather_of_same_shape(graph: Graph, _: Target) -> bool:
    return any(node.op == "gather" and node.output.shape == node.inputs[0].shape for node in graph.nodes)


def _multiplies_result_of(op: str, graph: Graph, target: Target) -> bool:
    return "attention" not in target.fusions_off and any(
        node.op == "strided_matmul" and node.inputs[0].made_by(op) for node in graph.nodes
    )


def _has_caches(graph: Graph, _: Target) -> bool:
    return bool(stored_caches(graph))


def _appends(graph: Graph, _: Target) -> bool:
    return _has(graph, "append")


def _has_blocks(graph: Graph, _: Target) -> bool:
    return _has(graph, "dequantize_blocks", "pack_blocks")


def _may_be_a_decoder(graph: Graph, target: Target) -> bool:
    """An RMS norm takes the root of a mean, and a rotary embedding negates a slice. The GPU has chains."""
    ops = {node.op for node in graph.nodes}
    return not target.gpu and ({"reduce_mean", "sqrt"} <= ops or {"slice", "neg", "concat"} <= ops)


def _attends_to_float16(graph: Graph, target: Target) -> bool:
    return _has(graph, "attention") and _has_float16(graph, target)


def _trains_depthwise(graph: Graph, _: Target) -> bool:
    return _has(graph, "depthwise_weight_grad")


def _is_reduced_precision(_: Graph, target: Target) -> bool:
    return target.precision != "fp32"


def _packs_a_matrix_twice(graph: Graph, target: Target) -> bool:
    """The backward pass through a frozen layer does so."""
    packed = [n.inputs[0] for n in graph.nodes if n.op in ("pack", "pack_narrow") and n.inputs[0].rank <= 2]
    return target.precision == "fp32" and len(set(packed)) < len(packed)


def _has_depthwise(graph: Graph, target: Target) -> bool:
    return target.precision == "fp32" and "separable" not in target.fusions_off and _has(graph, "depthwise")


def _trains_batch_norm(graph: Graph, target: Target) -> bool:
    return target.precision == "fp32" and _has(graph, "batch_norm_train")


_PROMOTION = Pass("float16 promotion", _has_float16, "promote_float16:rules")
_FLOAT_FALLBACK = Pass("float fallback", _is_quantized, "quantized.float_fallback:rules")
_DECOMPOSITION = Pass("decomposition", _has_layers_of_other_types, "decompose:rules")
# It runs before all others, optimized or not.
_RUN_TIME_SIZES = Pass("run-time sizes", lambda graph, target: target.sizes_from_data, "run_time_sizes:run")

# Each of these runs by itself, after `simplify`.
OPTIMIZED = (
    Pass("cache appends", _has_caches, "append:run"),
    _PROMOTION,
    Pass("quantized layers", _has_narrow_types, "quantized.integer:run"),
    Pass("quantized layers for the GPU", _is_quantized_on_gpu, "quantized.gpu:run"),
    _FLOAT_FALLBACK,
    _DECOMPOSITION,
    Pass("weights in blocks", _has_blocks, "blocks:rules"),
    Pass("decoder fusion", _may_be_a_decoder, "decoder:rules"),
    Pass("cache attention", _appends, "cache_reads:before_layout"),
    Pass("reshapes after layers", _reshapes_a_product, "reshapes:after_layers"),
    Pass("parallel branches", _has_parallel_branches, "branches:rules"),
    Pass("layout", _uses_no_int8, "layout:all_rules"),
    Pass("layout with int8", _uses_int8, "quantized.integer:layout_rules"),
    Pass("fusion", _uses_no_int8, "fuse:all_rules"),
    Pass("fusion with int8", _uses_int8, "quantized.integer:fuse_rules"),
    Pass("fusion with blocks", _has_blocks, "blocks:last_rules"),
    Pass("identity gathers", _has_gather_of_same_shape, "fuse:last_rules"),
    Pass("attention", partial(_multiplies_result_of, "softmax"), "attention:rules"),
    Pass("causal attention", _attends_to_float16, "cached_attention:rules"),
    Pass("cache reads", _appends, "cache_reads:in_place"),
    Pass("GPU partitions", lambda graph, target: target.gpu is not None, "gpu:run"),
    Pass("attention with a safe softmax", partial(_multiplies_result_of, "where"), "attention:safe_softmax"),
    Pass("attention operands", lambda graph, target: _has(graph, "attention"), "attention:in_place"),
    Pass("joined transposes", _transposes_a_reshape, "reshapes:between_transposes"),
    Pass("scales and shifts", _scales_channels, "affine:rules"),
    Pass("depthwise backward", _trains_depthwise, "depthwise_backward:run"),
    Pass("reduced precision", _is_reduced_precision, "precision:run"),
    Pass("packed weight reuse", _packs_a_matrix_twice, "reuse_packed:rules"),
    Pass("separable convolution", _has_depthwise, "separable:rules"),
    Pass("training norm fusion", _trains_batch_norm, "fuse_norms:run"),
)
# These are all `Rules`, and run in one sweep, so that each of the model's nodes maps to its own steps.
UNOPTIMIZED = (
    _PROMOTION,
    _FLOAT_FALLBACK,
    _DECOMPOSITION,
    Pass("legalization", lambda graph, target: True, "legalize:rules"),
)


def run_passes(
    graph: Graph, target: Target, readable: Collection[Value] = (), in_loop: bool = False
) -> tuple[Graph, list[Node]]:
    """Returns the new graph. Unoptimized, it also returns the model's nodes, on the new graph's values."""
    graph = simplify(graph, target.fusions_off) if target.optimize else graph.copy()
    if _RUN_TIME_SIZES.applies(graph, target):
        graph = _RUN_TIME_SIZES.run(graph, target)
    refuse_unsupported(graph.nodes, shape_nodes(graph.nodes, readable, target.sizes_from_data))
    graph, source_nodes = (_optimize(graph, target), []) if target.optimize else _legalize(graph, target)
    return _compile_control_flow(graph, target, in_loop), source_nodes


def _optimize(graph: Graph, target: Target) -> Graph:
    if target.precision != "fp32" or "transpose" in target.fusions_off:
        target = target._replace(fusions_off=target.fusions_off | {PLANES})
    if target.gpu:  # its layers take channels-last floats
        target = target._replace(fusions_off=target.fusions_off | {PLANES, "integer"})
    for each in OPTIMIZED:
        if each.applies(graph, target):
            graph = each.run(graph, target)
    return graph


def _compile_control_flow(graph: Graph, target: Target, in_loop: bool) -> Graph:
    """Each body goes through the passes by itself, and is then scheduled as a block."""
    control = [node for node in graph.nodes if node.op in CONTROL]
    if not control:
        return graph
    from lite.compiler.passes.control_flow import with_blocks

    if not target.sizes_from_data and (unstable := [node for node in control if not is_stable(node)]):
        raise UnsupportedError.listing((n.name, f"{n.op} with shapes that depend on data") for n in unstable)
    target = target._replace(gpu=None)  # a body's tensors would cross at each iteration
    return with_blocks(graph, lambda body, repeats: run_passes(body, target, (), repeats)[0], target, in_loop)


class _KeepingTransposes(Rewriter):
    """Cancelling one of the model's own transposes would hide that node from callbacks."""

    def transpose(self, value: Value, perm: Sequence[int]) -> Value:
        return self.op("transpose", value, perm=perm)


def _legalize(graph: Graph, target: Target) -> tuple[Graph, list[Node]]:
    rules = Rules(*(each.load() for each in UNOPTIMIZED if each.applies(graph, target)))
    graph = graph.pruned()
    rewriter = _KeepingTransposes(rules, graph)
    legal = rewriter.run()
    for node in graph.nodes:
        for index, old in enumerate(node.outputs):
            node.outputs[index] = rewriter.replaced.get(old, old)
            node.outputs[index].name = old.name
    return legal, graph.nodes
