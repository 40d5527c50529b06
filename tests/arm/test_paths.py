"""What each core chooses for integers and for floats of 16 bits, and what the latter give."""

import numpy as np
import pytest

from tests.arm.plans import Plans, assert_near, like
from tests.arm.tools import CPUS
from tests.kernels import test_16_bits
from tests.kernels.case import op, w, x
from tests.kernels.cases.int8 import exact_sums, layer
from tests.support.graphs import relative_error
from tests.support.nets import Net

pytestmark = pytest.mark.slow

PATHS = {
    "cortex-a53": {
        "microkernel_armv8",
        "multiply_widened",
        "transform_blocks",
        "lite_microkernel_rounded_neon",
    },
    "cortex-a76": {
        "microkernel_sdot",
        "lite_depthwise_by_quads",
        "lite_run_int8_gemv_neon",
        "lite_microkernel_f16_neon",
        "lite_microkernel_rounded_neon",
    },
    # Blocks of one or two rows take sdot.
    "max": {
        "microkernel_i8mm",
        "multiply_paired_rows",
        "microkernel_sdot",
        "lite_depthwise_by_quads",
        "lite_run_int8_gemv_neon",
        "lite_microkernel_f16_neon",
        "lite_microkernel_bf16_neon",
    },
}


@pytest.mark.parametrize("cpu", CPUS)
def test_each_core_takes_its_own_paths(arm_build, cpu, tmp_path):
    plans = Plans(arm_build, tmp_path)
    for case in exact_sums():
        plans.add(case, *case.build())
    plans.add("depthwise", *layer("conv", (1, 16, 5, 5), (16, 1, 3, 3), groups=16).build())
    plans.add("one row", *layer("matmul", (1, 40), (40, 20)).build())
    for precision in "fp16", "bf16":
        plans.add(precision, *op("matmul", x(7, 9), w(9, 20)).build(), precision=precision)
    assert plans.functions_reached(cpu) & {"microkernel_scalar"}.union(*PATHS.values()) == PATHS[cpu]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_layers_in_16_bits(arm_build, cpu, precision, tmp_path):
    plans, expected = Plans(arm_build, tmp_path), {}
    for case in test_16_bits.CASES:
        model, feeds = case.build()
        plans.add(case, model, feeds, precision=precision)
        matrix = model.graph.nodes[0].inputs[1]
        matrix.data, feeds["x0"] = (
            test_16_bits.rounded(each, precision) for each in (matrix.data, feeds["x0"])
        )
        expected[case] = case.expect(model, feeds)
    alone = plans.run(cpu)
    assert plans.run(cpu, threads=3) == alone
    # A short sum is rounded 32 times, each by at most 2^-11, and those errors add up as a random walk.
    tolerance = 1e-5 if cpu == "cortex-a53" or precision == "bf16" else 32**0.5 * 2**-11
    for case, array in expected.items():
        assert_near(alone[case]["y0"], array, str(case), tolerance)


@pytest.mark.parametrize("cpu", CPUS)
def test_long_fp16_sums_neither_stall_nor_overflow(arm_build, cpu, tmp_path):
    """In float16, a sum of ones would stop at 2048, and nothing passes 65504."""
    plans, depth = Plans(arm_build, tmp_path), 5001
    rows, weights = np.ones((3, depth), np.float32), np.tile(np.float32([1, 256]), (depth, 9))
    plans.add("sum", bytes(Net("y = MatMul(x, w)", x=rows.shape, w=weights)), {"x": rows}, precision="fp16")
    assert relative_error(like(rows @ weights, plans.run(cpu)["sum"]["y"]), rows @ weights) == 0
