"""The pool's threads: their lives, their cores, and what they leave of the caller's state."""

import ctypes
import gc
import os
import platform
import signal
import time

import numpy as np
import pytest

import lite
from lite.runtime import Pool
from lite.session.context import cores_to_bind
from tests.runtime.threads import (
    ALLOWED,
    confined_to,
    eventually,
    masks,
    on_linux,
    on_two_cores,
    open_session,
    running_elsewhere,
    runs_right,
    status,
    thread_ids,
)
from tests.support.graphs import build

pytestmark = on_linux


def are_asleep(workers):
    """A spinning thread is in state R, and one that polls keeps being switched in."""

    def look():
        return [(s["State"][0], s["voluntary_ctxt_switches"]) for s in map(status, workers)]

    before = look()
    time.sleep(0.1)
    return look() == before and all(state == "S" for state, _ in before)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_caller_is_one_of_the_threads_and_close_ends_the_others(threads):
    session, workers = open_session(threads=threads)
    assert len(workers) == threads - 1
    assert runs_right(session)
    session.close()
    assert eventually(lambda: thread_ids().isdisjoint(workers))  # /proc lags a little behind a join


def test_dropping_a_session_ends_its_workers():
    session, workers = open_session(threads=3)
    del session
    gc.collect()
    assert eventually(lambda: thread_ids().isdisjoint(workers))


@pytest.mark.parametrize("threads", [0, -1, 1025])
def test_a_bad_thread_count(threads):
    with pytest.raises(lite.InputError, match="from 1 to 1024"):
        Pool(threads, "scalar")


def test_idle_workers_sleep_and_a_run_wakes_them():
    session, workers = open_session(threads=3)
    with session:
        assert eventually(lambda: are_asleep(workers))
        switches = [status(worker)["voluntary_ctxt_switches"] for worker in workers]
        assert runs_right(session)
        assert eventually(lambda: are_asleep(workers))
        assert all(status(w)["voluntary_ctxt_switches"] != before for w, before in zip(workers, switches))


def test_workers_leave_signals_to_the_application():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    session, (worker,) = open_session(threads=2)
    with session:
        blocked = int(status(worker)["SigBlk"], 16)
    assert all(blocked >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM))
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == before


@pytest.mark.parametrize("bind", [None, "big"])
def test_many_more_threads_than_cores(bind):
    with confined_to(*ALLOWED[:2]):
        session, _ = open_session(threads=32, bind=bind)
        with session:
            assert all(runs_right(session) for _ in range(20))


@on_two_cores
def test_threads_are_bound_in_the_order_of_the_list():
    first, second = ALLOWED[:2]
    session, workers = open_session(threads=3, bind=[second, first])
    with session, running_elsewhere(session) as caller:
        assert eventually(lambda: masks([caller, *workers]) == [{second}, {first}, {second}])


@on_two_cores
@pytest.mark.parametrize("bind", ["big", "mid", "little"])
def test_binding_to_a_class_gives_each_thread_a_core_of_its_own(bind):
    session, workers = open_session(threads=2, bind=bind)
    cores = cores_to_bind(session.context, lite.cpu_info())
    assert len(set(cores)) == 2
    with session, running_elsewhere(session) as caller:
        assert eventually(lambda: masks([caller, *workers]) == [{core} for core in cores])


@on_two_cores
def test_bind_thread_binds_and_unbinds():
    session, (worker,) = open_session(threads=2)
    with session:
        assert masks([worker]) == [set(ALLOWED)]
        session.bind_thread(True)
        assert eventually(lambda: len(os.sched_getaffinity(worker)) == 1)
        session.bind_thread(False)
        assert eventually(lambda: masks([worker]) == [set(ALLOWED)])


@on_two_cores
def test_the_callers_mask_is_restored():
    session, _ = open_session(threads=2, bind=ALLOWED[:1])
    with session:
        assert runs_right(session)
        assert os.sched_getaffinity(0) == set(ALLOWED)
        with confined_to(ALLOWED[1]):
            assert runs_right(session)
            assert os.sched_getaffinity(0) == {ALLOWED[1]}


@on_two_cores
def test_a_caller_is_never_moved_out_of_its_own_mask():
    session, _ = open_session(threads=1, bind=ALLOWED[:1])
    with session, confined_to(ALLOWED[1]), running_elsewhere(session) as caller:
        for _ in range(200):
            assert masks([caller]) == [{ALLOWED[1]}]
            time.sleep(0.0002)


@on_two_cores
@pytest.mark.parametrize("bind", ["big", "little", ALLOWED], ids=["big", "little", "list"])
def test_binding_stays_inside_an_inherited_mask(bind):
    with confined_to(ALLOWED[1]):
        session, workers = open_session(threads=3, bind=bind)
    with session:
        assert runs_right(session)
        assert eventually(lambda: are_asleep(workers))
        assert masks(workers) == [{ALLOWED[1]}] * 2


def test_the_pool_itself_ignores_cores_outside_its_mask():
    before = thread_ids()
    with confined_to(ALLOWED[-1]):
        pool = Pool(4, "scalar")
    workers = thread_ids() - before
    pool.bind([0, ALLOWED[0], -7, 5000])
    assert eventually(lambda: are_asleep(workers))
    assert masks(workers) == [{ALLOWED[-1]}] * 3
    pool.close()


def test_binding_to_no_allowed_core_warns_and_runs():
    with pytest.warns(UserWarning, match="not binding"):
        session, workers = open_session(threads=2, bind=[5000])
    with session:
        assert runs_right(session)
        assert masks(workers) == [set(ALLOWED)]


FE_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}


@pytest.mark.skipif(platform.machine() not in FE_UPWARD, reason="needs the value of FE_UPWARD")
def test_the_callers_rounding_neither_leaks_in_nor_is_lost():
    libm = ctypes.CDLL("libm.so.6")
    one, tiny = np.ones(100000, np.float32), np.full(100000, 1e-20, np.float32)
    feeds = {"a": one, "b": tiny}
    model = build(lambda builder, a, b: builder.op("add", a, b), feeds)
    before = libm.fegetround()
    libm.fesetround(FE_UPWARD[platform.machine()])
    try:
        with lite.LiteSession(model, lite.Context(threads=2)) as session:
            sums = [session.run(feeds)["y0"] for _ in range(20)]
        own_sum, own_denormal = one + tiny, tiny * tiny
    finally:
        libm.fesetround(before)
    assert np.all(np.array(sums) == 1)
    assert np.all(own_sum > 1)
    assert np.all(own_denormal > 0)
