"""Graphs in, programs out: optimized once with symbolic dimensions, then specialised for each shape."""

from lite.compiler import ops
from lite.compiler.compiled import CompiledGraph, Specialization

__all__ = ["CompiledGraph", "Specialization", "ops"]
