"""Graphs in, other formats out. Each exporter is imported only when it is needed."""

import os

from lite.format import Model

OTHER_FORMATS = (".onnx", ".ms")


def write_model(model: Model, path: str) -> None:
    """In the format that the path's extension names. Only a .lite file keeps a checkpoint's state."""
    extension = os.path.splitext(path)[1].lower()
    if extension == ".onnx":
        from lite.exporters.onnx import export_onnx

        export_onnx(model, path)
    elif extension == ".ms":
        from lite.exporters.mindspore import export_mindspore

        export_mindspore(model, path)
    else:
        model.save(path)
