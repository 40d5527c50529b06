"""Real models: MLPerf Tiny's against their recorded outputs, and MediaPipe's against LiteRT."""

import numpy as np
import pytest

import lite
from tests.importers.tflite.drafts import litert, noise, run
from tests.support.mutation import assert_survives_mutations
from tests.support.samples import assert_matches, check_recorded, recorded_cases, sample
from tools.zoo import tflite as zoo


@pytest.mark.parametrize("name", zoo.MLPERF_TINY)
def test_recorded_outputs(name):
    is_dynamic_range = name == "kws_ref_model_float32"
    check_recorded(sample(f"tflite/{name}.tflite"), 0.03 if is_dynamic_range else 1e-4)


@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"])
def test_int8_layers_run_on_integer_kernels(name):
    path = sample(f"tflite/{name}.tflite")
    with lite.LiteSession(path) as session:
        kernels = [step.kernel for step in session.profile(recorded_cases(path)[0][0], runs=1)]
    others = [kernel for kernel in kernels if not kernel.startswith(("integer_", "flip_signs"))]
    assert others in ([], ["dequantize", "softmax", "quantize"])


def test_a_model_is_fine_tuned():
    images, labels = 128 + 60 * noise(8, 32, 32, 3), np.arange(8)
    config = lite.TrainConfig("cross_entropy", lite.Adam(1e-3))
    with lite.LiteSession(sample("tflite/pretrainedResnet.tflite"), train=config) as session:
        (name,) = (spec.name for spec in session.model.inputs)
        session.train()
        losses = [session.train_step({name: images}, labels) for _ in range(80)]
        session.eval()
        (scores,) = session.run({name: images}).values()
    assert losses[-1] < losses[0] / 10
    assert (scores.argmax(1) == labels).all()


def test_an_int8_model_is_fine_tuned_on_its_unrounded_output():
    path = sample("tflite/kws_ref_model.tflite")
    feeds, outputs = recorded_cases(path)[0]
    ((name, scores),) = outputs.items()
    label = (scores.argmax(1) + 1) % scores.shape[1]
    config = lite.TrainConfig(
        "cross_entropy", lite.Adam(1e-3), output=f"{name}#real", quantization_aware=True
    )
    with lite.LiteSession(path, train=config) as session:
        session.train()
        for _ in range(40):
            session.train_step(feeds, label)
        session.eval()
        assert session.run(feeds)[name].argmax(1) == label


def test_mutations_give_only_typed_errors():
    assert_survives_mutations("tflite", [sample("tflite/kws_ref_model.tflite").read_bytes()], 30)


@pytest.mark.slow
@pytest.mark.parametrize("name", zoo.MEDIAPIPE)
def test_mediapipe_models_match(name):
    model, feeds = zoo.path(name).read_bytes(), zoo.inputs(name)
    # Only the default delegate has MediaPipe's transposed convolution.
    assert_matches(run(model, feeds), litert(model, feeds, "AUTO"))


@pytest.mark.slow
def test_private_ops_are_named():
    with pytest.raises(lite.UnsupportedError) as caught:
        lite.convert(zoo.path(zoo.WITH_PRIVATE_OPS))
    for op in "Landmarks2TransformMatrix", "TransformTensorBilinear", "TransformLandmarks":
        assert op in str(caught.value)
