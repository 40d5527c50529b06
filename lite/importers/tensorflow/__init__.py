"""The importer of TensorFlow's frozen graphs. It needs protobuf, and not TensorFlow."""

import importlib
import pkgutil

from lite.importers.tensorflow.graph import import_file

# Each family of ops registers its converters as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["import_file"]
