"""Lite runs and fine-tunes neural networks on the device's own CPU."""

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
from lite.session import Context, LiteSession, MemoryUsage, NodeInfo, NodeProfile, Tensor, convert
from lite.version import __version__

__all__ = [
    "Cancelled",
    "Context",
    "CpuInfo",
    "InputError",
    "LiteError",
    "LiteSession",
    "MemoryUsage",
    "Model",
    "ModelError",
    "NodeInfo",
    "NodeProfile",
    "ResourceError",
    "StateError",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "convert",
    "cpu_info",
]
