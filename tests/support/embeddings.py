"""A model with an embedding table, and batches for it."""

import numpy as np

import lite
from tests.support.nets import noise

ROWS, WIDTH = 131, 19


def embedding(kind="plain", rows=ROWS):
    """The table is read once, "twice", or also whole if it is "tied"."""
    b = lite.ModelBuilder()
    tokens, table = b.input("x", ("N", 5), "int64"), b.parameter("table", noise(rows, WIDTH))
    hidden = b.op("gather", table, tokens)
    if kind == "twice":
        hidden = b.op("add", hidden, b.op("gather", table, b.op("div", tokens, 2)))
    if kind == "tied":
        hidden = b.op("add", hidden, b.op("reduce_mean", table, axes=(0,)))
    return b.build({"y": b.op("mul", hidden, b.parameter("head", noise(WIDTH)))})


def lookups(count, seed=0, rows=ROWS):
    """Some tokens are negative, and each sample names one row in both ways."""
    tokens = np.random.default_rng(seed).integers(1 - rows, rows, (count, 5))
    tokens[:, 0] = tokens[:, 1] % rows - rows + (tokens[:, 1] % rows == 0)
    return tokens, 3 * noise(count, 5, WIDTH, seed=seed)
