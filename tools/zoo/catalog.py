"""The zoo's models: where each comes from and what it is fed."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tools.zoo import samples
from tools.zoo.cache import cached, download
from tools.zoo.samples import Feeds


@dataclass(frozen=True)
class Entry:
    inputs: Callable[[], Feeds]
    # The repository and file of a ready-made ONNX model. Without one, the torch module is exported.
    published: tuple[str, str] | None = None


def _imagenet_photo() -> Feeds:
    return {"input": samples.image()}


_CATALOG = {
    "mlp": Entry(lambda: {"input": samples.noise(1, 16)}),
    "mobilenet_v2": Entry(_imagenet_photo),
    "mobilenet_v3_small": Entry(_imagenet_photo),
    "resnet18": Entry(_imagenet_photo),
    "resnet50": Entry(_imagenet_photo),
    "minilm": Entry(lambda: samples.tokens(128), published=("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
    "vit": Entry(lambda: {"input": samples.image(mean=0.5, std=0.5)}),
    # 30 seconds of 80 log-mel bands, which Whisper scales to about [-1, 1].
    "whisper_encoder": Entry(lambda: {"input": 0.5 * samples.noise(1, 80, 3000)}),
}

NAMES = tuple(_CATALOG)


def path(name: str) -> Path:
    """The model's ONNX file, built or fetched on first use."""
    entry = _entry(name)

    def write(target: Path) -> None:
        if entry.published:
            shutil.copyfile(download(*entry.published), target)
        else:
            from tools.zoo.export import export  # imports torch, which takes seconds

            export(name, entry.inputs(), target)

    return cached(f"{name}.onnx", write)


def inputs(name: str) -> Feeds:
    """Sample inputs at the benchmark's shape, the same on every call."""
    return _entry(name).inputs()


def _entry(name: str) -> Entry:
    if name not in _CATALOG:
        raise ValueError(f"the zoo has no model {name!r}; it has {', '.join(NAMES)}")
    return _CATALOG[name]
