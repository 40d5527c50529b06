import os
from pathlib import Path

import numpy as np
import pytest

import lite
from tests.support.nets import run_onnxruntime


def test_the_result_lies_beside_the_source_and_runs(cli, classifier):
    os.mkdir("modèles")
    os.rename(classifier, "modèles/net.v2.onnx")
    assert "modèles/net.v2.lite" in cli("convert", "modèles/net.v2.onnx").err
    with lite.LiteSession(lite.Model.load("modèles/net.v2.lite")) as session:
        assert session.run(np.load("x.npy"))["scores"].tolist() == [[2, 6, 4]]


@pytest.mark.parametrize("target", ["back.onnx", "BACK.ONNX"])
def test_the_extension_asks_for_onnx(cli, classifier, target):
    cli("convert", classifier)
    assert f"Wrote {target}" in cli("convert", "classifier.lite", "-o", target).err
    assert run_onnxruntime(target, {"x": np.load("x.npy")})["scores"].tolist() == [[2, 6, 4]]


def test_a_checkpoint_gives_its_model_as_onnx(cli, classifier):
    with lite.LiteSession(classifier, train=lite.TrainConfig()) as session:
        session.export("checkpoint.lite", "train")
    cli("convert", "checkpoint.lite", "-o", "net.onnx")
    assert run_onnxruntime("net.onnx", {"x": np.load("x.npy")})["scores"].tolist() == [[2, 6, 4]]


def test_any_other_name_is_a_lite_file_of_just_that_name(cli, classifier):
    cli("convert", classifier, "-o", "net.bin")
    assert lite.Model.load("net.bin").outputs[0].name == "scores"


@pytest.mark.parametrize("outputs", [["h", "scores"], ["make_h:0", "--outputs", "scores"]])
def test_outputs_cut_the_model(cli, classifier, outputs):
    cli("convert", classifier, "-o", "cut.lite", "--outputs", *outputs)
    assert [info.name for info in lite.Model.load("cut.lite").outputs] == ["h", "scores"]


@pytest.mark.parametrize(("text", "shape"), [("N,3", ("N", 3)), ("4,3", (4, 3)), ("[4, 3]", (4, 3))])
def test_input_shape_frees_or_fixes_a_dimension(cli, classifier, text, shape):
    cli("convert", classifier, "--input-shape", f"x={text}")
    assert lite.Model.load("classifier.lite").outputs[0].shape == shape


@pytest.mark.parametrize("text", ["1,3", "x=", "x=1x3", "x=1,,3", "x=-2,3", "x=1.5,3"])
def test_a_malformed_shape_shows_the_form(cli, classifier, text):
    assert "input=N,3,224,224" in cli.error("convert", classifier, "--input-shape", text, status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--outputs", "score"], "no tensor named 'score'"),
        (["--input-shape", "y=1,3"], "no input named 'y'"),
        (["--input-shape", "x=1,4"], "cannot take these input shapes"),
        (["--weights", "x.npy"], "two files"),
        (["-o", "absent/net.lite"], "absent/net.lite: No such file or directory"),
        (["-o", "absent/net.onnx"], "absent/net.onnx: No such file or directory"),
    ],
)
def test_a_failure_writes_nothing(cli, classifier, arguments, message):
    before = set(os.listdir())
    assert message in cli.error("convert", classifier, *arguments)
    assert set(os.listdir()) == before


def test_an_unsupported_op_is_named_and_leaves_the_earlier_file(cli, onnx_file):
    source = onnx_file("(float[3,3] x) => (float y) { y = ImageDecoder(x) }")
    Path("model.lite").write_text("earlier")
    message = cli.error("convert", source)
    assert "ImageDecoder" in message and "make_y" in message
    assert Path("model.lite").read_text() == "earlier"


@pytest.mark.parametrize("arguments", [[], ["-o", "./classifier.lite"], ["-o", "link.lite"]])
def test_the_source_is_never_overwritten(cli, classifier, arguments):
    cli("convert", classifier)
    os.symlink("classifier.lite", "link.lite")
    before = Path("classifier.lite").read_bytes()
    assert "would overwrite" in cli.error("convert", "classifier.lite", *arguments, "--outputs", "h")
    assert Path("classifier.lite").read_bytes() == before


def test_edges_and_fusions_are_chosen_and_stages_are_timed(cli, onnx_file):
    graph = "(float[1,3,4,5] x) => (float[1,2,4,5] y) { c = Conv(x, w) y = Relu(c) }"
    source = onnx_file(graph, w=np.ones((2, 3, 1, 1), np.float32))
    options = "--input-layout NHWC --output-dtype y=float16 --fusion activation=off --verbose"
    lines = cli("convert", source, *options.split()).err.splitlines()
    assert [line.split()[0] for line in lines if line.endswith(" ms")] == [
        "import",
        "adapt",
        "compile",
        "write",
    ]
    model = lite.Model.load("model.lite")
    assert model.inputs + model.outputs == [("x", np.float32, (1, 4, 5, 3)), ("y", np.float16, (1, 2, 4, 5))]
    assert model.metadata == {"lite.fusions_off": "activation"}


@pytest.mark.parametrize(
    "options",
    [
        "--fusion add=on --fusion add=off",
        "--input-shape x=1,3 --input-shape x=2,3",
        "--input-layout NCHW --input-layout NHWC",
        "--output-dtype float16 --output-dtype y=float32",
    ],
)
def test_contradictory_options_are_refused_before_any_work(cli, options):
    assert options.split()[0] in cli.error("convert", "absent.onnx", *options.split())
