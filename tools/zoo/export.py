"""Export of the zoo's torch modules to ONNX."""

import warnings
from pathlib import Path

import torch

from tools.zoo import decoding
from tools.zoo.networks import module
from tools.zoo.networks.transformer import CachedDecoder
from tools.zoo.samples import Feeds


def export(name: str, feeds: Feeds, target: Path) -> None:
    """Write the named module with its input shapes fixed to those of `feeds`, unless it is a decoder."""
    network = module(name)
    is_decoder = isinstance(network, CachedDecoder)
    if is_decoder:  # with one new token, the tracer would leave out the causal mask
        feeds = decoding.feeds([1, 2, 3], decoding.sample_cache(5))
    with warnings.catch_warnings():
        # The tracer warns of its own deprecation and of shape checks, which fixed shapes make moot.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        warnings.filterwarnings(
            "ignore", "Exporting aten::index"
        )  # about negative indices, which it has none of
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(array) for array in feeds.values()),
            target,
            input_names=list(feeds),
            output_names=decoding.OUTPUTS if is_decoder else ["output"],
            dynamic_axes=decoding.FREE_AXES if is_decoder else None,
            opset_version=17,
            # Only the tracer, with folding off, keeps the weights' names and the BatchNorm nodes.
            dynamo=False,
            do_constant_folding=False,
        )
