"""The MindSpore Lite importer."""

from lite.importers.mindspore import elementwise, layers, lists, movement, picking, quantized, spatial
from lite.importers.mindspore.graph import import_file

# Each family of primitives registers its converters as it is imported.
__all__ = ["elementwise", "import_file", "layers", "lists", "movement", "picking", "quantized", "spatial"]
