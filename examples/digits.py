"""Trains a small network on handwritten digits, then converts, runs and fine-tunes it with Lite.

Usage: python examples/digits.py FOLDER
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import lite


class Digits(NamedTuple):
    images: NDArray[Any]  # [N, 1, 8, 8], from 0 to 1
    labels: NDArray[Any]

    @property
    def rows(self) -> NDArray[Any]:
        return self.images.reshape(len(self.images), -1)

    def shifted(self) -> "Digits":
        """As a scanner that is off by one pixel would see them."""
        return self._replace(images=np.roll(self.images, 1, axis=3))


def load() -> tuple[Digits, Digits]:
    """The 1,797 scanned digits that come with scikit-learn: four fifths to train on, and the rest."""
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    training, held_out = train_test_split(np.arange(len(images)), test_size=0.2, random_state=0)
    return Digits(images[training], digits.target[training]), Digits(
        images[held_out], digits.target[held_out]
    )


def to_onnx(network: MLPClassifier) -> onnx.ModelProto:
    """What a training framework's exporter would write."""
    names = ["hidden.weight", "head.weight", "hidden.bias", "head.bias"]
    arrays = [*network.coefs_, *network.intercepts_]
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["image"], ["pixels"], "flatten"),
            helper.make_node("Gemm", ["pixels", "hidden.weight", "hidden.bias"], ["sums"], "hidden"),
            helper.make_node("Relu", ["sums"], ["features"], "relu"),
            helper.make_node("Gemm", ["features", "head.weight", "head.bias"], ["logits"], "head"),
        ],
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 1, 8, 8])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", 10])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in zip(names, arrays)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def accuracy(session: lite.LiteSession, digits: Digits) -> float:
    logits = session.run(digits.images)["logits"]
    return float(np.mean(logits.argmax(axis=1) == digits.labels))


def fine_tune(model: Path, target: Path, training: Digits, held_out: Digits) -> None:
    """All that a device does to adapt the model to its own data. It needs nothing but Lite."""
    config = lite.TrainConfig("cross_entropy", lite.Adam(lr=0.005))
    print("Accuracy on the same digits, shifted by a pixel:")
    with lite.LiteSession(model, train=config) as session:
        print(f"  before fine-tuning  {accuracy(session, held_out):.1%}")
        session.fit(training.images, training.labels, epochs=10, progress=False)
        print(f"  after               {accuracy(session, held_out):.1%}")
        exported = session.export(target)
    with lite.LiteSession(exported) as session:
        print(f"  exported, reopened  {accuracy(session, held_out):.1%}")
    print(f"Fine-tuned: {exported}")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    source, converted, sample = (folder / name for name in ("digits.onnx", "digits.lite", "digit.npy"))
    training, held_out = load()

    network = MLPClassifier((64,), learning_rate_init=0.01, random_state=0).fit(
        training.rows, training.labels
    )
    onnx.save(to_onnx(network), source)
    print(f"Trained on {len(training.labels):,} digits with scikit-learn: {source}")

    lite.convert(source).save(converted)
    print(f"Converted: {converted}")

    print(f"Accuracy on {len(held_out.labels)} held-out digits:")
    print(f"  scikit-learn  {network.score(held_out.rows, held_out.labels):.1%}")
    with lite.LiteSession(converted) as session:
        print(f"  Lite          {accuracy(session, held_out):.1%}")

    fine_tune(converted, folder / "shifted", training.shifted(), held_out.shifted())

    np.save(sample, held_out.images[:1])
    print(f"To classify an unshifted digit, a {held_out.labels[0]}: lite run {converted} {sample} --top 3")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train, convert, run and fine-tune a digit classifier.")
    parser.add_argument("folder", type=Path, help="where to write the models")
    main(parser.parse_args().folder)
