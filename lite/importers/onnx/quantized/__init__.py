"""Quantized operators, ONNX's and ONNX Runtime's, as float ones between the ops of `lite.ops.quantized`."""

from lite.importers.onnx.quantized import blocks, casts, integer, linear, transformer  # noqa: F401
