"""The account of what the programs on one device claim."""

import random
import sys

import pytest

import lite
from lite.runtime import Workspace
from lite.session.claims import Claim, MemoryUsage
from lite.session.memory import WorkingMemory


class Owner:
    pass


def with_workspaces(memory, owner, count):
    workspaces = [Workspace(1) for _ in range(count)]
    for workspace in workspaces:
        memory.add(workspace, owner)
    return workspaces


def traced(function, on_line):
    def trace(*_):
        on_line()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return function()
    finally:
        sys.settrace(before)


def test_a_reservation_costs_the_same_among_many():
    """A model whose shapes depend on its data makes one for each of its pieces, in every run."""

    def lines(count):
        memory, owner, seen = WorkingMemory(1 << 20), Owner(), []
        workspaces = with_workspaces(memory, owner, count)
        for workspace in workspaces:
            memory.reserve(workspace, Claim(owner, MemoryUsage(8, 64, 64, 8), id(workspace)))
        claim = Claim(owner, MemoryUsage(8, 32, 32, 16), id(workspaces[0]))
        traced(lambda: memory.reserve(workspaces[0], claim), lambda: seen.append(None))
        return len(seen)

    assert lines(300) < 2 * lines(3)


def test_the_limit_stays_exact_as_claims_come_and_go():
    draw, limit, owners = random.Random(0), 1500, [Owner(), Owner()]
    memory, claims, refusals = WorkingMemory(limit), {}, 0

    def least(claims):
        packed = {claim.packed: claim.need.packed_weights for claim in claims}
        _, arenas, scratches, tensors, training = zip(*(claim.need for claim in claims))
        return sum(packed.values()) + max(arenas) + max(scratches) + sum(tensors) + sum(training)

    for _ in range(500):
        if len(claims) < 5:
            owner = draw.choice(owners)
            claims[with_workspaces(memory, owner, 1)[0]] = Claim(owner)
        workspace, packed = draw.choice(list(claims)), draw.randrange(4)
        need = MemoryUsage(50 * packed, *(draw.randrange(most) for most in (400, 400, 100, 100)))
        wanted = claims | {workspace: Claim(claims[workspace].owner, need, packed)}
        if least(wanted.values()) > limit:
            refusals += 1
            with pytest.raises(lite.ResourceError, match=f"{least(wanted.values()):,} bytes"):
                memory.reserve(workspace, wanted[workspace])
        else:
            memory.reserve(workspace, wanted[workspace])
            claims = wanted
        assert least(claims.values()) <= memory.usage().total <= memory.peak().total <= limit
        if draw.random() < 0.2:
            del claims[workspace]
        del workspace, wanted
    assert refusals


def test_the_usage_can_be_read_while_another_thread_loads_a_model():
    memory, owner, added = WorkingMemory(None), Owner(), []
    first, _ = kept = with_workspaces(memory, owner, 2)
    memory.reserve(first, Claim(owner, MemoryUsage(tensors=8)))
    usage = traced(memory.usage, lambda: len(added) < 50 and added.extend(with_workspaces(memory, owner, 1)))
    assert usage.tensors == 8 and kept and added
