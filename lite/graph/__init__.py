"""The graph that every stage reads and writes, and the program that the compiler makes of it."""

from lite.graph.builder import Builder
from lite.graph.dims import Dim, Shape, Size
from lite.graph.ir import ABSENT, Array, Attributes, DType, Graph, Node, Role, TensorType, Value
from lite.graph.op import OPS, Gradients, Op, ShapeError
from lite.graph.rewrite import Rewriter, Rules

__all__ = [
    "ABSENT",
    "OPS",
    "Array",
    "Attributes",
    "Builder",
    "DType",
    "Dim",
    "Gradients",
    "Graph",
    "Node",
    "Op",
    "Rewriter",
    "Role",
    "Rules",
    "Shape",
    "ShapeError",
    "Size",
    "TensorType",
    "Value",
]
