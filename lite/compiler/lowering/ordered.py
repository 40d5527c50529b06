"""Running sums, scattering, selection and random numbers."""

import math

from lite.compiler.lowering.elementwise import BINARY_FUNCTIONS, TYPES
from lite.compiler.lowering.movement import copy, dense
from lite.compiler.lowering.rows import as_matrix
from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import Node
from lite.graph.program import Kernel

_REPLACE = -1  # as in kernels/ops/ordered.c


@lowers("cumsum", in_place=(0,), dtypes=TYPES)
def _cumsum(steps: Steps, node: Node) -> None:
    y = node.output
    axis = node.attrs["axis"] % y.rank
    sizes = math.prod(y.sizes[:axis]), y.sizes[axis], math.prod(y.sizes[axis + 1 :])
    steps.call(Kernel.ACCUMULATE, [*node.inputs, y], TYPES[y.dtype], *sizes, node.attrs["reverse"])


@lowers("scatter", dtypes=TYPES)
def _scatter(steps: Steps, node: Node) -> None:
    (x, indices, updates), y = node.inputs, node.output
    copy(steps, y.sizes, dense(x), dense(y))
    if indices.count:
        function = BINARY_FUNCTIONS.get(node.attrs["combine"], _REPLACE)
        params = TYPES[y.dtype], function, *as_matrix(y, 1), indices.count, indices.dtype.itemsize
        steps.call(Kernel.SCATTER, [indices, updates, y], *params)


@lowers("top_k", dtypes=TYPES)
def _top_k(steps: Steps, node: Node) -> None:
    x, k = node.inputs[0], node.output.sizes[-1]
    steps.call(Kernel.TOP_K, [x, *node.outputs], TYPES[x.dtype], *as_matrix(x, -1), k, node.attrs["smallest"])


@lowers("random", dtypes=TYPES)
def _random(steps: Steps, node: Node) -> None:
    steps.call(Kernel.RANDOM, [node.output], node.output.count, node.attrs["seed"])
