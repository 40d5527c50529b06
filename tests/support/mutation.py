"""Damaged copies of a model file."""

from collections import Counter

import numpy as np

import lite


def mutations(data, count, within=None):
    """Seeded copies of `data`, each with a few of its first `within` bytes changed."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        copy = bytearray(data)
        for place in rng.integers(0, within or len(data), rng.integers(1, 4)):
            flipped = copy[place] ^ (1 << rng.integers(8))
            copy[place] = rng.choice([0, 1, 0x7F, 0xFF, flipped, flipped, rng.integers(256)])
        yield bytes(copy)


def outcomes(files, feeds):
    """Counts how loading and running each file ends. Anything but a result or a LiteError is raised."""
    counts = Counter()
    for file in files:
        try:
            with lite.LiteSession(file, lite.Context(threads=1, memory_limit=1 << 24)) as session:
                session.run(feeds)
            counts["ran"] += 1
        except lite.LiteError as error:
            counts[type(error)] += 1
    return counts
