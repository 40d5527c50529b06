"""The zoo's real models, from .lite files, against ONNX Runtime."""

import functools
import itertools

import numpy as np
import onnxruntime
import pytest

import lite
from tests.support.graphs import relative_error
from tests.support.nets import run_onnxruntime
from tests.support.quantized_onnx import run_without_saturation
from tools import zoo
from tools.zoo import decoding, samples

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Gives the path of a model's .lite file."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def convert(name):
        lite.convert(zoo.path(name)).save(folder / f"{name}.lite")
        return folder / f"{name}.lite"

    yield convert
    for file in folder.iterdir():  # pytest would keep hundreds of megabytes from each of its last runs
        file.unlink()


@functools.cache
def sample_results(name):
    return run_onnxruntime(zoo.path(name), zoo.inputs(name))


def assert_close(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert relative_error(found[name], array) < 1e-4, name


@pytest.mark.parametrize("optimize", [True, False], ids=["optimized", "unoptimized"])
@pytest.mark.parametrize("name", [name for name in zoo.NAMES if name not in zoo.QUANTIZED])
def test_model(stored, name, optimize, isa):
    with lite.LiteSession(stored(name), lite.Context(optimize=optimize)) as session:
        assert_close(session.run(zoo.inputs(name)), sample_results(name))


@pytest.mark.parametrize("optimize", [True, False], ids=["optimized", "unoptimized"])
@pytest.mark.parametrize("name", zoo.QUANTIZED)
def test_int8_model(stored, name, optimize, isa):
    """A sum that rounds the other way changes all that follows, so whole outputs cannot agree to 1e-4. Lite
    must be nearer to the file's plain reading than that is to the float original, and about as near to the
    original. tests/importers/test_quantized_layers.py holds each layer to one step.
    """
    plain, original = (
        run_without_saturation(zoo.path(name), zoo.inputs(name)),
        sample_results(zoo.QUANTIZED[name]),
    )
    with lite.LiteSession(stored(name), lite.Context(optimize=optimize)) as session:
        found = session.run(zoo.inputs(name))
    assert list(found) == list(plain)
    for output, array in found.items():
        noise = relative_error(plain[output], original[output])
        assert relative_error(array, plain[output]) < noise
        assert relative_error(array, original[output]) < 1.25 * noise


def test_minilm_on_padded_batches(stored):
    with lite.LiteSession(stored("minilm")) as session:
        for lengths in [1], [7, 3], [33, 5, 20], [512], [2] * 9, [7, 3]:
            mask = (np.arange(max(lengths)) < np.c_[lengths]).astype(np.int64)
            words = np.random.default_rng(0).integers(2000, 30000, mask.shape)
            feeds = {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
            assert_close(session.run(feeds), run_onnxruntime(zoo.path("minilm"), feeds))


@pytest.mark.parametrize("name", ["resnet18", "vit"])
def test_resized_to_a_batch_of_two(stored, name):
    images = [zoo.inputs(name)["input"], samples.image("coffee")]
    first, second = (run_onnxruntime(zoo.path(name), {"input": image}) for image in images)
    with lite.LiteSession(stored(name)) as session:
        session.resize({"input": [2, 3, 224, 224]})
        found = session.run(np.concatenate(images))
    assert_close(found, {output: np.concatenate([first[output], second[output]]) for output in first})


@pytest.mark.parametrize("name", ["silero_vad", "silero_vad_16k"])
def test_silero_streams_with_its_state(stored, name):
    time = np.arange(20 * 512 + 64) / 16000
    sound = (np.sin(2 * np.pi * 180 * time) * np.sin(2 * np.pi * 3 * time) ** 2 / 2).astype(np.float32)
    with lite.LiteSession(stored(name)) as session:
        ours = theirs = np.zeros((2, 1, 128), np.float32)
        for start in range(0, 20 * 512, 512):
            feeds = zoo.inputs(name) | {"input": sound[None, start : start + 576]}
            found, expected = (
                session.run(feeds | {"state": ours}),
                run_onnxruntime(zoo.path(name), feeds | {"state": theirs}),
            )
            assert_close(found, expected)
            (_, ours), (_, theirs) = found.values(), expected.values()


def test_distilgpt2_generates_greedily_with_its_cache(stored):
    reference = onnxruntime.InferenceSession(zoo.path("distilgpt2"))
    with lite.LiteSession(stored("distilgpt2")) as session:
        found = decoding.generate(lambda feeds: list(session.run(feeds).values()), decoding.PROMPT, 40)
    assert found == decoding.generate(functools.partial(reference.run, None), decoding.PROMPT, 40)
    assert found[:3] == [274, 389, 257]  # "es are a"


def test_ocr_finds_and_reads_text_at_several_sizes(stored):
    detector, reader = (lite.LiteSession(stored(name)) for name in ("ocr_detection", "ocr_recognition"))
    alphabet = ["", *reader.model.metadata["character"].splitlines(), " "]
    for text, height, width in ("Lite reads 42", 96, 256), ("on the device itself", 160, 352):
        picture = samples.writing(height, width, text)
        found = detector.run(picture)
        assert_close(found, run_onnxruntime(zoo.path("ocr_detection"), {"x": picture}))
        (is_text,) = (array[0, 0] > 0.5 for array in found.values())
        middle = int(np.nonzero(is_text)[0].mean())
        (scores,) = reader.run(picture[:, :, middle - 24 : middle + 24]).values()
        assert (
            "".join(alphabet[index] for index, _ in itertools.groupby(scores[0].argmax(-1))).strip() == text
        )
