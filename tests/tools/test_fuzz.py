"""The fuzzer of model files. Each format's seeded pass stands with that format's tests."""

import json
import subprocess
import sys

import numpy as np
import pytest

import lite
from tests.importers.caffe.nets import caffemodel, inputs, layer
from tests.support.ms_files import one_node
from tests.support.nets import assert_same, noise, small_cnn
from tools.fuzz import corpus, trial
from tools.fuzz.cases import Cases
from tools.fuzz.corpus import Sample
from tools.fuzz.formats import FORMATS

X, W = noise(2, 3, 8, 8), noise(4, 192)
LAYER = layer("InnerProduct", "inner_product_param { num_output: 4 bias_term: false }")
SAMPLES = {
    "lite": lambda: Sample(lite.convert(bytes(small_cnn()), gears={"batch_sizes": [1, 2]}).to_bytes()),
    "onnx": lambda: Sample(bytes(small_cnn())),
    "mindspore": lambda: Sample(one_node("FullConnection", X, W)),
    "caffe": lambda: Sample((inputs(x=X.shape) + LAYER).encode(), caffemodel({"it": [W]})),
}


def results(sample):
    with lite.LiteSession(lite.convert(sample.data, weights=sample.weights)) as session:
        return session.run(X)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_tree_holds_the_whole_model(name):
    sample, (decode, encode) = SAMPLES[name](), FORMATS[name]
    assert_same(results(encode(decode(sample), True)), results(sample))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_seed_gives_one_file_whatever_came_before(name):
    first, second = (Cases(name, [SAMPLES[name]()]) for _ in range(2))
    files = [first[seed] for seed in range(40)]
    assert files[::-1] == [second[seed] for seed in reversed(range(40))]
    assert len(set(files)) > 30


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (lambda: np.float32(1) / np.float32(0), RuntimeWarning),
        (lambda: lite.Context(threads=object()), trial.Unacceptable),
    ],
)
def test_a_warning_and_a_useless_message_are_findings(monkeypatch, fault, raised):
    monkeypatch.setattr(lite, "convert", lambda *_, **__: fault())
    with pytest.raises(raised):
        trial.outcome(Sample(b""))


FAULTS = """
import itertools, json, os, signal
from tools.fuzz import campaign

def attempt(seed):
    if seed == 1: os.kill(os.getpid(), signal.SIGSEGV)
    while seed == 2: pass
    if seed == 3: sum(itertools.repeat(0))
    if seed == 4: bytearray(1 << 28)
    if seed in (5, 7): {}[seed]
    return "fine"

tally = campaign.run(attempt, range(9), 60, campaign.Limits(cpu_seconds=0.1, memory=1 << 26))
print(json.dumps([tally.outcomes["fine"], {cause.split(" in ")[0]: n for cause, n in tally.seeds.items()}]))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=corpus.ROOT, capture_output=True, text=True)


def test_a_campaign_outlives_its_workers_and_groups_what_it_finds():
    causes = {
        "crash (SIGSEGV)": [1],
        "Hang": [2],
        "hang (SIGXCPU)": [3],
        "MemoryError": [4],
        "KeyError": [5, 7],
    }
    assert json.loads(python("-c", FAULTS).stdout) == [3, causes]


def test_the_command(tmp_path):
    corpus.save([SAMPLES["caffe"]()], tmp_path / "caffe")
    done = python("-m", "tools.fuzz", "caffe", "--cases", "20", "--corpus", tmp_path)
    assert (done.returncode, done.stdout[:18]) == (0, "caffe: 20 cases in"), done.stderr
