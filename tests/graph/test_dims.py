"""Symbolic sizes, held against the same arithmetic on ints."""

import itertools
import operator
import random

import pytest

from lite.graph import Dim, dims

N, M = Dim.symbol("N"), Dim.symbol("M")
POINTS = [{"N": n, "M": m} for n, m in itertools.product([0, 1, 2, 7, 12], repeat=2)]
OPERATIONS = [
    *((function, function) for function in (operator.add, operator.sub, operator.mul, operator.floordiv)),
    (dims.minimum, min),
    (dims.maximum, max),
]


def expression(rng, depth):
    """A size, and its value at each point; None where that divides by zero."""
    if not depth:
        leaf = rng.choice(["N", "M", "N", rng.randint(-3, 6)])
        return Dim.symbol(leaf) if isinstance(leaf, str) else leaf, [p.get(leaf, leaf) for p in POINTS]
    symbolic, concrete = rng.choice(OPERATIONS)
    (a, left), (b, right) = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    divides = concrete is operator.floordiv
    if divides and b == 0:
        return a, left
    values = [None if None in (x, y) or (divides and not y) else concrete(x, y) for x, y in zip(left, right)]
    return symbolic(a, b), values


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_algebra_agrees_with_ints(depth):
    rng = random.Random(depth)
    for _ in range(500):
        size, values = expression(rng, depth)
        for point, value in zip(POINTS, values):
            if value is not None and dims.are_determined([size]):
                assert dims.evaluate(size, point) == value, (size, point)
                assert value >= 0 or not dims.is_never_negative(size), (size, point)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((N + 1) * (N - 1), N * N - 1),
        (N + 3 - N, 3),
        (N * M * 6 // (M * 2), 3 * N),
        ((2 * N + 1) // 2, N),
        (dims.minimum(N, N + M), N),
        (dims.maximum(N, M), dims.maximum(M, N)),
        (dims.broadcast(dims.broadcast(N, M), N), dims.broadcast(M, N)),
        (dims.broadcast(N, dims.minimum(N, 512)), N),
    ],
    ids=str,
)
def test_equal_sizes_have_one_form(a, b):
    assert (a, type(a), hash(a)) == (b, type(b), hash(b))


def test_broadcast_agrees_with_ints():
    for a, b in itertools.product([N, M, 1, 2, dims.minimum(N, 2), dims.minimum(N, 1)], repeat=2):
        for point in POINTS:
            sizes = {dims.evaluate(a, point), dims.evaluate(b, point)} - {1} or {1}
            if len(sizes) == 1:
                assert {dims.evaluate(dims.broadcast(a, b), point)} == sizes, (a, b, point)


def test_an_unknown_equals_only_itself():
    unknown = Dim.unknown()
    assert unknown != Dim.unknown()
    assert unknown - unknown == 0
    assert not dims.are_determined([dims.maximum(unknown, N) + 1])


def test_expressions_stop_growing():
    size = N
    for _ in range(100):
        size = (size * size + M) // 3
    assert len(repr(size)) < 2000
