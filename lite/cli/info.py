"""Describes a model: its inputs, outputs, ops, weights and metadata."""

import argparse
import os
from collections import Counter
from collections.abc import Sequence

from lite.cli.options import add_model
from lite.cli.preprocess import preprocess_rows
from lite.cli.text import say, size_text, table, type_text
from lite.data.preprocess_info import KEYS
from lite.format.gears import gear_text
from lite.graph import Graph, Value
from lite.importers import import_model

_LONGEST_METADATA = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)


def run(options: argparse.Namespace) -> None:
    model = import_model(options.model)
    say(f"{options.model}: {size_text(os.path.getsize(options.model))}")
    _section("Inputs", [(info.name, type_text(info)) for info in model.inputs], "<<")
    _section("Preprocessing", preprocess_rows(model), "<<")
    _section("Outputs", [(info.name, type_text(info)) for info in model.outputs], "<<")
    _section("Gears", list(enumerate(map(gear_text, model.gears))), "><")
    _section("Ops", Counter(node.op for node in model.graph.nodes).most_common(), "<>")
    _section("Weights", _weight_rows(model.graph), "<<>>>")
    _section(
        "Metadata",
        [(key, _shortened(text)) for key, text in model.metadata.items() if not key.startswith(KEYS)],
        "<<",
    )


def _section(title: str, rows: Sequence[Sequence[object]], alignments: str) -> None:
    if rows:
        say()
        say(title)
        table(rows, alignments)


def _weight_rows(graph: Graph) -> list[tuple[str, ...]]:
    groups: dict[tuple[str, str], list[Value]] = {}
    for weight in sorted(graph.weights(), key=lambda weight: weight.role or 0):
        assert weight.role is not None
        groups.setdefault((weight.role.name.lower(), str(weight.dtype)), []).append(weight)
    rows: list[tuple[str, ...]] = [
        (*key, str(len(group)), f"{sum(w.count for w in group):,}", size_text(sum(w.nbytes for w in group)))
        for key, group in groups.items()
    ]
    return [("role", "type", "tensors", "values", "size"), *rows] if rows else []


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_METADATA else f"{text[:_LONGEST_METADATA]}..."
