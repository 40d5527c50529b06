"""`lite.quantize` and its report: the part of quantization that runs models."""

from lite.calibrate.quantizing import quantize
from lite.calibrate.report import LayerReport, QuantizationReport, quantization_report

__all__ = ["LayerReport", "QuantizationReport", "quantization_report", "quantize"]
