"""The Caffe importer."""

import importlib
import pkgutil

from lite.importers.caffe.graph import import_file

# Each family of layers registers its converters as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["import_file"]
