"""Usage: python -m examples.federated

Each client has only some of the classes, and one is killed in the last round. The Flower app is in app/.
"""

import argparse
import contextlib
import json
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lite
from examples import fashion_mnist
from examples.federated.app.client import CONFIG
from examples.federated.fleet import Fleet

CLASSES = {"client-1": (0, 3, 5, 8), "client-2": (2, 6, 7), "client-3": (1, 4, 9)}
KILLED = "client-3"
TRAINING_IMAGES = 6000
TEST_IMAGES = 2000

Data = tuple[NDArray[Any], NDArray[Any]]


def load(folder: Path, part: str, count: int) -> Data:
    images, labels = fashion_mnist.load(folder, part, count)
    return images[:, 0, ::2, ::2].reshape(count, 28 * 28), labels


def new_model() -> lite.Model:
    b = lite.ModelBuilder()
    hidden = b.op("relu", b.linear(b.input("images", ["N", 28 * 28]), 64, name="hidden"))
    return b.build({"logits": b.linear(hidden, 10, name="head")})


def federate(folder: Path, shares: dict[str, Data], rounds: int, timeout: float) -> dict[str, int]:
    """Leaves each round's model in `folder`, and returns how many clients each heard from."""
    start, report = folder / "start.lite", folder / "clients.json"
    new_model().save(start)
    with contextlib.closing(Fleet(folder)) as fleet:
        fleet.start_server()
        config = {"folder": folder, "clients": len(shares), "rounds": rounds, "timeout": timeout}
        fleet.start_run(Path(__file__).parent / "app", config)
        for name, (images, labels) in shares.items():
            np.savez(folder / f"{name}.npz", images=images, labels=labels)
            fleet.start_client(name, {"model": start, "data": folder / f"{name}.npz"})

        patience = 120 + rounds * timeout
        fleet.wait_until(lambda: fleet.log(KILLED).count("Received successfully") >= rounds, patience)
        fleet.kill(KILLED)
        print(f"Killed {KILLED} in round {rounds}, after it got the weights.", flush=True)
        fleet.wait_until(lambda: report.exists() and report.stat().st_size > 0, patience)
    return dict(json.loads(report.read_text()))


def accuracy(model: lite.Model | Path, test: Data) -> float:
    with lite.LiteSession(model) as session:
        return float(np.mean(session.run(test[0])["logits"].argmax(axis=1) == test[1]))


def trained_alone(share: Data, epochs: int) -> lite.Model:
    with lite.LiteSession(new_model(), train=CONFIG) as session:
        session.fit(share, epochs=epochs, progress=False)
        return session.model


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on Fashion-MNIST with three Flower clients.")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--timeout", type=float, default=16, help="seconds that a round waits; default: 16")
    parser.add_argument("--data", type=Path, default=fashion_mnist.DATA, metavar="FOLDER")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder. Install dataset-fashion-mnist, or pass --data.")
    if options.rounds < 1 or not options.timeout > 0:
        parser.error("--rounds and --timeout must be above 0.")
    for ending in signal.SIGTERM, signal.SIGHUP:  # so that the fleet is closed then too
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    images, labels = load(options.data, "train", TRAINING_IMAGES)
    test = load(options.data, "t10k", TEST_IMAGES)
    masks = {name: np.isin(labels, classes) for name, classes in CLASSES.items()}
    shares = {name: (images[mask], labels[mask]) for name, mask in masks.items()}
    for name, share in shares.items():
        own = accuracy(trained_alone(share, options.rounds), test)
        print(f"{name} alone, on the classes {CLASSES[name]}: {own:.1%}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for number, clients in federate(Path(folder), shares, options.rounds, options.timeout).items():
            shared = accuracy(Path(folder, f"round-{number}.lite"), test)
            print(f"Shared after round {number}, from {clients} clients: {shared:.1%}")


if __name__ == "__main__":
    main()
