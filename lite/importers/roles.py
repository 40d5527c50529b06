"""Tells parameters from statistics and constants, for formats that do not."""

from collections.abc import Collection, Iterator, Mapping

from lite.graph import OPS, Graph, Node, Role, Value
from lite.graph.builder import rebuild
from lite.importers.quantized_roles import integer_weights, scales

# By op, the inputs that hold learned weights, and those that never do.
_LEARNED = {
    "conv": (1, 2),
    "conv_transpose": (1, 2),
    "matmul": (0, 1, 2),
    "batch_norm": (1, 2),
    "layer_norm": (1, 2),
    "rnn": (1, 2, 3),
    "gru": (1, 2, 3),
    "lstm": (1, 2, 3, 7),
}
_STATISTICS = {"batch_norm": (3, 4)}
_SETTINGS = {"pow": (1,), "pad": (2,), "range": (0, 1, 2), "maximum": (0, 1), "minimum": (0, 1)}


def assign_roles(graph: Graph, declared: Collection[Value], stated: Mapping[Value, Role]) -> Graph:
    """Gives the weights of `graph`, which are all constants so far, their roles.

    `declared` are those that the source stores as weights, not as literals in the graph. Such a one is a
    parameter unless it is a scalar or used only as a setting. A literal is one only where a layer reads it.
    Integers are parameters where they stand for a layer's or an embedding's weights, and scales never are.
    Where the source has `stated` a role, that holds. Whatever a shape depends on stays a constant.
    """
    shaping = _shaping_values(graph)
    nodes = list(_with_inner_nodes(graph.nodes, {}))
    roles = {v: Role.PARAMETER for v in integer_weights(nodes, _LEARNED) - shaping if v.name}
    for node in nodes:
        for index, value in enumerate(node.inputs):
            if not (value and value.role and value.name and value.dtype.kind == "f") or value in shaping:
                continue
            if index in _STATISTICS.get(node.op, ()):
                roles[value] = Role.STATISTIC
            elif index in _LEARNED.get(node.op, ()) or (
                value in declared and value.rank > 0 and index not in _SETTINGS.get(node.op, ())
            ):
                roles.setdefault(value, Role.PARAMETER)

    roles |= dict.fromkeys(scales(nodes) & roles.keys(), Role.CONSTANT)
    roles |= {v: role for v, role in stated.items() if v not in shaping}

    replacements, names = {}, set()
    for weight in graph.weights():
        assert weight.data is not None
        name = weight.name if weight in roles or weight in declared else ""
        while name and name in names:  # subgraphs may each use a name for a weight of their own
            name += "'"
        names.add(name)
        replacements[weight] = Value.weight(weight.data, roles.get(weight, Role.CONSTANT), name)
    return rebuild(graph, replacements)


def _with_inner_nodes(nodes: list[Node], actuals: Mapping[Value, Value]) -> Iterator[Node]:
    """With the nodes of bodies in place of the control flow that holds them, reading its inputs."""
    for node in nodes:
        inputs = [actuals.get(value, value) for value in node.inputs]
        bodies = [body for body in node.attrs.values() if isinstance(body, Graph)]
        for body in bodies:
            yield from _with_inner_nodes(body.nodes, dict(zip(reversed(body.inputs), reversed(inputs))))
        if not bodies:
            stand_in = Node(node.op, inputs, node.attrs, [], node.sources)
            stand_in.outputs = node.outputs  # set afterwards, so that they keep their producer
            yield stand_in


def _shaping_values(graph: Graph) -> set[Value]:
    """The values whose content decides some shape, with no help from the model's inputs."""
    found: set[Value] = set()
    varying = set(graph.inputs)
    for node in graph.nodes:
        if node.op != "shape" and not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    for node in reversed(graph.nodes):
        if node.op != "shape" and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
        found.update(node.inputs[i] for i in OPS[node.op].shape_inputs if node.inputs[i] not in varying)
    return found
