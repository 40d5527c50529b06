"""The ONNX importer."""

import importlib
import pkgutil

from lite.errors import missing_extra

try:
    import onnx  # noqa: F401
except ImportError:
    raise missing_extra("onnx", "onnx", "Reading an ONNX model") from None

from lite.importers.onnx.graph import import_file

# Each family of operators beyond the standard ones registers its converters as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["import_file"]
