"""A file is told by its content, and one that is no model is named for what it is."""

import io
import os
import zipfile

import numpy as np
import pytest

import lite
from lite.importers import sniff
from tests.support.nets import Net, assert_same, small_cnn


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:
        for name in names:
            members.writestr(name, b"content")
    return file.getvalue()


def array_file():
    file = io.BytesIO()
    np.save(file, np.zeros(3))
    return file.getvalue()


NOT_MODELS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "HTML": b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>",
    "zip archive": archive("net.onnx"),
    "PyTorch checkpoint": archive("archive/data.pkl", "archive/data/0"),
    "Keras file.*TFLiteConverter": archive("config.json", "model.weights.h5"),
    "Keras or another HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "numpy array": array_file(),
    "not a model in a format": b"some notes",
}


@pytest.mark.parametrize("what", NOT_MODELS)
@pytest.mark.parametrize("extension", [".onnx", ".tflite", ".lite"])
def test_what_is_no_model_is_named(tmp_path, what, extension):
    path = tmp_path / f"net{extension}"
    path.write_bytes(NOT_MODELS[what])
    with pytest.raises((lite.ModelError, lite.UnsupportedError), match=what):
        lite.convert(path)


def test_a_saved_model_is_told_how_to_be_frozen(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x00")
    for path in tmp_path, tmp_path / "saved_model.pb":
        with pytest.raises(lite.UnsupportedError, match=r"SavedModel.*freeze"):
            lite.convert(path)


def test_the_extension_does_not_matter(tmp_path):
    (tmp_path / "net.tflite").write_bytes(bytes(Net("y = Relu(x)", x=(2,))))
    assert lite.convert(tmp_path / "net.tflite").outputs[0].name == "y"


@pytest.mark.parametrize("is_converted", [False, True], ids=["onnx", "lite"])
def test_a_model_may_come_through_a_pipe(is_converted):
    net = small_cnn()
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(lite.convert(bytes(net)).to_bytes() if is_converted else bytes(net))
    with open(reader, "rb"):
        model = lite.convert(f"/dev/fd/{reader}", input_layout="NHWC")
    feeds = net.feeds()
    assert_same(lite.LiteSession(model).run(feeds["x"].transpose(0, 2, 3, 1)), net.expected(feeds))


def test_a_layout_option_tells_the_format_once(monkeypatch):
    told, format_of = [], sniff.format_of
    monkeypatch.setattr(sniff, "format_of", lambda *given: told.append(given) or format_of(*given))
    model = lite.convert(bytes(Net("y = Relu(x)", x=(1, 2, 3, 4))), input_layout="NHWC")
    assert (list(model.inputs[0].shape), len(told)) == ([1, 3, 4, 2], 1)
