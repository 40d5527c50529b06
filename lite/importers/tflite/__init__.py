"""The TensorFlow Lite importer."""

# Each family of operators registers its converters as it is imported.
from lite.importers.tflite import (  # noqa: F401
    arithmetic,
    control,
    detection,
    indexing,
    layers,
    movement,
    recurrent,
    spatial,
    spectra,
)
from lite.importers.tflite.graph import import_file

__all__ = ["import_file"]
