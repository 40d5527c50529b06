"""What every exported model is held to."""

import onnx

import lite
from lite.exporters.onnx import export_onnx


def roles(model):
    return {weight.name: weight.role for weight in model.graph.weights() if weight.name}


def round_trip(model, path):
    """Exports to a valid file at `path`, and returns the model that is read from it."""
    export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    back = lite.convert(path)
    assert back.inputs == model.inputs
    assert roles(back) == roles(model.with_graph(model.graph.pruned()))
    assert back.metadata == model.metadata
    return back


def run(model, feeds):
    with lite.LiteSession(model, lite.Context(threads=1)) as session:
        return session.run(feeds)
