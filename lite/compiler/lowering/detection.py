"""Non-maximum suppression."""

import numpy as np

from lite.compiler.lowering.movement import fill
from lite.compiler.lowering.steps import FLOAT32, Steps, lowers
from lite.graph import Node
from lite.graph.program import Kernel


@lowers("non_max_suppression", dtypes=(FLOAT32, np.dtype(np.int64)))
def _non_max_suppression(steps: Steps, node: Node) -> None:
    (boxes, scores, _, overlap, least_score), (rows, total) = node.inputs, node.outputs
    if not rows.count:
        fill(steps, total, 0)
        return
    batch, classes, count = scores.sizes
    most = rows.sizes[0] // (batch * classes)
    chosen = steps.temporary(batch, classes, most, dtype=rows.dtype)
    operands = boxes, scores, overlap, least_score, chosen
    steps.call(Kernel.SUPPRESS, operands, batch, classes, count, most, node.attrs["centred"])
    steps.call(Kernel.LIST_CHOSEN, [chosen, rows, total], *chosen.sizes)
