"""`Record` against the standard library's named tuples."""

import copy
from typing import NamedTuple

import pytest

from lite.graph.records import Record


class Ours(Record):
    a: int
    b: str = "b"
    c: int = 3


class Theirs(NamedTuple):
    a: int
    b: str = "b"
    c: int = 3


@pytest.mark.parametrize(
    "make",
    [
        lambda kind: kind(1),
        lambda kind: kind(1, "x", 2),
        lambda kind: kind(c=5, a=1),
        lambda kind: kind(1, "x")._replace(c=7),
        lambda kind: copy.deepcopy(kind(1, c=4)),
    ],
)
def test_it_holds_the_same(make):
    ours, theirs = make(Ours), make(Theirs)
    assert type(ours) is Ours
    assert ours == theirs == (ours.a, ours.b, ours.c)
    assert repr(ours) == repr(theirs).replace("Theirs", "Ours")


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 2, 3, 4), {}), ((1,), {"a": 1}), ((1,), {"d": 1})]
)
def test_it_refuses_the_same(values, named):
    for kind in Ours, Theirs:
        with pytest.raises(TypeError):
            kind(*values, **named)
