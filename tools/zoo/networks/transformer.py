"""Pretrained transformers, defined by the `transformers` package."""

from typing import Any

from torch import Tensor, nn


def minilm() -> nn.Module:
    """The checkpoint behind the published ONNX file, in which matrices are transposed and renamed."""
    return _pretrained("BertModel", "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)


def vit() -> nn.Module:
    return _pretrained("ViTForImageClassification", "google/vit-base-patch16-224")


def whisper_encoder() -> nn.Module:
    return _pretrained("WhisperModel", "openai/whisper-tiny").get_submodule("encoder")


def _pretrained(architecture: str, repo: str, **options: Any) -> nn.Module:
    import transformers  # takes seconds, and the other networks do without it

    # Each load would list the heads that it leaves out.
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # Eager attention traces to plain MatMul and Softmax, as in most published files.
    network: nn.Module = getattr(transformers, architecture).from_pretrained(
        repo, attn_implementation="eager", **options
    )
    return network


class CachedDecoder(nn.Module):
    """A causal language model with its key-value cache as plain inputs and outputs, keys first."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache: Any = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
            cache.update(keys, values, layer)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values  # and not copies of them
        result = self.network(tokens, attention_mask=mask, position_ids=positions, cache=cache)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def distilgpt2() -> nn.Module:
    return CachedDecoder(_pretrained("GPT2LMHeadModel", "distilbert/distilgpt2"))
