"""Prints a classifier's best classes."""

from collections.abc import Sequence

import numpy as np

from lite.cli.text import say, table
from lite.graph import Array


def class_count(output: Array) -> int:
    """The classes that `output` has scores for, as [C], [N, C] or [N, C, 1, 1]; 0 for any other output."""
    if output.dtype.kind == "b" or output.ndim == 0 or any(size != 1 for size in output.shape[2:]):
        return 0
    return int(output.shape[min(1, output.ndim - 1)])


def print_best(output: Array, top: int, labels: Sequence[str]) -> None:
    samples = output.reshape(-1, class_count(output)).astype(np.float64)
    for index, scores in enumerate(samples):
        if len(samples) > 1:
            say(f"  sample {index}")
        shares = _probabilities(scores)
        rows = [
            (best, f"{scores[best]:.4f}", f"{shares[best]:.1%}", labels[best] if labels else "")
            for best in np.argsort(-scores, kind="stable")[:top]
        ]
        table([("class", "score", "share", "label" if labels else ""), *rows], ">>><")


@np.errstate(invalid="ignore")
def _probabilities(scores: Array) -> Array:
    """The softmax of `scores`, unless the model has taken it already."""
    if scores.min() >= 0 and abs(scores.sum() - 1) < 1e-3:
        return scores
    powers: Array = np.exp(scores - scores.max())
    powers /= powers.sum()
    return powers
