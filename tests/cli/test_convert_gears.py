import json

import pytest

import lite


@pytest.fixture
def pool(onnx_file):
    return onnx_file("(float[1,3,4,4] x) => (float[1,3,1,1] y) { y = GlobalAveragePool(x) }")


def test_sizes_are_stored_shown_and_benchmarked(cli, pool):
    cli("convert", pool, "--batch-sizes", "2,4", "--image-sizes", "6x8")
    assert lite.Model.load("model.lite").gears == [{"x": (2, 3, 6, 8)}, {"x": (4, 3, 6, 8)}]
    assert "Gears\n  0  'x' [2, 3, 6, 8]\n  1  'x' [4, 3, 6, 8]\n" in cli("info", "model.lite").out
    assert json.loads(cli("bench", "model.lite", "--runs", 1, "--json").out)["inputs"] == {"x": [2, 3, 6, 8]}
    assert "1: 'x' [4, 3, 6, 8]" in cli.error("bench", "model.lite", "--input-shape", "x=3,3,6,8")

    cli("convert", "model.lite", "-o", "free.lite", "--no-gears")
    assert "Gears" not in cli("info", "free.lite").out


def test_full_shapes_are_given_a_gear_at_a_time(cli, pair):
    cli("convert", pair, "--gear", "a=1,2", "b=1,2", "--gear", "b=3,5")
    assert lite.Model.load("pair.lite").gears == [{"a": (1, 2), "b": (1, 2)}, {"a": (3, 5), "b": (3, 5)}]
    assert "4 5" in cli("run", "pair.lite", "a.npy", "b.npy").out


def test_bad_options_are_refused(cli, pool):
    assert "224x224" in cli.error("convert", pool, "--image-sizes", "8,8", status=2)
    assert "from 1 up" in cli.error("convert", pool, "--batch-sizes", "1,0", status=2)
    assert "only one" in cli.error("convert", pool, "--batch-sizes", "1", "--no-gears")
    assert "whole sizes" in cli.error("convert", pool, "--gear", "x=N,3,4,4")
