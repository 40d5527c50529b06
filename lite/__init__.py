"""Lite runs and fine-tunes neural networks on the device's own CPU."""

import importlib
from typing import TYPE_CHECKING

from lite.errors import (
    Cancelled,
    InputError,
    LiteError,
    ModelError,
    ResourceError,
    StateError,
    UnsupportedError,
)
from lite.format import Model, TensorInfo
from lite.runtime import CpuInfo, cpu_info
from lite.session import Context, LiteSession, MemoryUsage, NodeInfo, NodeProfile, Tensor
from lite.version import __version__

if TYPE_CHECKING:
    from lite.building import ModelBuilder
    from lite.calibrate import LayerReport, QuantizationReport, quantization_report, quantize
    from lite.format.plan import Plan
    from lite.ops.custom import register_op, unregister_op
    from lite.session.conversion import convert
    from lite.session.plans.compiling import compile
    from lite.session.training.fit import FitEvent
    from lite.train import SGD, Adam, AdamW, CosineSchedule, Loss, StepSchedule, TrainConfig, WarmUp

# Imported on first use, so that a program that only runs a model starts sooner.
_ON_DEMAND = {
    "lite.building": ("ModelBuilder",),
    "lite.calibrate": ("LayerReport", "QuantizationReport", "quantization_report", "quantize"),
    "lite.format.plan": ("Plan",),
    "lite.session.plans.compiling": ("compile",),
    "lite.ops.custom": ("register_op", "unregister_op"),
    "lite.session.conversion": ("convert",),
    "lite.train": ("SGD", "Adam", "AdamW", "CosineSchedule", "Loss", "StepSchedule", "TrainConfig", "WarmUp"),
    "lite.session.training.fit": ("FitEvent",),
}


def __getattr__(name: str) -> object:
    if name == "debug":
        return importlib.import_module("lite.debug")
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'lite' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Cancelled",
    "Context",
    "CosineSchedule",
    "CpuInfo",
    "FitEvent",
    "InputError",
    "LayerReport",
    "LiteError",
    "LiteSession",
    "Loss",
    "MemoryUsage",
    "Model",
    "ModelBuilder",
    "ModelError",
    "NodeInfo",
    "NodeProfile",
    "Plan",
    "QuantizationReport",
    "ResourceError",
    "StateError",
    "StepSchedule",
    "Tensor",
    "TensorInfo",
    "TrainConfig",
    "UnsupportedError",
    "WarmUp",
    "__version__",
    "compile",
    "convert",
    "cpu_info",
    "quantization_report",
    "quantize",
    "register_op",
    "unregister_op",
]
