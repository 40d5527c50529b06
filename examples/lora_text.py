"""Adapts distilgpt2 to a text file with LoRA, over 8-bit weights, and saves the adapters.

Usage:
    python -m tools.zoo distilgpt2    # prints where it put distilgpt2.onnx
    lite quantize distilgpt2.onnx --mode weight -o distilgpt2-int8.lite
    python examples/lora_text.py distilgpt2-int8.lite licence.safetensors

It needs the safetensors and tokenizers packages, and fetches GPT-2's vocabulary from Hugging Face.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import lite

TEXT = Path("/usr/share/common-licenses/GPL-3")
TOKENS = 128
HELD_OUT_EVERY = 8  # passages
LORA = lite.LoRA(rank=8, targets=["*.c_attn"], alpha=16)

Batch = tuple[dict[str, NDArray[Any]], NDArray[np.int64]]


def passages(model: lite.Model, tokens: Sequence[int]) -> list[Batch]:
    """A batch for each passage. Every token's label is the next token."""
    common: dict[str, NDArray[Any]] = {
        "attention_mask": np.ones((1, TOKENS), np.int64),
        "position_ids": np.arange(TOKENS)[None],
    }
    for info in model.inputs:
        if info.name.startswith("past_key_values."):  # a passage starts with an empty cache
            common[info.name] = np.zeros((1, int(info.shape[1]), 0, int(info.shape[3])), np.float32)
    starts = range(0, len(tokens) - TOKENS, TOKENS)
    rows = (np.array([tokens[start : start + TOKENS + 1]], np.int64) for start in starts)
    return [({"input_ids": row[:, :-1], **common}, row[:, 1:]) for row in rows]


def main(path: Path, target: Path, text: Path = TEXT, epochs: int = 2) -> tuple[float, float]:
    """Returns the held-out perplexity before and after."""
    # Hard line breaks would be the easiest thing to learn, and say nothing of the language.
    words = " ".join(text.read_text(encoding="utf-8").split())
    tokens = Tokenizer.from_pretrained("distilbert/distilgpt2").encode(words).ids
    model = lite.Model.load(path)
    batches = passages(model, tokens)
    if len(batches) < 2:
        sys.exit(f"{text} has {len(tokens)} tokens. Give a text of more than {2 * TOKENS}.")
    held_out = batches[1::HELD_OUT_EVERY]
    training = [batch for index, batch in enumerate(batches) if index % HELD_OUT_EVERY != 1]

    config = lite.TrainConfig("cross_entropy", lite.AdamW(lr=2e-3), output="logits", lora=LORA)
    with lite.LiteSession(model, train=config) as session:
        before = math.exp(session.evaluate(held_out)["loss"])
        session.fit(training, epochs=epochs, shuffle=True)
        after = math.exp(session.evaluate(held_out)["loss"])
        session.save_adapters(target)
    print(f"Perplexity on {len(held_out)} held-out passages: {before:.1f} before, {after:.1f} after.")
    print(f"Wrote {target} ({target.stat().st_size:,} bytes). A session takes it with `load_adapters`.")
    return before, after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="distilgpt2 as a .lite file")
    parser.add_argument("target", type=Path, help="the adapter file to write")
    parser.add_argument("--text", type=Path, default=TEXT, help=f"default: {TEXT}")
    parser.add_argument("--epochs", type=int, default=2, help="default: 2")
    options = parser.parse_args()
    main(options.model, options.target, options.text, options.epochs)
