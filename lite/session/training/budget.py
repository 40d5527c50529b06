"""Keeps a trainer's steps and its evaluation within `TrainConfig.memory_budget`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lite.compiler.budget.planner import HELD, Budget, BudgetedGraph
from lite.compiler.cuts import is_dynamic
from lite.errors import UnsupportedError
from lite.graph import Array, Graph
from lite.graph.program import ARENA, FIRST_TENSOR_REGION, aligned
from lite.session.engine import Host
from lite.session.runner import Runner
from lite.session.training.state import TrainingState
from lite.train.update import Block


class MemoryPlan(NamedTuple):
    """How a training step keeps within its budget, at one shape of the inputs. Sizes are in bytes."""

    budget: int
    arena: int  # activations, and the gradients on their way back
    scratch: int
    gradients: int  # of the weights
    tensors: int  # the inputs, the labels and the outputs
    micro_batch: int | None  # the samples that run at a time, unless that is the whole batch
    recomputed: tuple[str, ...]  # the nodes that run again for the backward pass
    masked: tuple[str, ...]  # the ReLUs and clips that keep a bit an element
    relative_time: float  # the planner's estimate, against a step with no budget

    @property
    def total(self) -> int:
        return self.arena + self.scratch + self.gradients + self.tensors


class Gradients:
    """Counts the gradients' bytes. The gathered ones take no memory until they are first used."""

    def __init__(self, state: TrainingState) -> None:
        self._state = state
        self._is_expected = self._has_gathered = False
        self.besides = 0  # what `fit`'s cache takes of the budget

    def _gathers(self) -> bool:
        state = self._state
        return self._is_expected or self._has_gathered or state.has_gathered or state.batches_per_update > 1

    def size(self) -> int:
        blocks = self._state.all_blocks()
        return self.besides + blocks[Block.FRESH].nbytes + self._gathers() * blocks[Block.GATHERED].nbytes

    @contextlib.contextmanager
    def expecting(self, may_update: bool) -> Iterator[None]:
        """For the planning of a step, which is then taken to run."""
        self._is_expected = not may_update
        try:
            yield
            self._has_gathered = self._gathers()
        finally:
            self._is_expected = False


class BudgetedRunner(Runner):
    def __init__(
        self,
        graph: Graph,
        unfused: Callable[[], Graph],
        optimize: bool,
        host: Host,
        budget: Budget,
        held: Callable[[], int],
    ) -> None:
        """`held` gives the bytes that count against the budget, besides this runner's own."""
        if is_dynamic(graph):
            raise UnsupportedError(
                "A memory_budget is planned from the shapes, and some of this model's depend on its data. "
                "Use `Context(memory_limit=...)`, or have the loss read an earlier tensor."
            )
        self._compiled = BudgetedGraph(graph, optimize, host.fusions_off, budget, last_pass=host.last_pass)
        super().__init__(graph, unfused, optimize, host, self._compiled)
        self._memory, self._held = host.resources.device.memory, held
        self._planned_for: int | None = None
        self._plan: MemoryPlan | None = None

    def _fit(self, symbols: dict[str, int], make_inputs: Callable[[], dict[str, Array]]) -> None:
        self.host.model.require_unchanged()
        plain, held = self._compiled.specialize(symbols), self._held()
        inputs = plain.program.region_sizes[FIRST_TENSOR_REGION:][: len(self.engine.inputs)]
        outputs = [value.nbytes for value in plain.outputs[: len(self.engine.output_names)]]
        symbols = {**symbols, HELD: held + sum(map(aligned, inputs + outputs))}
        self.engine.shaped(symbols)  # it raises before anything has changed
        self.pause()
        self._memory.trim()  # or room would be kept for an earlier shape
        super()._fit(symbols, make_inputs)
        loaded, savings = self._shaped.loaded, self._shaped.specialization.savings
        assert savings is not None
        sizes = loaded.program.region_sizes[ARENA], loaded.scratch_size, held, self.tensor_size()
        self._planned_for, self._plan = held, MemoryPlan(self._compiled.budget.size, *sizes, *savings)

    def halves(self, feeds: Mapping[str, Array]) -> list[dict[str, Array]]:
        """Empty unless the feeds have several samples, which are independent."""
        batch = self._compiled.budget.batch
        samples = len(feeds[next(iter(self.types))]) if batch else 1
        parts = (slice(samples // 2), slice(samples // 2, None)) if samples > 1 else ()
        return [
            {name: x[part] if self.declared[name][:1] == (batch,) else x for name, x in feeds.items()}
            for part in parts
        ]

    def tensor_size(self) -> int:
        return sum(aligned(array.nbytes) for array in (*self.inputs.values(), *self.outputs.values()))

    def pause(self) -> None:
        """Gives up its arena until the next `settle`."""
        self.engine.release()
        self._planned_for = None

    def settle(self) -> None:
        """Plans again if it was paused, or if what is held has changed."""
        self.require_sizes()
        if self._planned_for != self._held():
            self.resize({name: array.shape for name, array in self.inputs.items()})
        self._memory.trim()  # a step under callbacks may have made the arena larger

    def plan(self) -> MemoryPlan:
        """The latest still stands once eval mode has taken the inputs, as it has after `fit`."""
        if self.is_sized or self._plan is None:
            self.settle()
        assert self._plan is not None
        return self._plan
