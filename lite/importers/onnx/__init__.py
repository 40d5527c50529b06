"""The ONNX importer."""

from lite.errors import missing_extra

try:
    import onnx  # noqa: F401
except ImportError:
    raise missing_extra("onnx", "onnx", "Reading an ONNX model") from None

from lite.importers.onnx import (
    arithmetic,
    control,
    einsum,
    formulas,
    indexing,
    layers,
    movement,
    norms,
    ordered,
    padding,
    reductions,
    resize,
)
from lite.importers.onnx.graph import import_onnx

__all__ = [
    "arithmetic",
    "control",
    "einsum",
    "formulas",
    "import_onnx",
    "indexing",
    "layers",
    "movement",
    "norms",
    "ordered",
    "padding",
    "reductions",
    "resize",
]
