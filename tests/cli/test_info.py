import os

import numpy as np
import pytest


@pytest.mark.parametrize("path", ["classifier.onnx", "classifier.lite"])
def test_every_section(cli, classifier, path):
    cli("convert", classifier)
    result = cli("info", path)
    assert result.out.startswith(f"{path}: ")
    for row in (
        "x float32 [1, 3]",
        "scores float32 [1, 3]",
        "matmul 1",
        "relu 1",
        "parameter float32 1 9 36 B",
        "author Ada",
    ):
        assert row.split() in result.rows


def test_parameters_are_listed_on_request(cli, onnx_file):
    path = onnx_file("(float[1,3] x) => (float[1,2] y) { y = MatMul(x, fc) }", fc=np.ones((3, 2), np.float32))
    row = ["fc", "float32", "[3,", "2]"]
    assert row in cli("info", path, "--weights").rows
    assert row not in cli("info", path).rows


def test_free_dimensions_are_named_and_empty_sections_left_out(cli, pair):
    result = cli("info", pair)
    assert result.rows[0] == ["pair.onnx:", str(os.path.getsize(pair)), "B"]
    assert ["a", "float32", "[N,", "T]"] in result.rows
    assert "Weights" not in result.out


def test_metadata_can_neither_drive_nor_flood_the_terminal(cli, onnx_file):
    metadata = {"title": "\x1b[2Jone\ntwo", "vocabulary": "word " * 10_000}
    out = cli("info", onnx_file("(float[1] x) => (float[1] y) { y = Relu(x) }", metadata=metadata)).out
    assert "\\x1b[2Jone\\ntwo" in out
    assert len(out) < 1000
