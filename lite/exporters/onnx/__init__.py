"""The ONNX exporter."""

from lite.errors import missing_extra

try:
    import onnx  # noqa: F401
except ImportError:
    raise missing_extra("onnx", "onnx", "Writing an ONNX model") from None

from lite.exporters.onnx.model import export_onnx

__all__ = ["export_onnx"]
