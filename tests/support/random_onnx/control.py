"""Recipes for If and Loop, whose bodies are random too."""

import numpy as np
from onnx import helper

from tests.support.random_onnx.draft import FLOAT, Draft, element, need, recipe
from tests.support.random_onnx.movement import computed_size, scalar
from tests.support.random_onnx.pointwise import condition

DEEPEST = 2


def _body(inner, inputs, outputs):
    inputs, outputs = ([x.info([None] * x.rank) for x in side] for side in (inputs, outputs))
    return helper.make_graph(inner.nodes, "body", inputs, outputs, inner.weights)


def _captures(d, *inners):
    read = set().union(*(inner.reads() for inner in inners))
    return [x for x in d.pool if x.name in read]


def _flag(d):
    """One that follows from shapes, or from data."""
    if d.maybe():
        return scalar(d, d.add("Greater", computed_size(d), d.constant(2)))
    return d.add("Gather", d.add("Reshape", condition(d), d.constant([-1])), d.constant(0))


@recipe("If")
def _if(d, op):
    need(d.depth < DEEPEST and d.opset >= 11)  # before, both branches had to give one shape
    flag, first, second = _flag(d), Draft(outer=d), Draft(outer=d)
    first.grow(2)
    x = first.add("Identity", first.pool[-1])
    second.grow(1)
    y = second.add("Identity", second.pick([x.dtype], [x.rank]))
    bodies = {"then_branch": _body(first, [], [x]), "else_branch": _body(second, [], [y])}
    d.add(op, flag, captures=_captures(d, first, second), rounds=not (x.is_exact and y.is_exact), **bodies)


@recipe("Loop")
def _loop(d, op):
    need(d.depth < DEEPEST and d.opset >= 11)
    start, limit = d.pick(FLOAT), scalar(d, computed_size(d)) if d.maybe() else d.constant(d.one_of(1, 3))
    need(all(0 < turns <= 6 for turns in limit.arrays))
    inner = Draft(outer=d)
    turn, going = (inner.tensor([np.array(first)] * 2) for first in (0, True))
    carried = inner.tensor(start.arrays, is_exact=False)
    inner.pool.append(carried)
    inner.grow(2)
    result = inner.pick(
        FLOAT, where=lambda x: all(a.shape == b.shape for a, b in zip(x.arrays, start.arrays))
    )
    # A body that shrinks differences keeps the turns from building up rounding.
    result = inner.add("Sigmoid", inner.add("Sub", result, inner.add("Cast", turn, to=element("float32"))))
    stacked = [inner.add("Identity", inner.pick(FLOAT))] if d.maybe() else []
    if start.rank and not stacked and d.maybe(0.3):
        result = inner.add("Concat", result, start, axis=0)
    stays = inner.add("Less", turn, inner.constant(1)) if d.maybe() else inner.add("Identity", going)
    body = _body(inner, [turn, going, carried], [stays, result, *stacked])
    going = d.constant(True, "bool")
    d.add(
        op,
        limit,
        going,
        start,
        body=body,
        captures=_captures(d, inner),
        outputs=1 + len(stacked),
        rounds=True,
    )
