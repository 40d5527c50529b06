"""A model that keeps every thread busy, and what /proc says about this process's threads."""

import contextlib
import functools
import os
import sys
import threading
import time
from pathlib import Path

import pytest

import lite
from tests.kernels.case import op, w, x

ALLOWED = lite.cpu_info().cores

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
on_two_cores = pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two cores")


@functools.cache
def _workload():
    case = op("matmul", x(200, 96), w(96, 160)).then("softmax").then("matmul", w(160, 96)).then("layer_norm")
    model, feeds = case.build()
    with lite.LiteSession(model, lite.Context(threads=1)) as session:
        return model, feeds, session.run(feeds)["y0"].tobytes()


def open_session(**settings):
    """A session of the model, and the ids of its workers."""
    model, before = _workload()[0], thread_ids()
    session = lite.LiteSession(model, lite.Context(**settings))
    return session, sorted(thread_ids() - before)


def runs_right(session):
    _, feeds, expected = _workload()
    return session.run(feeds)["y0"].tobytes() == expected


def thread_ids():
    return {int(name) for name in os.listdir("/proc/self/task")}


def status(thread):
    lines = Path(f"/proc/self/task/{thread}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def masks(threads):
    return [os.sched_getaffinity(thread) for thread in threads]


def eventually(condition):
    """Waits for what other threads do in their own time. The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


@contextlib.contextmanager
def confined_to(*cores):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextlib.contextmanager
def running_elsewhere(session):
    """Another thread runs the session again and again. Gives that thread's id."""
    stop, results = threading.Event(), []

    def keep_running():
        while not stop.is_set():
            results.append(runs_right(session))

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        assert eventually(lambda: results)
        yield thread.native_id
    finally:
        stop.set()
        thread.join()
    assert all(results)
