"""Keeps all the programs of a plan within one `memory_budget`, since they share its arena and its tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from lite.compiler import Specialization
from lite.compiler.budget.planner import HELD, BudgetedGraph, OverBudget
from lite.graph.program import ARENA, aligned
from lite.session.plans.programs import Staged, largest_tensors


def within_budget(modes: Sequence[Staged], gradients: int) -> list[Staged]:
    """Takes modes with budgeted graphs and unbudgeted programs. `gradients` is their size in bytes."""
    graphs = [mode.compiled for mode in modes if isinstance(mode.compiled, BudgetedGraph)]
    size = graphs[0].budget.size
    held = gradients + sum(map(aligned, largest_tensors(modes).values()))
    scratch = max(
        graph.scratch_size(program)
        for graph, mode in zip(graphs, modes)
        for program in (graph.prepare, *(shape.program for shape in mode.shapes))
    )
    needs = [held + scratch + graph.prepare.region_sizes[ARENA] for graph in graphs]

    def planned(graph: BudgetedGraph, sets: Sequence[Mapping[Any, Any]]) -> list[Specialization]:
        graph.budget = graph.budget._replace(least_scratch=scratch)
        shapes = []
        for symbols in sets:
            try:
                shapes.append(graph.specialize({**symbols, HELD: held}))
            except OverBudget as error:  # a later one may need still more
                needs.append(error.least)
        return shapes

    results = [mode._replace(shapes=planned(graph, mode.symbols)) for graph, mode in zip(graphs, modes)]
    if max(needs) > size:
        raise OverBudget.of(max(needs), size)
    return results
