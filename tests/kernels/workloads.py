"""All the programs of the forward cases, the backward cases and the updates, which reach every kernel."""

import functools

from tests.kernels.backward_cases import BACKWARD_CASES
from tests.kernels.cases import CASES
from tests.kernels.updates import OPTIMIZERS, Update
from tests.support.gradients import GradientCheck
from tests.support.running import Compiled


def forward(case):
    model, feeds = case.build()
    return Compiled(model.graph, feeds)


def backward(case):
    return GradientCheck(*case.build()).compile()


@functools.cache
def all_steps():
    updates = [Update(each, 37).program(flush) for each in OPTIMIZERS.values() for flush in (False, True)]
    programs = [*map(forward, CASES), *map(backward, BACKWARD_CASES), *updates]
    return [step for program in programs for step in program.steps]
