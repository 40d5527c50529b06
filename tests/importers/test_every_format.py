"""Whatever its format, a model takes the same options, and can be quantized, exported and compiled."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import lite
from tests.support.nets import run_onnxruntime
from tests.support.samples import assert_matches, recorded_cases, sample

# Each with the layout of its input.
IMAGE_MODELS = {
    "tflite/pretrainedResnet.tflite": "NHWC",
    "mindspore/public/lenet_tod_infer.ms": "NHWC",
    "caffe/det2.prototxt": "NCHW",
}
each_model = pytest.mark.parametrize("name", IMAGE_MODELS)


def first_case(name):
    ((input_name, x),), expected = (side.items() for side in recorded_cases(sample(name))[0])
    return input_name, x, dict(expected)


def run(model, x):
    with lite.LiteSession(model.to_bytes()) as session:
        return session.run(x)


@each_model
def test_the_other_layout_float16_and_no_fusions(name):
    _, x, expected = first_case(name)
    layout = IMAGE_MODELS[name]
    other = "NCHW" if layout == "NHWC" else "NHWC"
    model = lite.convert(sample(name), input_layout=other, output_dtype="float16", fusions=False)
    found = run(model, x.transpose([layout.index(axis) for axis in other]))
    assert_matches(found, {key: y.astype(np.float16) for key, y in expected.items()}, 1e-3)


@each_model
def test_the_batch_is_freed(name):
    input_name, x, expected = first_case(name)
    model = lite.convert(sample(name), input_shapes={input_name: ["N", *x.shape[1:]]})
    assert_matches(
        run(model, np.concatenate([x, x])), {k: np.concatenate([y, y]) for k, y in expected.items()}
    )


@each_model
def test_it_is_exported_quantized_and_compiled(name, tmp_path):
    input_name, x, expected = first_case(name)
    model = lite.convert(sample(name))
    with lite.LiteSession(model) as session:
        assert_matches(run_onnxruntime(session.export(tmp_path / "net.onnx"), {input_name: x}), expected)
    small = lite.quantize(model, "static", [x])
    assert len(small.to_bytes()) < len(model.to_bytes()) / 2
    assert_matches(run(small, x), expected, 0.1)
    assert lite.compile(small, "aarch64", {input_name: x.shape}).input_shapes == [{input_name: x.shape}]


def test_a_tensorflow_graph_takes_them_too():
    path = sample("tensorflow/mtcnn.pb")
    inputs, expected = recorded_cases(path)[0]
    model = lite.convert(path, output_dtype={"box": "float16"}, fusions=False)
    assert_matches(run(model, inputs), expected | {"box": expected["box"].astype(np.float16)}, 1e-3)


@pytest.mark.parametrize("name", ["tflite/kws_ref_model.tflite", "mindspore/generated/lstm.ms"])
def test_flatbuffer_formats_need_no_extra_and_no_extension(name, tmp_path):
    shutil.copy(sample(name), tmp_path / "download")
    code = "import sys; sys.modules.update(onnx=None, google=None); import lite; lite.convert(sys.argv[1])"
    child = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "download"], capture_output=True, text=True
    )
    assert (child.returncode, child.stderr) == (0, "")
