"""Small graphs of core ops, and their results by the numpy references."""

import numpy as np

import lite
from lite.graph import OPS, Builder, Graph, Role, Value
from tests.support.training_references import TRAINING_REFERENCES


def parameter(array, name):
    return Value.weight(np.array(array, order="C"), Role.PARAMETER, name)


def build(function, feeds, shapes=None):
    """The model of `function(builder, *inputs)`, which returns a value or a list of them."""
    inputs = [Value(x.dtype, (shapes or {}).get(name, x.shape), name) for name, x in feeds.items()]
    builder = Builder()
    results = function(builder, *inputs)
    for index, node in enumerate(builder.nodes):
        node.sources = (f"{node.op}_{index}",)
    results = results if isinstance(results, list | tuple) else [results]
    return lite.Model(Graph(inputs, builder.nodes, {f"y{i}": value for i, value in enumerate(results)}))


def evaluate(graph, feeds):
    """The graph's outputs by the ops' references, with floats widened to float64."""

    def widen(array):
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    arrays = {value: widen(np.asarray(feeds[value.name])) for value in graph.inputs}
    arrays |= {weight: widen(weight.data) for weight in graph.weights()}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            reference = TRAINING_REFERENCES.get(node.op, OPS[node.op].reference)
            results = reference(*map(arrays.get, node.inputs), **node.attrs)
            if node.op == "cast" and node.inputs[0].dtype.kind == node.output.dtype.kind == "f":
                results = arrays[node.inputs[0]]  # rounding would spoil finite differences
            for value, result in zip(node.outputs, results if isinstance(results, list) else [results]):
                arrays[value] = np.asarray(result, np.float64 if value.dtype.kind == "f" else value.dtype)
    return {name: arrays[value] for name, value in graph.outputs.items()}


def relative_error(found, expected):
    expected = np.asarray(expected, np.float64)
    assert np.shape(found) == expected.shape
    return np.linalg.norm((found - expected).ravel()) / max(np.linalg.norm(expected.ravel()), 1e-30)
