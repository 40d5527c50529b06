"""Operators that run subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.operators.flow import Subgraph, add_if, add_loop
from lite.importers.operators.terms import Term
from lite.importers.tflite.call import Call, converts


@converts("IF", "then_branch:i else_branch:i")
def _if(n: Call) -> list[Term]:
    def branch(index: int) -> Subgraph:
        return lambda b, _: n.scope.inline(b, index, n.inputs[1:])

    branches = {name: branch(index) for name, index in n.options.items()}
    return [Term(n.b, value) for value in add_if(n.b, n.stored(0).only().value, **branches)]


@converts("WHILE", "condition:i body:i")
def _while(n: Call) -> list[Term]:
    body = n.scope.subgraph_at(n.options["body"])
    require(len(body.inputs) == len(body.outputs) == len(n.inputs), "its body must return what it takes")
    # Weights and constants come in as variables that the body hands on. Left outside, they stay known.
    changing = [i for i, (old, new) in enumerate(zip(body.inputs, body.outputs)) if old.name != new.name]

    def variables(carried: Sequence[Value]) -> list[Value]:
        changed = dict(zip(changing, carried))
        return [changed.get(index, value) for index, value in enumerate(n.inputs)]

    def goes_on(b: Builder, values: Sequence[Value]) -> Value:
        (condition,) = n.scope.inline(b, n.options["condition"], values)
        return Term(b, condition).only().value

    def turn(b: Builder, formals: Sequence[Value]) -> list[Value]:
        results = n.scope.inline(b, n.options["body"], variables(formals[2:]))
        return [goes_on(b, results), *(results[index] for index in changing)]

    limit, starts = Value.weight(np.array(np.iinfo(np.int64).max)), [n.inputs[index] for index in changing]
    return [
        Term(n.b, value) for value in variables(add_loop(n.b, limit, goes_on(n.b, n.inputs), starts, turn))
    ]


@converts("STABLEHLO_COMPOSITE", "name decomposition:i")
def _composite(n: Call) -> list[Term]:
    """A hint for accelerators, which comes with a subgraph that means the same."""
    return [Term(n.b, value) for value in n.scope.inline(n.b, n.options["decomposition"], n.inputs)]
