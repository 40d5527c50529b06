"""Export of the zoo's torch modules to ONNX."""

import warnings
from pathlib import Path

import torch

from tools.zoo.networks import module
from tools.zoo.samples import Feeds


def export(name: str, feeds: Feeds, target: Path) -> None:
    """Write the named module with its input shapes fixed to those of `feeds`."""
    network = module(name)
    with warnings.catch_warnings():
        # The tracer warns of its own deprecation and of shape checks, which fixed shapes make moot.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(array) for array in feeds.values()),
            target,
            input_names=list(feeds),
            output_names=["output"],
            opset_version=17,
            # Only the tracer, with folding off, keeps the weights' names and the BatchNorm nodes.
            dynamo=False,
            do_constant_folding=False,
        )
