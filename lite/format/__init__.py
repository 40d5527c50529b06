"""The only code that reads or writes Lite's own files."""

from lite.format.model import Model, TensorInfo

__all__ = ["Model", "TensorInfo"]
