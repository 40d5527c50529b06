"""Other formats in, graphs out. A format is told by its content, and its importer is loaded only then."""

import os
from collections.abc import Mapping, Sequence

from lite.errors import InputError, ModelError, UnsupportedError
from lite.format import Model
from lite.format.files import PathLike
from lite.format.layout import has_identifier
from lite.graph import Shape
from lite.graph.naming import cut

_HEAD_SIZE = 64

# (where, what stands there, what the file then is)
_NOT_MODELS = [
    (0, b"version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the model itself"),
    (0, b"PK\x03\x04", "a zip archive or a PyTorch checkpoint. Unpack it, or export the model to ONNX"),
    (0, b"\x1f\x8b", "a gzip archive. Unpack it first"),
    (0, b"<", "an HTML or XML page. Download the model file itself"),
    (4, b"LPLN", "a plan, which only the C library runs. Open the model that it was compiled from"),
    (0, b"LITESTAT", "a C session's state. Open the model, and call `load_state`"),
    (0, b"\x93NUMPY", "a numpy array"),
    (0, b"\x89PNG", "an image"),
    (0, b"\xff\xd8\xff", "an image"),
    (8, b'{"', "a safetensors file, which holds weights but no graph. Export the model to ONNX"),
]
_OTHER_FORMATS = {b"TFL3": "TensorFlow Lite", b"MSL2": "MindSpore Lite"}


def import_model(
    source: PathLike | bytes | bytearray | memoryview,
    outputs: Sequence[str] | None = None,
    fallback_shapes: Mapping[str, Shape] | None = None,
) -> Model:
    """Reads a model in any format, cut at `outputs`. `fallback_shapes` serve inputs that declare none."""
    if isinstance(source, bytes | bytearray | memoryview):
        head, what = bytes(source[:_HEAD_SIZE]), "The model"
    elif isinstance(source, str | os.PathLike):
        source = os.fspath(source)
        if os.path.isdir(source):
            raise ModelError(f"{source!r} is a folder. Name the model file in it.")
        with open(source, "rb") as file:
            head, what = file.read(_HEAD_SIZE), repr(source)
    else:
        raise InputError(f"A model is a Model, a path or bytes, not {type(source).__name__}.")

    if has_identifier(head):
        model = Model.load(source)
        return model if outputs is None else model.with_graph(cut(model.graph, outputs))
    _refuse_foreign(head, what)

    from lite.importers.onnx import import_onnx

    return import_onnx(source, outputs, fallback_shapes or {})


def _refuse_foreign(head: bytes, what: str) -> None:
    """Passes only what may be ONNX."""
    if not head:
        raise ModelError(f"{what} is empty. Download or export it again.")
    if head[4:8] in _OTHER_FORMATS:
        raise UnsupportedError(f"{what} is a {_OTHER_FORMATS[head[4:8]]} model. Convert it to ONNX first.")
    for offset, mark, description in _NOT_MODELS:
        if head.startswith(mark, offset):
            raise ModelError(f"{what} is not a model, but {description}.")
    # The tag of one of ModelProto's first fields: ir_version, producer, domain, graph, opset_import.
    if head[0] not in b"\x08\x12\x1a\x22\x28\x32\x3a\x42":
        raise ModelError(f"{what} is not a model in a format that Lite reads: .lite or ONNX.")
