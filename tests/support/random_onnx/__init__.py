"""Seeded random ONNX models, with inputs of two sizes."""

from tests.support.random_onnx import control, layers, movement, pointwise  # noqa: F401
from tests.support.random_onnx.draft import RECIPES, random_model

__all__ = ["RECIPES", "random_model"]
