"""The exporter to MindSpore Lite's .ms format, as its 2.0.0 runtime reads it."""

from lite.exporters.mindspore.model import export_mindspore

__all__ = ["export_mindspore"]
