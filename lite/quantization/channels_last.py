"""Makes a model from a channels-last format look to the quantizer as any other does."""

from collections import Counter

from lite.compiler import layout
from lite.graph import OPS, Array, Graph, Role, Rules, Value
from lite.ops.elementwise import ELEMENTWISE
from lite.quantization.editing import rewritten, substituted
from lite.simplify import canonical


def channels_first(graph: Graph) -> Graph:
    """Filters are stored as their layers read them, and the transposes between layers cancel."""
    uses = Counter(graph.used_values())
    filters = {
        node.inputs[1]: Value.weight(found[1].copy(), Role.PARAMETER, found[0].name)
        for node in graph.nodes
        if node.op == "conv" and node.inputs[1].producer and (found := _rearranged(node.inputs[1], uses))
    }
    if not filters:
        return graph
    rules = Rules(canonical.transposes)
    for op in *ELEMENTWISE, "concat", "batch_norm":
        for rule in layout.rules.for_op(op):
            rules.on(op)(rule)
    return rewritten(substituted(graph, filters), rules)


def _rearranged(value: Value, uses: Counter[Value]) -> tuple[Value, Array] | None:
    """The parameter that `value` is just another arrangement of, for this one reader; and its numbers."""
    node = value.producer
    if uses[value] > 1 or not value.is_static:
        return None
    if not node:
        return (value, value.data) if value.role is Role.PARAMETER and value.data is not None else None
    found = _rearranged(node.inputs[0], uses) if node.op == "transpose" or OPS[node.op].is_view else None
    if not found:
        return None
    weight, data = found
    return weight, data.transpose(node.attrs["perm"]) if node.op == "transpose" else data.reshape(value.sizes)
