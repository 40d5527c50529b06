"""Loads what fine_tune.c trained into Python, and exports it as FOLDER/tuned.lite.

python -m examples.c.load_back FOLDER STATE
"""

import argparse
from pathlib import Path

import numpy as np

import lite


def main(folder: Path, state: Path) -> None:
    with lite.LiteSession(folder / "digits.lite") as session, np.load(folder / "held_out.npz") as data:

        def accuracy() -> float:
            return float(np.mean(session.run(data["pixels"])["scores"].argmax(1) == data["labels"]))

        print(f"Before: {accuracy():.1%} of the shifted digits")
        session.load_state(state)
        print(f"After: {accuracy():.1%}")
        session.export(folder / "tuned.lite")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("state", type=Path)
    main(**vars(parser.parse_args()))
