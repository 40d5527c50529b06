"""The stored files, and the results that go with them."""

from pathlib import Path

import numpy as np

FILES = Path(__file__).parent / "files"
STEPS_BEFORE_THE_STATE = 2


def arrays(file, group):
    with np.load(FILES / f"{file}.npz") as stored:
        return {key.partition("/")[2]: stored[key] for key in stored if key.startswith(f"{group}/")}


def assert_trains_on(step, weights, first=0):
    """Takes the steps that followed the checkpoint, from `first`, and holds them to the unbroken run."""
    batches = arrays("training", "batches")
    losses = [step(*batch) for batch in zip(batches["x"][first:], batches["labels"][first:])]
    np.testing.assert_allclose(losses, batches["losses"][first:], rtol=1e-4)
    found = weights()
    for name, expected in arrays("training", "weights").items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)
