"""Each mistake has its typed error, and the session works as before after it."""

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import lite
from lite.errors import BY_CODE
from tests.support.nets import Fed, Net, assert_same, noise

LOOKUP = Net(
    "g = Gather(table, ids); m = Add(a, b); y = Mul(g, m)",
    table=noise(5, 3),
    ids=Fed(np.int32([4, -5])),
    a=("N", 3),
    b=("N", 3),
)
FEEDS = LOOKUP.feeds()


def run_with(**changes):
    return lambda session: session.run(FEEDS | changes)


MISTAKES = [
    (lambda s: s.run(FEEDS["a"]), "in a dict"),
    (lambda s: s.run({"a": FEEDS["a"]}), r"\['ids', 'b'\] are missing"),
    (lambda s: s.run({"ids": FEEDS["ids"], "a": FEEDS["a"], "B": FEEDS["b"]}), "no input named 'B'"),
    (run_with(extra=1), "no input named 'extra'"),
    (run_with(ids=[1.0, 2.0]), "'ids' must be int32, but float64"),
    (run_with(ids=[1, 2**40]), "cannot hold"),
    *((run_with(a=bad), "'a' must be float32") for bad in (None, "text", np.ones((2, 3), complex))),
    (run_with(a=[[1, 2, 3], [4]]), "cannot be made one"),
    (run_with(a=noise(2, 4)), r"\[N, 3\], but \[2, 4\]"),
    (run_with(a=noise(3)), r"\[N, 3\], but \[3\]"),
    (run_with(b=noise(1, 3)), "'N' is 2 in input 'a', but 1 in 'b'"),
    (run_with(a=noise(4, 3), b=noise(4, 3)), "Node 'Y'.*broadcast"),
    *((run_with(ids=[0, bad]), f"Node 'G'.*{bad}") for bad in (5, -6, 2**31 - 1)),
    (lambda s: s.resize([2, 3]), "dict of shapes"),
    (lambda s: s.resize({"q": [2, 3]}), "no input named 'q'"),
    (lambda s: s.resize({"a": [2, 4]}), "Node 'M'"),
    *(
        (lambda s, bad=bad: s.resize({"a": bad}), "whole sizes")
        for bad in (2, [2], [-1, 3], [2.0, 3], "ab", {2, 3}, np.array(2))
    ),
    (lambda s: s.get_input_by_tensor_name("y"), "no input named 'y'"),
    (lambda s: s.get_input_by_tensor_name(["a"]), "no input named"),
    (lambda s: s.get_output_by_tensor_name("g"), "no output named 'g'"),
    (lambda s: s.get_outputs_by_node_name("G"), "no output node named 'G'"),
    (lambda s: s.run_graph(before=True), "functions"),
    (lambda s: s.profile(FEEDS, runs=0), "at least 1"),
    (lambda s: s.compile_graph(None), "a path or bytes"),
]


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_input_errors(mistake, message, has_run):
    session = LOOKUP.session()
    if has_run:
        session.run(FEEDS)
    with pytest.raises(lite.InputError, match=message):
        mistake(session)
    assert_same(session.run(FEEDS), LOOKUP.expected(FEEDS))


@pytest.mark.parametrize(
    "setting",
    [{"threads": 0}, {"threads": 1.5}, {"bind": "huge"}, {"precision": "int8"}, {"memory_limit": -1}],
)
def test_bad_contexts(setting):
    with pytest.raises(lite.InputError, match=next(iter(setting))):
        lite.Context(**setting)


CALLS = {
    "run": [FEEDS],
    "run_graph": [],
    "resize": [{}],
    "get_inputs": [],
    "get_outputs": [],
    "get_output_tensor_names": [],
    "memory_usage": [],
}


@pytest.mark.parametrize("method", CALLS)
def test_state_errors(method):
    with lite.LiteSession() as session:
        with pytest.raises(lite.StateError, match="compile_graph"):
            getattr(session, method)(*CALLS[method])
        session.compile_graph(bytes(LOOKUP))
    session.close()
    for name, arguments in (
        (method, CALLS[method]),
        ("compile_graph", [bytes(LOOKUP)]),
        ("bind_thread", [True]),
    ):
        with pytest.raises(lite.StateError, match="closed"):
            getattr(session, name)(*arguments)


def test_a_session_cannot_be_copied(session):
    with pytest.raises(lite.StateError, match="copied"):
        copy.copy(session)


def test_codes_are_those_of_the_c_api():
    header = (Path(__file__).parents[2] / "kernels/include/lite.h").read_text()
    codes = re.findall(r"LITE_(\w+_ERROR|CANCELLED) = (\d+)", header)
    assert {int(code): getattr(lite, name.title().replace("_", "")) for name, code in codes} == BY_CODE
    assert all(pickle.loads(pickle.dumps(error("why"))).code == code for code, error in BY_CODE.items())


def test_control_characters_in_names_stay_text():
    net = Net("y = Relu(x)", x=(1,))
    net.proto.graph.node[0].name = net.proto.graph.node[0].op_type = "é\x1b[2J\n\u202e"
    with pytest.raises(lite.UnsupportedError) as caught:
        net.session()
    assert str(caught.value).split("\n")[1] == r"  op é\x1b[2J\n\u202e: node 'é\x1b[2J\n\u202e'"
