"""Sessions: a model, compiled and given threads and memory."""

from lite.session.context import Context
from lite.session.memory import MemoryUsage
from lite.session.observe import NodeInfo, NodeProfile
from lite.session.session import LiteSession
from lite.session.tensor import Tensor

__all__ = ["Context", "LiteSession", "MemoryUsage", "NodeInfo", "NodeProfile", "Tensor"]
