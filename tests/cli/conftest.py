from typing import NamedTuple

import numpy as np
import onnx
import pytest

from lite.cli import main


class Result(NamedTuple):
    out: str
    err: str

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


class Command:
    """Calls `lite` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments, status=0):
        try:
            found = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            found = stop.code
        result = Result(*self._capsys.readouterr())
        assert found == status, result.err
        return result

    def error(self, *arguments, status=1):
        result = self(*arguments, status=status)
        assert not result.out
        return result.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """The command, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def onnx_file(tmp_path):
    """Writes a model from a graph in ONNX's text form. Nodes are named after their first outputs."""

    def write(graph, name="model.onnx", metadata=None, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> graph {graph}')
        for node in model.graph.node:
            node.name = f"make_{node.output[0]}"
        model.graph.initializer.extend(onnx.numpy_helper.from_array(w, key) for key, w in weights.items())
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / name)
        return name

    return write


@pytest.fixture
def classifier(onnx_file, tmp_path):
    """Its scores are twice its input. x.npy holds a sample."""
    np.save(tmp_path / "x.npy", np.float32([[1, 3, 2]]))
    graph = "(float[1,3] x) => (float[1,3] scores) { h = MatMul(x, w) scores = Relu(h) }"
    return onnx_file(graph, "classifier.onnx", {"author": "Ada"}, w=2 * np.eye(3, dtype=np.float32))


@pytest.fixture
def pair(onnx_file, tmp_path):
    """Two inputs that share their free dimensions, and two outputs. a.npy and b.npy hold a sample."""
    np.save(tmp_path / "a.npy", np.float32([[5, 7]]))
    np.save(tmp_path / "b.npy", np.float32([[1, 2]]))
    graph = """(float[N,T] a, float[N,T] b) => (float[N,T] gap, float[N,T] file) {
        gap = Sub(a, b)
        file = Add(a, b)
    }"""
    return onnx_file(graph, "pair.onnx")
