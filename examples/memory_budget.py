"""Fine-tunes all of an image classifier within a budget of memory, and says how that was done.

Usage:
    python -m tools.zoo mobilenet_v2    # prints where it put mobilenet_v2.onnx
    lite convert mobilenet_v2.onnx -o mobilenet_v2.lite
    python examples/memory_budget.py mobilenet_v2.lite --mib 48
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import lite

BATCH, STEPS = 8, 5


def main(path: Path, budget: int) -> list[float]:
    """Returns the losses. Random images stand in for data: the memory does not depend on what they show."""
    config = lite.TrainConfig("cross_entropy", lite.SGD(lr=1e-5), memory_budget=budget)
    with lite.LiteSession(path, train=config) as session:
        shape = BATCH, *map(int, session.model.inputs[0].shape[1:])
        images, labels = np.random.default_rng(0).random(shape, np.float32), np.arange(BATCH) % 2
        session.train()
        losses = [session.train_step(images, labels) for _ in range(STEPS)]
        plan = session.get_memory_plan()
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}, in {plan.total:,} of {budget:,} bytes.")
    print(f"Samples at a time: {plan.micro_batch or BATCH}.")
    print(f"Nodes recomputed: {len(plan.recomputed)}. Activations kept as bits: {len(plan.masked)}.")
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a classifier with one input")
    parser.add_argument("--mib", type=int, default=48, help="the budget (default: 48)")
    options = parser.parse_args()
    try:
        main(options.model, options.mib << 20)
    except lite.LiteError as error:
        sys.exit(str(error))
