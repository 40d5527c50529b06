"""A network with room to save in, and ways to find and to check the budgets of a step."""

import re

import numpy as np
import pytest

import lite
from tests.support.training import CLASSES, training

AMPLE = 1 << 40
SIDE = 12


def bottlenecks(blocks=3, dropout=0.25):
    """MobileNetV2's blocks, for `images(count, side=SIDE)`."""
    b = lite.ModelBuilder()
    x = b.conv(b.input("x", ["batch", 2, SIDE, SIDE]), 4, 3, padding=1, name="stem")
    for index in range(blocks):
        wide = b.batch_norm(b.conv(x, 20, 1, name=f"expand{index}"), name=f"norm{index}")
        wide = b.op("clip", wide, low=0.0, high=0.75)
        wide = b.op("relu", b.conv(wide, 20, 3, padding=1, groups=20, name=f"depthwise{index}"))
        x = b.op("add", x, b.dropout(b.conv(wide, 4, 1, name=f"project{index}"), dropout))
    return b.build({"y": b.linear(b.global_average_pool(x), CLASSES, name="fc")})


def least_in(error):
    return int(re.search(r"the least that would do is ([\d,]+)\.", str(error))[1].replace(",", ""))


def least_budget(model, batch, call="compute_gradients", **config):
    with pytest.raises(lite.ResourceError, match="memory_budget of 1 bytes") as caught:
        getattr(training(model, memory_budget=1, **config), call)(*batch)
    return least_in(caught.value)


def assert_close(found, expected):
    """Sums in another order differ in proportion to their terms, and not to their results."""
    assert found.keys() == expected.keys()
    scale = max(np.abs(array).max(initial=1) for array in expected.values())
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=1e-4, atol=2e-6 * scale, err_msg=name)


def assert_within(session, budget):
    """By the session's account of what it has allocated, and not only by the planner's."""
    usage, plan = session.memory_usage(), session.get_memory_plan()
    assert usage.arena + usage.scratch + usage.tensors + plan.gradients <= budget
    assert plan.total <= plan.budget == budget


def check_budgets(model, batch, shares=(0, 0.3, 0.7), **config):
    """Holds steps at budgets between the least and what is ample against one with none. Gives their plans."""
    plain, ample = training(model, **config), training(model, memory_budget=AMPLE, **config)
    loss = plain.compute_gradients(*batch)
    assert ample.compute_gradients(*batch) == pytest.approx(loss, rel=1e-6)
    least, most, plans = least_budget(model, batch, **config), ample.get_memory_plan().total, []
    for share in shares:
        budget = least + int(share * max(most - least, 0))
        session = training(model, memory_budget=budget, **config)
        assert session.compute_gradients(*batch) == pytest.approx(loss, rel=1e-5, abs=1e-6)
        assert_close(session.get_gradients(), plain.get_gradients())
        assert_close(session.get_predictions(), plain.get_predictions())
        assert_within(session, budget)
        plans.append(session.get_memory_plan())
    return plans
