"""`lite compare`, `lite info --html` and `lite bench --trace`."""

import json
from pathlib import Path

import numpy as np
import pytest


def test_compare(cli, classifier, onnx_file):
    assert cli("compare", classifier, "onnxruntime").out.startswith("They agree in all 2 tensors")
    graph = "(float[1,3] x) => (float[1,3] scores) { h = MatMul(x, w) scores = Neg(h) }"
    other = onnx_file(graph, w=2 * np.eye(3, dtype=np.float32))
    result = cli("compare", other, classifier, "x.npy", status=3)
    assert result.out.startswith("They part at node 'make_scores'")
    assert [">", "2.00e+00", "1.20e+01", "make_scores", "scores"] in result.rows
    report = json.loads(cli("compare", other, classifier, "x.npy", "--json", "--tolerance", 3).out)
    assert report["first"] is None
    assert [row["error"] for row in report["layers"]] == pytest.approx([0, 2])


def test_html(cli, pair):
    assert "Inputs" in cli("info", pair, "--html", "page.html", "--input-shape", "a=3,7").out
    assert '"shapes":[["a",[3,7]],["b",[3,7]]]' in Path("page.html").read_text()
    assert "overwrite" in cli.error("info", pair, "--html", pair)
    assert "--html" in cli.error("info", pair, "a.npy")


def test_trace(cli, classifier):
    cli("bench", classifier, "--runs", 3, "--trace", "trace.json")
    names = [event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]]
    assert names.count("run") == names.count("make_h") == 3
    assert "overwrite" in cli.error("bench", classifier, "--trace", classifier)
