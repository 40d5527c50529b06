"""The steps that end a training step. kernels/train/update.h says how they fit together.

All the weights that train lie in one block, and their gradients and moments at the same offsets in others,
so a few steps serve any number of weights.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lite.graph.program import NOWHERE, Kernel, Place, Step, real
from lite.train.optimizers import Adam, AdamW, Optimizer

# training_control
CONTROL = np.dtype(
    [
        *(
            (name, "f8")
            for name in ("rate", "momentum", "second_momentum", "epsilon", "weight_decay", "dampening")
        ),
        *(
            (name, "f8")
            for name in ("clip_norm", "batches_per_update", "updates", "gathered_batches", "gathered_count")
        ),
        ("random_counter", "i8"),
        ("decisions", "f8", 4),
    ]
)
NORM_PARTS = 64
_FLOAT_SIZE = 4
_LEAST_IN_PART = 1 << 14


class Block(enum.IntEnum):
    """The regions of the update, counted from its first."""

    CONTROL = 0
    SQUARES = 1
    WEIGHTS = 2
    FRESH = 3
    GATHERED = 4
    FIRST_MOMENTS = 5
    SECOND_MOMENTS = 6
    LARGEST_MOMENTS = 7
    STATISTICS = 8
    FRESH_STATISTICS = 9
    GATHERED_STATISTICS = 10


class Segment(NamedTuple):
    """Neighbouring weights that the optimizer treats alike. `start` and `end` count floats."""

    start: int
    end: int
    rate_factor: float
    birth: int  # the number of updates there had been when their moments were zero


def moment_blocks(optimizer: Optimizer) -> list[Block]:
    count = 2 + optimizer.amsgrad if isinstance(optimizer, Adam) else 1
    return [Block.FIRST_MOMENTS, Block.SECOND_MOMENTS, Block.LARGEST_MOMENTS][:count]


def update_steps(
    optimizer: Optimizer,
    segments: Sequence[Segment],
    statistics: int,
    gradients: Sequence[Block],
    first_region: int,
    loss: Place = NOWHERE,
    count: Place = NOWHERE,
) -> list[Step]:
    """Steps for the mean of `gradients`: FRESH, GATHERED or both. With no `loss` they always update."""
    present = {*Block} - {Block.FRESH, Block.GATHERED, Block.SECOND_MOMENTS, Block.LARGEST_MOMENTS}
    present |= {*gradients, *moment_blocks(optimizer)}
    if loss == NOWHERE or not statistics:
        present.remove(Block.FRESH_STATISTICS)

    def at(*blocks: Block, start: int = 0) -> list[Place]:
        return [
            (first_region + block, start * _FLOAT_SIZE) if block in present else NOWHERE for block in blocks
        ]

    def step(kernel: Kernel, operands: list[Place], *params: int) -> Step:
        return Step(kernel, [*at(Block.CONTROL), *operands], params, ("optimizer",))

    size = segments[-1].end
    parts = max(min(size // _LEAST_IN_PART, NORM_PARTS), 1)
    measured = [*at(Block.FRESH, Block.GATHERED), count, *at(Block.SQUARES)]
    steps = [
        step(Kernel.GRADIENT_NORM, measured, size, parts),
        step(Kernel.DECIDE, [*measured, loss, *at(Block.FRESH_STATISTICS)], parts, statistics),
    ]
    flags = getattr(optimizer, "nesterov", False), isinstance(optimizer, AdamW), optimizer.maximize
    for start, end, rate_factor, birth in segments:
        operands = at(Block.FRESH, Block.GATHERED, Block.WEIGHTS, *moment_blocks(optimizer), start=start)
        steps.append(step(Kernel.OPTIMIZE, operands, end - start, birth, *flags, real(rate_factor)))
    if statistics:
        operands = at(Block.FRESH_STATISTICS, Block.GATHERED_STATISTICS, Block.STATISTICS)
        steps.append(step(Kernel.COMMIT_STATISTICS, operands, statistics))
    return steps
