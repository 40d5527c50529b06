"""`Context(cache=folder)`: what is found again, what never is, and entries that are of no use."""

import subprocess
import sys

import numpy as np
import pytest

import lite
from lite.compiler import CompiledGraph
from lite.format import cache
from lite.session.cache.entries import KEPT_SHAPES
from tests.support.nets import Net, assert_same, noise


@pytest.fixture
def compilations(monkeypatch):
    """It grows by one with each."""
    seen, compile_graph = [], CompiledGraph.__init__

    def noting(self, *arguments):
        seen.append(None)
        compile_graph(self, *arguments)

    monkeypatch.setattr(CompiledGraph, "__init__", noting)
    return seen


@pytest.fixture
def check(net, tmp_path, compilations):
    """Holds a new session against ONNX Runtime, and tells whether it had to compile."""

    def check(net=net, batch=2, **context):
        before, feeds = len(compilations), net.feeds(N=batch)
        assert_same(net.session(cache=tmp_path, **context).run(feeds), net.expected(feeds))
        return len(compilations) > before

    return check


def test_a_model_is_compiled_once_for_each_shape_and_setting(check):
    assert [check(), check(), check(batch=3), check(batch=3), check()] == [True, False, True, False, False]
    assert [check(threads=2), check(optimize=False), check(optimize=False)] == [False, True, False]


def test_another_process_runs_without_the_compiler(net, tmp_path):
    model, feed, folder = tmp_path / "net.lite", tmp_path / "x.npy", tmp_path / "new" / "cache"
    lite.convert(bytes(net)).save(model)
    np.save(feed, net.feeds()["x"])
    expected = lite.LiteSession(model, lite.Context(cache=folder)).run(net.feeds())
    script = """import sys, lite, numpy
outputs = lite.LiteSession(sys.argv[1], lite.Context(cache=sys.argv[2])).run(numpy.load(sys.argv[3]))
assert "lite.compiler" not in sys.modules
sys.stdout.buffer.write(b"".join(y.tobytes() for y in outputs.values()))"""
    found = subprocess.check_output([sys.executable, "-c", script, model, folder, feed])
    assert found == b"".join(y.tobytes() for y in expected.values())


def test_constants_attributes_and_wiring_tell_models_apart(check):
    texts = "y = Sub(x, k)", "y = Sub(k, x)", "y = Elu<alpha=0.5>(x)", "y = Elu<alpha=0.25>(x)"
    nets = [Net(text, x=(2, 3), k=2.0) for text in texts]
    nets += [Net("y = Reshape(x, s)", x=(2, 3), s=shape) for shape in ([3, 2], [6, 1])]
    assert all(check(net) for net in nets)
    assert not any(check(net) for net in nets)


def test_other_parameters_share_the_programs(check):
    first, second = (Net("y = MatMul(x, w)", x=(2, 5), w=noise(5, 7, seed=seed)) for seed in (1, 2))
    assert check(first) and not check(second)


def test_another_release_compiles_again(check, monkeypatch):
    check()
    monkeypatch.setattr("lite.session.cache.keys.__version__", "99")
    assert check()


def test_a_damaged_or_foreign_entry_is_replaced(check, tmp_path):
    check(Net("y = Neg(x)", x=(3,)))
    (other,) = tmp_path.iterdir()
    check()
    (entry,) = set(tmp_path.iterdir()) - {other}
    whole = entry.read_bytes()
    flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
    for content in b"", whole[: len(whole) // 2], flipped, other.read_bytes():
        entry.write_bytes(content)
        assert check() and not check()


def test_a_program_that_the_verifier_refuses_is_replaced(check, tmp_path):
    check()
    (entry,) = tmp_path.iterdir()
    key = bytes.fromhex(entry.stem)
    head, shape, stored = cache.read_entry(entry, key)

    def overrunning(part):
        code, *rest = cache.split(part)
        program = cache.decode_program(code)
        operands = program.steps[0].operands
        operands[0] = operands[0][0], 1 << 40
        return cache.join([cache.encode_program(program), *rest])

    for parts in [overrunning(head), shape, stored], [head, shape, overrunning(stored)], [head, shape, b"?"]:
        cache.write_entry(entry, key, parts)
        assert check() and not check()


def test_a_head_that_compiling_does_not_give_again_is_replaced(net, check, tmp_path):
    check()
    (entry,) = tmp_path.iterdir()
    key = bytes.fromhex(entry.stem)
    head, *rest = cache.read_entry(entry, key)
    prepare, order, *made = cache.split(head)
    cache.write_entry(entry, key, [cache.join([prepare, order + b" ", *made]), *rest])
    assert not check() and check(batch=3)
    assert cache.read_entry(entry, key)[0] == head


def test_a_folder_that_cannot_be_written_does_no_harm(net, tmp_path):
    (tmp_path / "file").touch()
    assert_same(net.session(cache=tmp_path / "file" / "cache").run(net.feeds()), net.expected(net.feeds()))


def test_only_the_latest_shapes_are_kept(check):
    net = Net("y = Neg(x)", x=("N",))
    assert all(check(net, batch) for batch in range(1, KEPT_SHAPES + 2))
    assert not check(net, 2) and check(net, 1)


def test_a_session_from_the_cache_compiles_for_what_needs_more(net, check, tmp_path):
    check()
    feeds, plain, nodes = net.feeds(), net.session(), []
    session = net.session(cache=tmp_path)
    session.run(feeds)
    session.trim()
    session.run_graph(after=lambda node, *_: nodes.append(node.name))
    assert nodes
    with pytest.raises(lite.InputError):
        session.run(feeds["x"][0])
    assert [row[:3] for row in session.profile(feeds, 1)] == [row[:3] for row in plain.profile(feeds, 1)]
    halved = {name: weight / 2 for name, weight in plain.get_weights().items() if weight.ndim > 1}
    for each in session, plain:
        each.update_weights(halved)
    assert_same(session.run(feeds), plain.run(feeds))


def test_a_model_of_several_programs_is_not_stored(check, tmp_path):
    assert check(Net("y = NonZero(x)", x=(4,))) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", [True, "", b"bytes", "a\0b"])
def test_the_cache_must_be_a_path(folder):
    with pytest.raises(lite.InputError, match="`cache` must be"):
        lite.Context(cache=folder)
