"""The two files, their old and new forms, and damage to them."""

import struct
import subprocess
import sys
import time

import numpy as np
import pytest

import lite
from tests.importers.caffe.nets import (
    blob,
    blob_shape,
    caffemodel,
    converted,
    field,
    inputs,
    layer,
    noise,
    results,
    run,
    stored_layer,
)
from tests.support.mutation import assert_survives_mutations
from tests.support.samples import assert_matches

X, W, BIAS = noise(2, 3, 1, 1), noise(4, 3), noise(4)
Y = X[:, :, 0, 0] @ W.T + BIAS
WEIGHTS = {"it": [W, BIAS]}
NEW = inputs(x=X.shape) + layer("InnerProduct", "inner_product_param { num_output: 4 }")
OLD = """input: "x" input_dim: 2 input_dim: 3 input_dim: 1 input_dim: 1
layers { name: "it" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1
  inner_product_param { num_output: 4 } }
"""
# As Caffe saves a net: with its Input, its Splits and its losses.
SAVED = b"".join(
    [
        field(1, "net"),
        stored_layer("in", (), "Input", "", "x label", field(143, field(1, blob_shape(X.shape)))),
        stored_layer("it", [W, BIAS], "InnerProduct", "x", "y", field(117, field(1, 4))),
        stored_layer("y_it_0_split", (), "Split", "y", "y_it_0_split_0 y_it_0_split_1"),
        stored_layer("hits", (), "Accuracy", "y_it_0_split_0 label", "hits"),
        stored_layer("loss", (), "SoftmaxWithLoss", "y_it_0_split_1 label", "loss"),
    ]
)


def check(model):
    assert_matches(results(model, {"x": X}), {"y": Y})


@pytest.mark.parametrize("text", [NEW, OLD])
@pytest.mark.parametrize("old", [False, True])
def test_the_forms_mix_and_come_in_either_order(text, old):
    files = text.encode(), caffemodel(WEIGHTS, old)
    check(lite.convert(files[0], weights=files[1]))
    check(lite.convert(files[1], weights=files[0]))


def test_the_other_file_is_found_or_asked_for(tmp_path):
    text, binary = tmp_path / "net.v2.prototxt", tmp_path / "net.v2.caffemodel"
    text.write_text(NEW)
    with pytest.raises(lite.InputError, match="caffemodel as `weights`"):
        lite.convert(text)
    with pytest.raises(lite.InputError, match="must be its caffemodel"):
        lite.convert(text, weights=text)
    binary.write_bytes(caffemodel(WEIGHTS))
    check(lite.convert(text))
    check(lite.convert(binary))


def test_a_caffemodel_alone():
    check(lite.convert(SAVED))
    fields = [
        (2, "x"),
        (3, "y"),
        (4, "it"),
        (5, 14),
        (6, blob(W, True)),
        (6, blob(BIAS, True)),
        (17, field(1, 4)),
    ]
    old = field(1, "net") + field(2, b"".join(field(*each) for each in fields)) + field(3, "x")
    check(lite.convert(old, input_shapes={"x": X.shape}))
    with pytest.raises(lite.InputError, match="prototxt"):
        lite.convert(old)


@pytest.mark.parametrize("settings", [field(202, field(1, 1)), field(121, field(2, 1) + field(13, 1))])
def test_a_forks_fields_need_the_prototxt(settings):
    with pytest.raises(lite.UnsupportedError, match="only the prototxt"):
        lite.convert(SAVED + stored_layer("pool", (), "Pooling", "x", "z", settings))


@pytest.mark.parametrize(
    "numbers",
    [
        field(8, BIAS.astype("<f8").tobytes()),
        field(10, 1) + field(12, BIAS.tobytes()),
        b"".join(b"\x2d" + struct.pack("<f", each) for each in BIAS),
    ],
    ids=["doubles", "raw", "unpacked"],
)
def test_other_forms_of_numbers(numbers):
    check(converted(NEW, {"it": [W, field(7, blob_shape([4])) + numbers]}))


def test_the_text_may_be_written_in_many_ways():
    text = """\ufeff# a comment with a " and a {\r
    layer: < type: 'Input'; top: "\\x78", input_param { shape: [{ dim: [0x2, 03, 1, 1] }] } >\r
    layer { type: "Sca" "le" bottom: "\\170" top: "é#" blobs { shape { dim: 3 } data: [1e0, -.5f, 2] } }"""
    assert_matches(results(converted(text), {"x": X}), {"é#": X * np.float32([1, -0.5, 2])[:, None, None]})


@pytest.mark.parametrize(
    ("text", "weights", "message"),
    [
        (NEW[:-3], WEIGHTS, "line 2 .* the end of the file"),
        ("layer {" * 5000, WEIGHTS, "nesting"),
        (NEW, {"other": [W]}, "no blobs for the layer 'it'"),
        (NEW, {"it": [W, BIAS, BIAS]}, "more blobs"),
        (NEW, {"it": [W.T, BIAS]}, r"must have \[4, any\]"),
        (NEW, {"it": [field(7, blob_shape([1 << 30, 1 << 30])), BIAS]}, "holds 0 numbers"),
        (NEW.replace("num_output: 4", "num_output: 'a'"), WEIGHTS, "num_output must be a whole number"),
        (NEW.replace('bottom: "x"', 'bottom: "z"'), WEIGHTS, "reads the blob 'z'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_damage_is_named(text, weights, message):
    with pytest.raises(lite.ModelError, match=message):
        converted(text, weights)


def test_the_first_form_is_refused():
    with pytest.raises(lite.UnsupportedError, match="V0"):
        run("layers { layer { name: 'a' type: 'relu' } bottom: 'x' top: 'y' }", x=X)


def test_mutations_give_only_typed_errors():
    text = inputs(x=X.shape) + layer(
        "Scale", "blobs { shape { dim: 3 } data: [1, 2, 3] }", tops="s", name="s"
    )
    text += layer("Pooling", "include { phase: TEST } pooling_param { pool: AVE kernel_size: 2 pad: 1 }", "s")
    assert_survives_mutations("caffe", [SAVED, text.encode(), (NEW.encode(), caffemodel(WEIGHTS))], 400)


def test_protobuf_is_asked_for():
    script = f"import sys, lite; sys.modules['google.protobuf'] = None; lite.convert({NEW.encode()!r})"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "UnsupportedError" in error and "`protobuf` extra" in error


def test_a_second_session_reads_a_new_caffemodel(tmp_path):
    prototxt, weights = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    prototxt.write_text(NEW)
    weights.write_bytes(caffemodel({"it": [W * 0, BIAS]}))
    time.sleep(0.05)  # sessions never share a file that has just been written
    with lite.LiteSession(prototxt):
        weights.write_bytes(caffemodel(WEIGHTS))
        with lite.LiteSession(prototxt) as session:
            assert_matches(session.run(X), {"y": Y})
