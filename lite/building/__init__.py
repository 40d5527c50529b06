"""The public way to make a model, or to add layers to one."""

from lite.building.builder import ModelBuilder

__all__ = ["ModelBuilder"]
