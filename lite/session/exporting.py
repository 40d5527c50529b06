"""Writing a session's model."""

import os
from collections.abc import Sequence

from lite.errors import InputError, UnsupportedError
from lite.format import Model
from lite.format.files import PathLike
from lite.graph.naming import cut

_EXTENSIONS = (".lite", ".onnx")


def check_options(model_type: str, quantization: str) -> None:
    if model_type not in ("inference", "train"):
        raise InputError(f"`model_type` must be 'inference' or 'train', not {model_type!r}.")
    if quantization == "weight":
        raise UnsupportedError("This Lite has no int8 weights. Export with quantization='none'.")
    if quantization not in ("default", "none"):
        raise InputError(f"`quantization` must be 'default', 'none' or 'weight', not {quantization!r}.")


def cut_model(model: Model, outputs: Sequence[str] | None) -> Model:
    """Also leaves out any training record."""
    return model.with_graph(
        model.graph
        if outputs is None
        else cut(model.graph, [outputs] if isinstance(outputs, str) else outputs)
    )


def write_model(model: Model, path: PathLike) -> str:
    """Writes the format that the extension names, adding .lite if it names none. Returns the path."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path must be a str or a Path, not {type(path).__name__}.")
    path = os.fspath(path)
    extension = os.path.splitext(path)[1].lower()
    if extension != ".onnx":
        path += ".lite" * (extension not in _EXTENSIONS)
        model.save(path)
    elif model.training is not None:
        raise InputError("A checkpoint can only be a .lite file. Export ONNX with model_type='inference'.")
    else:
        from lite.exporters.onnx import export_onnx

        export_onnx(model, path)
    return path
