"""A forked child has none of its parent's workers, and may have been cut off in the middle of a run."""

import os
import signal
import traceback

import pytest

from tests.runtime.threads import (
    ALLOWED,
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

pytestmark = [on_linux, pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")]


def succeeds_in_child(function, *arguments):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)  # ends a deadlock
        try:
            function(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def run_then_close(session):
    assert runs_right(session)
    assert len(thread_ids()) == session.context.threads
    session.close()
    assert eventually(lambda: len(thread_ids()) == 1)


def close(session):
    session.close()


def bind_then_run(session):
    session.bind_thread(True)
    run_then_close(session)


def fork_again(session):
    assert runs_right(session)
    assert succeeds_in_child(run_then_close, session)
    run_then_close(session)


ACTS = [run_then_close, close, bind_then_run, fork_again]


@pytest.mark.parametrize("act", ACTS)
def test_fork_while_the_workers_sleep(act):
    session, workers = open_session(threads=3)
    with session:
        assert eventually(lambda: all(status(worker)["State"][0] == "S" for worker in workers))
        assert succeeds_in_child(act, session)
        assert runs_right(session)


@pytest.mark.parametrize("act", ACTS)
def test_fork_while_another_thread_runs(act):
    session, _ = open_session(threads=3)
    with session, running_elsewhere(session):
        assert all(succeeds_in_child(act, session) for _ in range(8))


@on_two_cores
def test_a_child_that_narrows_its_mask_keeps_its_workers_in_it():
    def narrow_then_run(session):
        os.sched_setaffinity(0, ALLOWED[:1])
        assert runs_right(session)
        (worker,) = thread_ids() - {os.getpid()}
        assert eventually(lambda: status(worker)["State"][0] == "S")
        assert masks([worker]) == [{ALLOWED[0]}]

    session, _ = open_session(threads=2, bind=ALLOWED[:2])
    with session:
        assert succeeds_in_child(narrow_then_run, session)
