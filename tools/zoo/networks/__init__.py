"""The zoo's models as torch modules, with the same weights as their ONNX files."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import nn

from tools.zoo.networks import mobilenet, resnet, transformer


def _mlp() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            fc1=nn.Linear(16, 32),
            relu1=nn.ReLU(),
            fc2=nn.Linear(32, 32),
            relu2=nn.ReLU(),
            fc3=nn.Linear(32, 4),
        )
    )


_CONSTRUCTORS: dict[str, Callable[[], nn.Module]] = {
    "mlp": _mlp,
    "mobilenet_v2": mobilenet.mobilenet_v2,
    "mobilenet_v3_small": mobilenet.mobilenet_v3_small,
    "resnet18": resnet.resnet18,
    "resnet50": resnet.resnet50,
    "minilm": transformer.minilm,
    "vit": transformer.vit,
    "distilgpt2": transformer.distilgpt2,
    "whisper_encoder": transformer.whisper_encoder,
}


def module(name: str) -> nn.Module:
    """A fresh copy of the named model in eval mode. Random weights are the same on every call."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return _CONSTRUCTORS[name]().eval()
