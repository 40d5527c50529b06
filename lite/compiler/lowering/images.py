"""Preprocessing of camera frames."""

import math

import numpy as np

from lite.compiler.lowering.steps import Steps, lowers
from lite.graph import Node
from lite.graph.dtypes import TYPE_CODES
from lite.graph.program import Kernel
from lite.ops.images import TYPES


@lowers("preprocess", dtypes=tuple(map(np.dtype, TYPES)))
def _preprocess(steps: Steps, node: Node) -> None:
    (frames, settings), image = node.inputs, node.output
    batch, rows, *row = frames.sizes
    params = batch, rows, math.prod(row), settings.sizes[0] > 1, *image.sizes[1:], TYPE_CODES[image.dtype]
    steps.call(Kernel.PREPROCESS, [frames, settings, image], *params)
