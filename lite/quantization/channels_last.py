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
    moves = []
    while uses[value] <= 1 and value.is_static and (node := value.producer):
        if node.op != "transpose" and not OPS[node.op].is_view:
            return None
        moves.append(node)
        value = node.inputs[0]
    if uses[value] > 1 or value.role is not Role.PARAMETER or (data := value.data) is None:
        return None
    for node in reversed(moves):
        data = (
            data.transpose(node.attrs["perm"]) if node.op == "transpose" else data.reshape(node.output.sizes)
        )
    return value, data
