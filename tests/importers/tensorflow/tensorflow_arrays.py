"""Seeded inputs and weights."""

import numpy as np
import tensorflow as tf

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def weight(*shape):
    return tf.constant(floats(*shape))


def ints(*values):
    return np.array(values, np.int32)
