"""What an exported .ms file holds, by importing it back, and what is refused."""

import numpy as np
import pytest

import lite
from lite.exporters import write_model
from lite.exporters.mindspore import file
from lite.graph import Dim, Graph, dims
from tests.exporters.checks import run
from tests.exporters.mindspore_cases import CASES, CNN, built
from tests.support.graphs import build, parameter, relative_error
from tests.support.nets import Net, mixed_net, noise, run_onnxruntime, small_cnn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ms"


@pytest.fixture
def written(monkeypatch):
    """The ops that are handed to the writer."""
    ops, finish = [], file._Writer.finish

    def spy(writer):
        ops.extend(node.op for node in writer._graph.nodes)
        return finish(writer)

    monkeypatch.setattr(file._Writer, "finish", spy)
    return ops


def round_trip(model, path):
    write_model(model, str(path))
    return lite.convert(path)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_form_comes_back(case, path):
    model, feeds = built(case)
    stored = model.to_bytes()
    back = round_trip(model, path)
    assert model.to_bytes() == stored, "exporting changed the model"
    for feed in feeds:
        found, expected = run(back, feed)["y0"], case.expect(model, feed)
        assert found.dtype == expected.dtype
        assert relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("make", [small_cnn, mixed_net])
def test_a_session_exports_what_onnx_runtime_computes(make, path):
    net = make()
    with lite.LiteSession(bytes(net)) as session:
        session.export(path)
    assert path.read_bytes()[4:8] == b"MSL2"
    feeds = net.feeds()
    found, expected = run(lite.convert(path), feeds), run_onnxruntime(bytes(net), feeds)
    assert list(found) == list(expected)
    assert all(relative_error(found[name], expected[name]) < 1e-5 for name in expected)


def test_a_cnn_is_transposed_once_and_its_norm_and_clip_are_fused(path, written):
    write_model(built(CNN)[0], str(path))
    assert written[:3] == ["transpose", "ms_conv", "ms_conv"]
    assert "transpose" not in written[1 : written.index("ms_max_pool")]


def test_quantized_weights_are_written_as_floats(path):
    net = Net(
        "w = DequantizeLinear(q, s) y = MatMul(x, w)",
        x=(2, 3),
        q=np.arange(-6, 6, dtype=np.int8).reshape(3, 4),
        s=np.array(0.25, np.float32),
    )
    back, x = round_trip(lite.convert(bytes(net)), path), noise(2, 3)
    assert [weight.dtype for weight in back.graph.weights() if weight.rank == 2] == [np.float32]
    assert relative_error(run(back, {"x": x})["y"], x @ np.arange(-6, 6).reshape(3, 4) / 4) < 1e-6


def test_float16_becomes_float32(path):
    x, weight = noise(2, 3), noise(3, 4).astype(np.float16)
    model = build(lambda b, x: b.op("matmul", x, parameter(weight, "w")), {"x": x.astype(np.float16)})
    found = run(round_trip(model, path), {"x": x})["y0"]
    assert found.dtype == np.float32 and relative_error(found, x @ weight) < 1e-6


def test_integer_inputs_are_refused_with_the_mend(path):
    model = build(lambda b, q, s: b.op("dequantize", q, s), {"q": np.ones(3, np.int8), "s": noise()})
    with pytest.raises(lite.UnsupportedError, match="float inputs and outputs"):
        write_model(model, str(path))


def test_outputs_that_are_inputs_or_twins_keep_their_names(path):
    x = noise(3)
    model = build(lambda b, x: [x, *[b.op("exp", x)] * 2], {"x": x})
    found = run(round_trip(model, path), {"x": x})
    np.testing.assert_allclose([found["y0"], found["y1"], found["y2"]], [x, np.exp(x), np.exp(x)], 1e-6)
    with pytest.raises(lite.InputError, match="both an input and an output 'x'"):
        write_model(lite.Model(Graph(model.graph.inputs, [], {"x": model.graph.inputs[0]})), str(path))


def test_all_that_is_unsupported_is_listed_and_the_old_file_stays(path):
    def function(b, image, wide, ids):
        pooled = b.op("max_pool", image, kernel=(2, 2), dilations=(2, 2))
        return [pooled, b.op("exp", wide), b.op("mul", ids, 2**40), b.op("bitwise_and", ids, ids)]

    model = build(function, {"image": noise(1, 2, 5, 5), "wide": np.ones(3), "ids": np.arange(3)})
    path.write_bytes(b"earlier")
    with pytest.raises(lite.UnsupportedError) as caught:
        write_model(model, str(path))
    assert {need.removeprefix("export to .ms of "): node for node, need in caught.value.problems} == {
        "max_pool with dilation": "max_pool_0",
        "exp on float64": "exp_1",
        "mul with integers beyond 32 bits": "mul_2",
        "bitwise_and": "bitwise_and_3",
    }
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"earlier"]


WIDE = [1, 2**40, 3]


@pytest.mark.parametrize(
    ("text", "constants"),
    [
        ("n = Shape(x); y = Slice(table, zero, n)", {"table": WIDE, "zero": [0]}),
        ("n = Shape(x); y = Concat<axis=0>(n, table)", {"table": WIDE}),
        ("y = Slice(x, zero, end, zero, step)", {"zero": [0], "end": [9], "step": [2**40]}),
    ],
    ids=["sliced", "beside a free size", "as a step"],
)
def test_no_integer_is_cut_to_32_bits(text, constants, path):
    with pytest.raises(lite.UnsupportedError, match=r"beyond 32 bits|this int64 output"):
        write_model(lite.convert(bytes(Net(text, x=("N",), **constants))), str(path))


def test_a_product_needs_a_fixed_size(path):
    x = noise(2, 7)
    back = round_trip(lite.convert(bytes(Net("y = ReduceProd<axes=[1]>(x)", x=("N", 7)))), path)
    np.testing.assert_allclose(run(back, {"x": x})["y"], x.prod(1, keepdims=True), 1e-6)
    with pytest.raises(lite.UnsupportedError, match="over a free dimension"):
        round_trip(lite.convert(bytes(Net("y = ReduceProd<axes=[0]>(x)", x=("N", 7)))), path)


def test_a_model_that_reads_no_input_is_refused(path):
    with pytest.raises(lite.UnsupportedError, match="constant outputs"):
        write_model(build(lambda b, x: b.op("shape", x), {"x": noise(3)}), str(path))


def test_a_model_too_large_for_the_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(file, "_LARGEST_FILE", 1000)
    with pytest.raises(lite.UnsupportedError, match="2 GiB"):
        write_model(built(CNN)[0], str(path))
    assert not path.exists()


def test_a_size_is_taken_apart():
    n, h = Dim.symbol("N"), Dim.symbol("H")
    assert dims.outermost(2 * n * h + 1) == ("sum", (1, 2 * n * h))
    assert dims.outermost(2 * n * h) == ("product", (h, n, 2))
    assert dims.outermost((h + 1) // 2) == ("floor_div", (h + 1, 2))
