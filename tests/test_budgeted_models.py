"""MobileNetV2 under a budget."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest

from tools import zoo
from tools.benchmark.budget import MODEL
from tools.benchmark.process import Job, Worker
from tools.benchmark.runtimes import LITE
from tools.benchmark.trainers import lite_session, load_lite
from tools.benchmark.training import tasks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return str(LITE.convert(zoo.path(MODEL), tmp_path_factory.mktemp("budget")))


def test_the_whole_process_stays_under_160_mb(file):
    plain, _ = tasks(MODEL).values()
    task = plain._replace(memory_budget=48 << 20)
    with closing(Worker(Job("48 MiB", partial(load_lite, file, task, 2)))) as worker:
        assert worker.peak_rss <= 160e6
        np.testing.assert_allclose(worker.outputs, load_lite(file, plain, 2)(), rtol=1e-5)


def test_recomputing_halves_the_arena_when_the_norms_train(file):
    _, plain = tasks(MODEL).values()
    sessions = [lite_session(file, plain._replace(memory_budget=size), 2) for size in (None, 132 << 20)]
    for _ in range(2):
        assert len({session.train_step(plain.feeds, plain.labels) for session in sessions}) == 1
    assert sessions[1].memory_usage().arena <= sessions[0].memory_usage().arena / 2
