"""Short, seeded passes of tools.fuzz over a test's own files."""

from collections import Counter

import lite
from tools.fuzz import trial
from tools.fuzz.cases import Cases
from tools.fuzz.corpus import Sample


def outcomes(files):
    """Counts how the files end. Anything but a result or a useful LiteError is raised."""
    return Counter(trial.outcome(as_sample(file), seed) for seed, file in enumerate(files))


def assert_survives_mutations(format_name, files, count):
    """Each file is bytes, or a pair of them for Caffe."""
    cases = Cases(format_name, [as_sample(file) for file in files])
    counts = outcomes(cases[seed] for seed in range(count))
    assert min(counts[trial.RAN], counts[lite.ModelError.__name__]) > count / 20, counts


def as_sample(file):
    return Sample(file) if isinstance(file, bytes) else Sample(*file)
