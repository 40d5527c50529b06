"""The simulation of NEON loops, which also notices a change that makes the compiler spill."""

import shutil

import pytest

from tools import neon_loops

needs_tools = pytest.mark.skipif(
    not (shutil.which(neon_loops.GCC) and shutil.which(neon_loops.MCA)),
    reason="needs Debian's gcc-aarch64-linux-gnu and llvm-19",
)
GEMMS = {loop.name: loop for loop in neon_loops.HOT_LOOPS if "GEMM" in loop.name}


def test_a_loop_is_followed_through_its_branches():
    blocks = neon_loops.basic_blocks(
        """
        other:
            fmla v9.4s, v9.4s, v9.4s
        wanted:
            mov x0, 0
        .L1:
            fmla v0.4s, v1.4s, v2.4s  // a comment
            cbz x1, .L2
            add x2, x2, 1
        .L2:
            subs x0, x0, 1
            b.ne .L1
            ret
        """,
        "wanted",
    )
    assert "other" not in blocks
    assert neon_loops.shortest_loop(blocks, blocks["wanted"]) == []
    loop = neon_loops.shortest_loop(blocks, blocks[".L1"])
    assert [line.split()[0] for line in loop] == ["fmla", "cbz", "subs", "b.ne"]


@pytest.mark.slow
@needs_tools
def test_one_accumulator_waits_for_itself():
    """A Cortex-A510 starts two multiply-adds a cycle, and each takes four."""
    share = neon_loops.share_of_peak(["fmla v0.4s, v1.4s, v2.4s"], "fmla", "cortex-a510")
    assert share == pytest.approx(1 / 8, abs=0.01)


@pytest.mark.slow
@needs_tools
@pytest.mark.parametrize("name", GEMMS)
def test_the_matrix_products_are_near_their_peak(name):
    found = neon_loops.simulate(GEMMS[name])
    assert found.spills == 0
    assert found.out_of_order >= 0.85
    assert found.in_order >= 0.70
