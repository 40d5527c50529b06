"""Learning-rate schedules. Each gives a factor on the rate, from the number of updates made so far."""

import math
from dataclasses import dataclass

from lite.errors import InputError
from lite.train.checks import real_number, settle, whole_number


class Schedule:
    def factor(self, updates: int) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class StepSchedule(Schedule):
    """Multiplies the rate by `gamma` after every `step_size` updates."""

    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        settle(
            self,
            step_size=whole_number("step_size", self.step_size, 1),
            gamma=real_number("gamma", self.gamma),
        )
        if self.gamma > 1:
            raise InputError(f"`gamma` must be at most 1, not {self.gamma}.")

    def factor(self, updates: int) -> float:
        return self.gamma ** (updates // self.step_size)


@dataclass(frozen=True)
class CosineSchedule(Schedule):
    """Falls along half a cosine to `final_factor` over `steps` updates, and stays there."""

    steps: int
    final_factor: float = 0.0

    def __post_init__(self) -> None:
        settle(
            self,
            steps=whole_number("steps", self.steps, 1),
            final_factor=real_number("final_factor", self.final_factor),
        )

    def factor(self, updates: int) -> float:
        left = (1 + math.cos(math.pi * min(updates / self.steps, 1))) / 2
        return self.final_factor + (1 - self.final_factor) * left


@dataclass(frozen=True)
class WarmUp(Schedule):
    """Rises in a line to the full rate over `steps` updates. `then` takes over from there."""

    steps: int
    then: Schedule | None = None

    def __post_init__(self) -> None:
        settle(self, steps=whole_number("steps", self.steps, 1))
        check_schedule("then", self.then)

    def factor(self, updates: int) -> float:
        if updates < self.steps:
            return (updates + 1) / self.steps
        return self.then.factor(updates - self.steps) if self.then else 1.0


def check_schedule(name: str, schedule: object) -> None:
    """Only these can be stored in a checkpoint."""
    if schedule is not None and type(schedule) not in (StepSchedule, CosineSchedule, WarmUp):
        raise InputError(f"`{name}` must be a StepSchedule, a CosineSchedule or a WarmUp, not {schedule!r}.")
