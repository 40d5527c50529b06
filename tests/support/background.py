"""Small models for work that runs in the background, among them one that a test can hold up."""

import contextlib
import threading

import numpy as np

import lite
from tests.control.nets import ENDLESS

WAIT = 60  # seconds; it only turns a hang into a failure


def open_session(model):
    return lite.LiteSession(model, lite.Context(threads=1))


def scaling(factor=2.0):
    """y = factor * x"""
    builder = lite.ModelBuilder()
    return open_session(builder.build({"y": builder.op("mul", builder.input("x", ["N"]), factor)}))


def vector(*values):
    return np.array(values, np.float32)


def endless():
    """A session, feeds on which it ends, and feeds on which it never does."""
    net = next(iter(ENDLESS.values()))
    return net.session(threads=2), net.feeds(), net.feeds() | {"n": 2**62}


class Gate:
    def __init__(self):
        self.entered, self.opened, self.seen = threading.Event(), threading.Event(), []
        self.inside = lambda: None

    def __call__(self, x):
        self.entered.set()
        assert self.opened.wait(WAIT)
        self.inside()
        self.seen.append(x[0])
        return x


@contextlib.contextmanager
def gated():
    """A session for y = x, whose runs wait until the gate is opened."""
    gate, builder = Gate(), lite.ModelBuilder()
    lite.register_op("tests", "Gate", lambda x: x, gate)
    y = builder.op("custom", builder.input("x", ["N"]), domain="tests", op_name="Gate", arity=1)
    with open_session(builder.build({"y": y})) as session:
        try:
            yield session, gate
        finally:
            gate.opened.set()
    lite.unregister_op("tests", "Gate")
