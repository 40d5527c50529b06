"""Gives ImageNet's ResNet-18 a new head, fine-tunes it on Fashion-MNIST, and runs the exported model.

Usage: python examples/fashion_mnist.py resnet18.onnx fashion.lite

The model must have torchvision's weight names, as that of `python -m tools.zoo resnet18` does. The data
are the four files that Debian's dataset-fashion-mnist installs.
"""

import argparse
import gzip
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lite

DATA = Path("/usr/share/datasets/fashion-mnist")
TRAINING_IMAGES = 3200
TEST_IMAGES = 10_000
# With the early layers and BatchNorm training too, so short a run turns on rounding: a change of 1e-6 in the
# new head then moves the accuracy by a point.
TRAINED_LAYERS = ("layer3", "layer4", "fc")
BATCH = 32
RATE = 1e-3
WARM_UP_STEPS = 10
DECAY_STEPS = TRAINING_IMAGES // BATCH - WARM_UP_STEPS


def load(folder: Path, part: str, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The first images of "train" or "t10k", as [count, 3, 56, 56], and their labels."""

    def read(name: str, header: int, size: int) -> NDArray[np.uint8]:
        with gzip.open(folder / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + size), np.uint8, offset=header)

    pixels = read("images-idx3", 16, count * 28 * 28).reshape(count, 1, 28, 28)
    # The network halves an image five times, so it does better on one of twice the size.
    grey = ((pixels.astype(np.float32) / 255 - 0.286) / 0.353).repeat(2, axis=2).repeat(2, axis=3)
    return np.broadcast_to(grey, (count, 3, 56, 56)), read("labels-idx1", 8, count).astype(np.int64)


def new_head() -> dict[str, NDArray[Any]]:
    weight = np.random.default_rng(0).normal(0, 0.01, (10, 512)).astype(np.float32)
    return {"fc.weight": weight, "fc.bias": np.zeros(10, np.float32)}


def fine_tune(source: Path, target: Path, folder: Path) -> str:
    """Returns the path of the exported model."""
    model = lite.convert(source, input_shapes={"input": ["N", 3, 56, 56]})
    config = lite.TrainConfig(
        "cross_entropy",
        lite.AdamW(RATE),
        trainable=[f"{layer}.*" for layer in TRAINED_LAYERS],
        schedule=lite.WarmUp(WARM_UP_STEPS, then=lite.CosineSchedule(DECAY_STEPS)),
    )
    with lite.LiteSession(model, train=config) as session:
        session.update_weights(new_head())
        history = session.fit(
            load(folder, "train", TRAINING_IMAGES),
            batch_size=BATCH,
            shuffle=False,  # the files are in random order, and this is one pass
            validation=load(folder, "t10k", TEST_IMAGES),
        )
        print(f"Accuracy as training reports it: {history['val_accuracy'][-1]:.3%}", flush=True)
        return session.export(target)


def accuracy(model: Path, folder: Path) -> float:
    images, labels = load(folder, "t10k", TEST_IMAGES)
    with lite.LiteSession(model) as session:
        scores = [session.run(images[i : i + BATCH])["output"] for i in range(0, len(images), BATCH)]
    return float(np.mean(np.concatenate(scores).argmax(axis=1) == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune ResNet-18 on Fashion-MNIST.")
    parser.add_argument("model", type=Path, help="ResNet-18, as ONNX or .lite")
    parser.add_argument("result", type=Path, nargs="?", help="where to export; without it, only test MODEL")
    parser.add_argument("--data", type=Path, default=DATA, metavar="FOLDER", help=f"default: {DATA}")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder. Install dataset-fashion-mnist, or pass --data.")
    if options.result is None:
        print(f"Accuracy of {options.model}: {accuracy(options.model, options.data):.3%}")
    else:
        exported = fine_tune(options.model, options.result, options.data)
        subprocess.run([sys.executable, __file__, exported, "--data", options.data], check=True)


if __name__ == "__main__":
    main()
