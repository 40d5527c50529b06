"""One training step in Lite and in PyTorch: forward, loss, backward and plain SGD.

Workers import this module, so whatever it imports at the top counts against their memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lite import LiteSession
    from tools.benchmark.runtimes import Call
    from tools.zoo.samples import Feeds


class Task(NamedTuple):
    model: str
    feeds: Feeds
    labels: NDArray[Any]
    loss: str  # "cross_entropy" or "mse"
    rate: float
    batch_norm: str = "frozen"
    memory_budget: int | None = None


def lite_session(file: str, task: Task, threads: int) -> LiteSession:
    import lite

    config = lite.TrainConfig(
        task.loss, lite.SGD(task.rate), batch_norm=task.batch_norm, memory_budget=task.memory_budget
    )
    session = lite.LiteSession(file, lite.Context(threads=threads), train=config)
    session.train()
    return session


def load_lite(file: str, task: Task, threads: int) -> Call:
    session = lite_session(file, task, threads)
    return after_one_step(lambda: session.train_step(task.feeds, task.labels))


def load_pytorch(task: Task, threads: int) -> Call:
    import torch

    from tools.zoo.networks import module

    torch.set_num_threads(threads)
    # Eval mode freezes BatchNorm and turns dropout off. No model with BatchNorm has dropout.
    network: Any = module(task.model).train(task.batch_norm == "train")
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), task.rate)
    feeds = {name: torch.from_numpy(array) for name, array in task.feeds.items()}
    labels = torch.from_numpy(task.labels)
    if "input" in feeds:
        feeds["input"] = feeds["input"].contiguous(memory_format=torch.channels_last)
    criterion = torch.nn.MSELoss() if task.loss == "mse" else torch.nn.CrossEntropyLoss()

    def step() -> float:
        optimizer.zero_grad()
        output = network(feeds["input"]) if "input" in feeds else network(**feeds).last_hidden_state
        loss = criterion(output, labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return after_one_step(step)


def after_one_step(step: Callable[[], float]) -> Call:
    """The first loss checks the forward pass; the next, the backward pass and the update too."""
    first = step()

    def call() -> list[NDArray[np.float64]]:
        loss = step()
        if not np.isfinite(loss):
            raise ArithmeticError(f"the loss is {loss}; lower the rate")
        return [np.array(first), np.array(loss)]

    return call
