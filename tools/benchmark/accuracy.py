"""How far a runtime's outputs may be from the float model's, as a relative L2 error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# bfloat16 keeps 8 bits, so each operand is off by up to 0.4%, and a deep network compounds that.
TOLERANCES = {"fp32": 1e-4, "bf16": 1e-1}

# Two right int8 runtimes round a few sums differently, and later layers make of each such step as much noise
# as quantizing itself did. So their outputs cannot be held to each other. Each is held to the float original,
# and may be this many times as far from it as the int8 file is when run node by node, with nothing fused.
# That leaves room for the peers as they come, whose sums saturate on x86 without VNNI: on MobileNetV2 that
# makes it 1.4 times.
INT8_MARGIN = 2


def relative_error(output: NDArray[Any], truth: NDArray[Any]) -> float:
    # Not np.linalg.norm: it wakes BLAS's pool, which then spins beside the next worker.
    squared_error = np.square(output.astype(np.float64) - truth).sum()
    return float(np.sqrt(squared_error / (np.square(truth, dtype=np.float64).sum() or 1)))
