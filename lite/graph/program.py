"""A program: plain data that says what to compute, with no pointers in it."""

import enum
import struct
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from lite.graph.records import Record


class Kernel(enum.IntEnum):
    """The ids of kernels/runtime/registry.c. Each kernel's file gives its operands and parameters."""

    COPY = 1
    GATHER = 2
    CAST = 3
    WHERE = 4
    BINARY_ANY = 5
    BINARY = 6
    UNARY = 7
    REDUCE = 8
    SOFTMAX = 9
    LAYER_NORM = 10
    FOLD_NORM = 11
    PACK = 12
    LINEAR = 13
    MATMUL = 14
    CONV = 15
    DEPTHWISE = 16
    POOL = 17
    CHANNEL_AFFINE = 18
    DEPTHWISE_TRANSPOSED = 19
    UNARY_GRAD = 20
    DROPOUT = 21
    SOFTMAX_GRAD = 22
    CROSS_ENTROPY = 23
    LAYER_NORM_GRAD = 24
    BATCH_SUMS = 25
    BATCH_STATISTICS = 26
    BATCH_WEIGHT_GRAD = 27
    BATCH_NORM_GRAD = 28
    WEIGHT_GRAD = 29
    DEPTHWISE_WEIGHT_GRAD = 30
    POOL_GRAD = 31
    GATHER_GRAD = 32
    GRADIENT_NORM = 33
    DECIDE = 34
    OPTIMIZE = 35
    COMMIT_STATISTICS = 36
    JUMP = 37
    TRAP = 38
    PUT_ROW = 39
    ACCUMULATE = 40
    SCATTER = 41
    TOP_K = 42
    RANDOM = 43
    UNARY_DOUBLE = 44
    RECUR = 45
    RECUR_GRAD = 46
    SUPPRESS = 47
    LIST_CHOSEN = 48
    MATMUL_ANY = 49
    CUSTOM = 50
    QUANTIZE = 51
    DEQUANTIZE = 52
    FIND_RANGE = 53
    CHOOSE_GRID = 54
    PACK_INTEGERS = 55
    INTEGER_CONV = 56
    INTEGER_DEPTHWISE = 57
    INTEGER_BINARY = 58
    INTEGER_POOL = 59
    LOOKUP = 60
    BLEND = 61
    PREPROCESS = 62
    CLIP_MASK = 63
    MASKED_GRAD = 64
    SEPARABLE = 65
    LINEAR_GRAD = 66
    SPARSE_GATHER_GRAD = 67
    ATTENTION = 68
    DEPTHWISE_BACKWARD = 69
    FLIP_SIGNS = 70
    NORMED_DEPTHWISE = 71
    NORMED_POINTWISE = 72
    POINTWISE_BACKWARD = 73


# The first regions of every program. Each input, output and weight then has one to itself.
ARENA, PACKED, LITERALS, FIRST_TENSOR_REGION = range(4)
ALIGNMENT = 64

# (region, byte offset)
Place = tuple[int, int]
NOWHERE: Place = (-1, 0)


class Step(NamedTuple):
    kernel: Kernel
    operands: list[Place]
    params: tuple[int, ...]
    sources: tuple[str, ...]  # the model's nodes that it works for; for a trap, its node and then the reason
    flops: int = 0


class Program(Record):
    steps: list[Step]
    region_sizes: list[int]
    literals: bytes = b""


def encode(steps: Iterable[Step]) -> "array[int]":
    """The words that schema/program.fbs describes."""
    words: list[int] = []
    for kernel, operands, params, _, _ in steps:
        words += kernel, len(operands), len(params)
        for place in operands:
            words += place
        words += params
    return array("q", words)


def real(number: float) -> int:
    """A real number as a step's parameter."""
    bits: int = struct.unpack("q", struct.pack("d", number))[0]
    return bits


def aligned(size: int) -> int:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
