"""Shares one `memory_budget` among a model, its parts, and the results that `fit` keeps between them."""

import weakref

from lite.session.runner import Tensors
from lite.session.training.budget import BudgetedRunner
from lite.session.training.trainer import Trainer


class BudgetShare:
    """One at a time has the arena, and plans around what all the others hold. With no budget, it is idle."""

    def __init__(self) -> None:
        self._whole: Trainer | None = None
        self._kept = 0
        self._takers: weakref.WeakSet[Trainer | Tensors] = weakref.WeakSet()

    def start(self, whole: Trainer, kept: int) -> None:
        """Sets `kept` bytes aside."""
        if whole.config.memory_budget is not None:
            self._whole, self._kept = whole, kept
            self._takers.add(whole)

    def give_turn(self, taker: Trainer | Tensors) -> None:
        if self._whole is None:
            return
        self._takers.add(taker)
        held = self._kept
        for other in (each for each in self._takers if each is not taker):
            if isinstance(other, Trainer):
                other.end_evaluation()
            runner = other.runner if isinstance(other, Trainer) else other
            assert isinstance(runner, BudgetedRunner)
            runner.pause()
            held += runner.tensor_size()
        self._whole.gradients.besides = held

    def end(self) -> None:
        if self._whole is not None:
            self._whole.gradients.besides = 0
        self._whole = None
        self._takers.clear()
