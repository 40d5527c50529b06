"""LoRA on distilgpt2."""

import numpy as np
import pytest

import lite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def distilgpt2():
    from tools import zoo

    return lite.convert(zoo.path("distilgpt2"))


def test_the_losses_follow_pytorchs(distilgpt2):
    from tools.benchmark.lora import task
    from tools.benchmark.lora_trainers import lite_step, pytorch_step

    work = task(tokens=24)
    found, expected = (
        [step() for _ in range(4)] for step in (lite_step(distilgpt2, work, 1), pytorch_step(work, 1))
    )
    assert expected[-1] < expected[0] - 0.2
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_example_lowers_held_out_perplexity_over_8_bit_weights(distilgpt2, tmp_path):
    from examples import lora_text

    model, adapters, text = tmp_path / "int8.lite", tmp_path / "text.safetensors", tmp_path / "text.txt"
    lite.quantize(distilgpt2, "weight").save(model)
    text.write_text(lora_text.TEXT.read_text()[:3200])
    before, after = lora_text.main(model, adapters, text, epochs=1)
    assert after < 0.99 * before
    with lite.LiteSession(model) as session:
        packed = session.memory_usage().packed_weights
        session.load_adapters(adapters)
        assert session.memory_usage().packed_weights < 1.03 * packed
