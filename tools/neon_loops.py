"""Simulates the hot NEON loops with llvm-mca, on an in-order and an out-of-order core.

    python -m tools.neon_loops [--cc "clang --target=aarch64-linux-gnu"] [--show NAME]

A loop's share of peak is the time that its multiplications alone would take, over its own time. llvm-mca
assumes that every load hits the level 1 cache and that every branch is predicted.
"""

from __future__ import annotations

import argparse
import functools
import heapq
import itertools
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
GCC = "aarch64-linux-gnu-gcc"
MCA = "llvm-mca-19"
ITERATIONS = 100
BRANCH = re.compile(r"(b|br|ret|[ct]bn?z|b\.?(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le))\b")


class Cores(NamedTuple):
    in_order: str
    out_of_order: str


# LLVM has no model of the Cortex-A76 or the A710. Neoverse N1 and N2 are those cores, as servers have them.
# Its Cortex-A55 does float multiply-adds at twice the real rate, so float loops are simulated on the A510.
ARMV8_0 = Cores("cortex-a53", "cortex-a72")
ARMV8_2 = Cores("cortex-a55", "neoverse-n1")
ARMV9 = Cores("cortex-a510", "neoverse-n2")


class HotLoop(NamedTuple):
    """The loop of `function` that has the most of `instruction`."""

    name: str
    source: str
    function: str
    instruction: str
    cores: Cores = ARMV9
    through: str = ""  # an instruction that the loop must have too


HOT_LOOPS = [
    HotLoop("float32 GEMM", "gemm/gemm_f32.c", "multiply_5_rows", "fmla"),
    HotLoop("small-K GEMM", "gemm/small_k_f32.c", "plain_4", "fmla"),
    HotLoop("float16 GEMM", "gemm/gemm_f16.c", "add_in_fp16", "fmla"),
    HotLoop("bfloat16 GEMM", "gemm/gemm_bf16.c", "multiply_5_rows", "bfdot"),
    HotLoop("int8 GEMM, ARMv8.0", "int8/widened_arm.c", "multiply_widened", "smlal", ARMV8_0),
    HotLoop("int8 GEMM, sdot", "int8/gemm_arm.c", "microkernel_sdot", "sdot", ARMV8_2),
    HotLoop("int8 GEMM, i8mm", "int8/widened_arm.c", "multiply_paired_rows", "usmmla"),
    HotLoop("few int8 rows, ARMv8.0", "int8/gemm_arm.c", "microkernel_armv8", "smlal", ARMV8_0),
    HotLoop("few int8 rows, i8mm", "int8/gemm_arm.c", "microkernel_i8mm", "usmmla"),
    HotLoop("weights in blocks", "blocks/microkernel_arm.c", "multiply_blocks", "sdot", ARMV8_2),
    HotLoop("GEMV", "gemm/gemv_f32.c", "lite_gemv_packed_neon", "fmla"),
    HotLoop("direct convolution", "gemm/small_k_f32.c", "gathering_4", "fmla"),
    HotLoop("depthwise 3 x 3", "conv/depthwise_f32.c", "row_3_1_1", "fmla"),
    HotLoop("depthwise 5 x 5", "conv/depthwise_f32.c", "row_5_1_.", "fmla"),
    HotLoop("depthwise 7 x 7", "conv/depthwise_f32.c", "row_7_1_1", "fmla"),
    HotLoop("int8 depthwise", "int8/depthwise.c", ".*", "fmla"),
    HotLoop("int8 depthwise, sdot", "int8/depthwise_quads.c", ".*", "sdot", ARMV8_2, "fcvtns"),
    HotLoop("attention's softmax", "attention/attention_f32.c", ".*", "fmla"),
]


class Simulation(NamedTuple):
    in_order: float
    out_of_order: float
    spills: int


@functools.cache
def assembly(source: str, compiler: str) -> str:
    """Compiles a file as CMakeLists.txt does."""
    flags = ["-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-math-errno", "-ffp-contract=off"]
    flags += [] if source.endswith("_arm.c") else ["-DLITE_BUILD_NEON"]
    flags += ["-fno-schedule-insns"] if "gcc" in compiler else []
    with tempfile.NamedTemporaryFile("r", suffix=".s") as output:
        command = [*shlex.split(compiler), *flags, f"-I{KERNELS}", "-g0", "-S", "-o", output.name]
        subprocess.run([*command, KERNELS / "cpu" / source], check=True)
        return Path(output.name).read_text()


@dataclass(eq=False)
class Block:
    """A basic block, with the labels of those that can follow it."""

    instructions: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)


def basic_blocks(text: str, function: str) -> dict[str, Block]:
    blocks: dict[str, Block] = {}
    block, falls_through, is_wanted = Block(), False, False

    def begin(label: str) -> Block:
        if falls_through:
            block.successors.append(label)
        return blocks.setdefault(label, Block()) if is_wanted else Block()

    for number, line in enumerate(text.splitlines()):
        line = re.split(r"//|#(?:NO_)?APP", line)[0].strip()
        line = re.sub(r"(\.16b, 0x)f{14}", r"\1", line)  # gcc extends a byte's sign, which LLVM refuses
        line = re.sub(r"^(b\S* |)(\d)[bf]?(:?)$", r"\1.Linline\2\3", line)  # inline assembly's labels
        if line.endswith(":"):
            if not line.startswith("."):
                is_wanted = bool(re.fullmatch(rf"{function}(\..*)?:", line))
            block, falls_through = begin(line[:-1]), True
        elif line and not line.startswith("."):
            block.instructions.append(line)
            if BRANCH.match(line):
                block.successors.append(line.split()[-1])
                falls_through = line.split()[0] not in ("b", "br", "ret")
                block, falls_through = begin(f"line {number}"), True
    return blocks


def shortest_loop(blocks: dict[str, Block], start: Block) -> list[str]:
    """The fewest instructions from a block back to itself, or none if it is in no loop."""
    order, seen = itertools.count(), set()
    paths = [(0, next(order), start, start.instructions)]
    while paths:
        _, _, block, path = heapq.heappop(paths)
        for successor in filter(None, map(blocks.get, block.successors)):
            if successor is start:
                return path
            if successor not in seen:
                seen.add(successor)
                longer = path + successor.instructions
                heapq.heappush(paths, (len(longer), next(order), successor, longer))
    return []


def instructions_of(loop: HotLoop, compiler: str) -> list[str]:
    def products(instructions: list[str]) -> int:
        return sum(line.startswith(loop.instruction) for line in instructions)

    blocks = basic_blocks(assembly(loop.source, compiler), loop.function)
    wanted = loop.through or loop.instruction
    starts = (b for b in blocks.values() if any(line.startswith(wanted) for line in b.instructions))
    found = (shortest_loop(blocks, block) for block in starts)
    return max(found, key=lambda body: (products(body), -len(body)))


def cycles(instructions: Sequence[str], core: str) -> float:
    command = [MCA, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "--all-views=false"]
    report = subprocess.run(
        [*command, "--summary-view"],
        input="\n".join(instructions),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    (total,) = re.findall(r"Total Cycles: +(\d+)", report)
    return int(total) / ITERATIONS


def share_of_peak(body: Sequence[str], instruction: str, core: str) -> float:
    # Each gets an accumulator of its own, so that none waits for another.
    products = [re.sub(r"\bv\d+", "v0", line) for line in body if line.startswith(instruction)]
    alone = [line.replace("v0", f"v{1 + index % 30}", 1) for index, line in enumerate(products * 30)]
    return cycles(alone[:240], core) * len(products) / len(alone[:240]) / cycles(body, core)


def simulate(loop: HotLoop, compiler: str = GCC) -> Simulation:
    body = instructions_of(loop, compiler)
    in_order, out_of_order = (share_of_peak(body, loop.instruction, core) for core in loop.cores)
    return Simulation(in_order, out_of_order, sum("[sp" in line for line in body))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cc", default=GCC, help="a compiler for aarch64")
    parser.add_argument("--show", metavar="NAME", help="print this loop's instructions instead")
    arguments = parser.parse_args()
    if arguments.show:
        (loop,) = (each for each in HOT_LOOPS if each.name == arguments.show)
        print("\n".join(instructions_of(loop, arguments.cc)))
        return
    print("| Loop | Cores | In order | Out of order | Spills |\n|---|---|---|---|---|")
    for loop in HOT_LOOPS:
        found = simulate(loop, arguments.cc)
        shares = f"{found.in_order:.0%} | {found.out_of_order:.0%}"
        print(f"| {loop.name} | {', '.join(loop.cores)} | {shares} | {found.spills} |", flush=True)


if __name__ == "__main__":
    main()
