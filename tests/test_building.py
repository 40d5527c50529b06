import numpy as np
import pytest

import lite
from tests.exporters.checks import round_trip, run
from tests.support.graphs import relative_error
from tests.support.nets import Fed, Net, assert_same, noise, run_onnxruntime, small_cnn
from tools import zoo

MASK = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]])


def encoder():
    """Headless, and with an input that only a head will read."""
    net = Net("h = MatMul(x, w); y = Tanh(h)", x=("N", "S", 4), w=noise(4, 6), mask=Fed(MASK))
    return lite.convert(bytes(net), input_shapes={"mask": ["N", "S"]})


def small_classifier(seed=0):
    b = lite.ModelBuilder(seed=seed)
    x = b.conv(b.input("x", ["N", 2, 6, 6]), 8, 3, padding=1, bias=False, name="conv")
    x = b.op("relu", b.batch_norm(x, name="norm"))
    return b.build({"logits": b.linear(b.dropout(b.global_average_pool(x), 0.1), 2, name="head")})


def test_pooling_and_a_head_on_a_model_that_does_not_change():
    source, x = encoder(), noise(3, 3, 4)
    stored, hidden = source.to_bytes(), np.tanh(x @ source.weights["w"])
    b = lite.ModelBuilder(source)
    y = b.tensor("y")
    pooled = b.mean_pool(y, mask=b.tensor("mask"))
    outputs = {"logits": b.linear(pooled, 2, name="head"), "mean": b.mean_pool(y), "first": b.first_token(y)}
    model = lite.Model.load(b.build(outputs).to_bytes())

    means = np.stack([hidden[0].mean(0), hidden[1, 0], np.zeros(6, np.float32)])
    logits = means @ model.weights["head.weight"].T + model.weights["head.bias"]
    expected = {"logits": logits, "mean": hidden.mean(1), "first": hidden[:, 0]}
    assert_same(run(model, {"x": x, "mask": MASK}), expected)
    assert [info.shape for info in model.outputs] == [("N", 2), ("N", 6), ("N", 6)]
    assert source.to_bytes() == stored


def test_a_new_head_may_take_the_name_of_the_output_that_it_replaces(tmp_path):
    b = lite.ModelBuilder(lite.Model(lite.convert(bytes(small_cnn())).graph, {"author": "me"}))
    model = b.build({"y": b.linear(b.tensor("F:0"), 7, name="fc"), "features": b.tensor("f")})
    assert model.metadata == {"author": "me"}
    assert "head" not in model.weights
    assert [info.shape for info in round_trip(model, tmp_path / "net.onnx").outputs] == [("N", 7), ("N", 4)]


def test_only_the_inputs_in_use_are_kept():
    b = lite.ModelBuilder(encoder())
    assert [info.name for info in b.build({"first": b.first_token(b.tensor("h"))}).inputs] == ["x"]


def test_building_again_leaves_the_earlier_model():
    b = lite.ModelBuilder()
    y = b.linear(b.input("x", [1, 2]), 3)
    first = b.build({"y": y})
    stored = first.to_bytes()
    assert [info.name for info in b.build({"other": y, "z": b.op("relu", y)}).outputs] == ["other", "z"]
    assert first.to_bytes() == stored


def test_new_weights_are_as_in_pytorch_and_seeded():
    weights = small_classifier().weights
    assert {name: array.shape for name, array in weights.items()} == {
        "conv.weight": (8, 2, 3, 3),
        **{f"norm.{part}": (8,) for part in ("weight", "bias", "running_mean", "running_var")},
        "head.weight": (2, 8),
        "head.bias": (2,),
    }
    assert 0.9 < np.abs(weights["conv.weight"]).max() * 18**0.5 <= 1
    assert [set(array) for name, array in weights.items() if "norm" in name] == [{1}, {0}, {0}, {1}]
    assert small_classifier().to_bytes() == small_classifier().to_bytes()
    assert not np.array_equal(small_classifier(seed=1).weights["head.weight"], weights["head.weight"])


def test_conv_takes_pytorchs_settings():
    b = lite.ModelBuilder()
    y = b.conv(
        b.input("x", [1, 4, 9, 9]), 6, (3, 2), stride=2, padding=(1, 0), dilation=(1, 2), groups=2, name="c"
    )
    model, text = b.build({"y": y}), "y = Conv<strides=[2,2],pads=[1,0,1,0],dilations=[1,2],group=2>(x, w, b)"
    net = Net(text, x=(1, 4, 9, 9), w=model.weights["c.weight"], b=model.weights["c.bias"])
    assert_same(run(model, net.feeds()), net.expected(net.feeds()))


def test_ops_take_parameters_and_constants():
    b, values, table = lite.ModelBuilder(), np.arange(4.0), noise(2, 4)
    x = b.op("mul", b.input("x", ["N", 4]), b.parameter("gain", values))
    x = b.op("pad", b.op("add", x, table), [0, 0, 0, 1], None)
    x = b.op("where", b.op("less", x, 0), -1, x)
    row = b.op("gather", b.op("transpose", x, perm=np.array([1, 0])), 1, axis=np.int64(1), name="row")
    model = lite.Model.load(b.build({"y": row}).to_bytes())
    expected = np.append(noise(2, 4, seed=1)[1] * values + table[1], 0).astype(np.float32)
    values[:] = table[:] = 0  # the builder has its own copies
    assert_same(run(model, noise(2, 4, seed=1)), {"y": np.where(expected < 0, np.float32(-1), expected)})
    assert list(model.weights) == ["gain"]


def test_a_built_model_trains_and_exports(tmp_path):
    labels = np.arange(32) % 2
    x = noise(32, 2, 6, 6) + np.float32(labels)[:, None, None, None]
    config = lite.TrainConfig(optimizer=lite.Adam(lr=0.05), batch_norm="train")
    with lite.LiteSession(small_classifier(), lite.Context(threads=1), train=config) as session:
        session.fit(x, labels, epochs=10, batch_size=8, progress=False)
        assert session.evaluate(x, labels)["accuracy"] == 1
        assert session.get_weights()["norm.running_mean"].all()
        assert_same(run_onnxruntime(session.export(tmp_path / "net.onnx"), {"x": x}), session.run(x))


FOREIGN = lite.ModelBuilder().input("x", [5])
MISTAKES = [
    (lambda b, y: lite.ModelBuilder("net.onnx"), "must be a Model, not str"),
    (lambda b, y: lite.ModelBuilder(seed=-1), "`seed`"),
    (lambda b, y: b.tensor("z"), "no tensor named 'z'"),
    (lambda b, y: b.tensor(y), "A name must be a str"),
    (lambda b, y: b.input("h", [1]), "already has a tensor named 'h'"),
    (lambda b, y: b.input("z", [1], "complex64"), "not an element type"),
    (lambda b, y: b.input("z", 3), "list of sizes and names"),
    (lambda b, y: b.input("z", [1] * 9), "9 dimensions"),
    (lambda b, y: b.parameter("w", [1]), "already has a tensor named 'w'"),
    (lambda b, y: b.parameter("p", [[1], [1, 2]]), "array of real numbers"),
    (lambda b, y: b.linear(y, 2, name="H"), "already has a node named 'H'"),
    (lambda b, y: b.linear(y, 0), "`features`"),
    (lambda b, y: b.linear("y", 2), "not str"),
    (lambda b, y: b.linear(FOREIGN, 2), "not one of this builder's"),
    (lambda b, y: b.linear(b.tensor("mask"), 2), r"takes float32 .* 'mask' is int64\[N, S\]"),
    (lambda b, y: b.conv(y, 2, 1), "fixed size above 0 on axis 1"),
    (lambda b, y: b.conv(b.input("z", [1, 3, 4]), 2, 1, groups=2), "`groups` must divide"),
    (lambda b, y: b.conv(b.input("z", [1, 3, 4]), 2, (1, 1)), "`kernel` must be one number"),
    (lambda b, y: b.conv(b.input("z", [1, 3, 4]), 2, 5), "smaller than the window"),
    (lambda b, y: b.batch_norm(b.tensor("w"), momentum=2), "at most 1"),
    (lambda b, y: b.dropout(y, 1), "`ratio`"),
    (lambda b, y: b.mean_pool(b.tensor("w")), "batch, tokens, features"),
    (lambda b, y: b.mean_pool(y, y), r"mask must be \['N', 'S'\]"),
    (lambda b, y: b.op("rellu", y), "no op named 'rellu'.*'relu'"),
    (lambda b, y: b.op("activation_grad", y, y), "no op named 'activation_grad'"),
    (lambda b, y: b.op("relu"), r"its inputs are \(x\)"),
    (lambda b, y: b.op("relu", y, leak=1), "no attribute 'leak'"),
    (lambda b, y: b.op("add", y, b.tensor("x")), "do not broadcast"),
    (lambda b, y: b.op("add", y, [0.5]), "whole number"),
    (lambda b, y: b.op("mul", b.tensor("mask"), 0.5), "0.5 does not fit int64"),
    (lambda b, y: b.op("transpose", y, perm=[0.0, 1, 2]), "`perm`"),
    (lambda b, y: b.build({}), "at least one tensor"),
    (lambda b, y: b.build(y), "must be a dict"),
    (lambda b, y: b.build({"h": y}), "already has a tensor named 'h'"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_mistakes_are_named(mistake, message):
    b = lite.ModelBuilder(encoder())
    with pytest.raises(lite.InputError, match=message):
        mistake(b, b.tensor("y"))


def test_a_call_that_fails_adds_nothing():
    b = lite.ModelBuilder()
    x = b.input("x", [1, 3, 4])
    b.parameter("layer.bias", [1])
    with pytest.raises(lite.InputError, match="smaller than the window"):
        b.conv(x, 2, 5, name="layer")
    with pytest.raises(lite.InputError, match=r"tensor named 'layer\.bias'"):
        b.conv(x, 2, 3, name="layer")
    assert list(b.build({"y": b.conv(x, 2, 3, bias=False, name="layer")}).weights) == ["layer.weight"]


@pytest.mark.slow
def test_minilm_learns_through_a_new_head(tmp_path):
    def sentences(count, seed):
        """Padded, and of two classes that draw on different words."""
        rng, labels = np.random.default_rng(seed), np.arange(count) % 2
        mask = (np.arange(12) < rng.integers(6, 13, (count, 1))).astype(np.int64)
        words = rng.integers(3000, 3012, mask.shape) + 2000 * labels[:, None]
        return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}, labels

    source = lite.convert(zoo.path("minilm"))
    b = lite.ModelBuilder(source)
    pooled = b.mean_pool(b.tensor("last_hidden_state"), mask=b.tensor("attention_mask"))
    model = b.build({"logits": b.linear(pooled, 2, name="head")})
    feeds, labels = sentences(32, seed=1)
    with lite.LiteSession(
        model, train=lite.TrainConfig(optimizer=lite.Adam(lr=0.01), trainable=["head.*"])
    ) as session:
        assert session.evaluate(feeds, labels)["accuracy"] < 0.8
        session.fit(*sentences(64, seed=0), epochs=3, batch_size=16, progress=False)
        assert session.evaluate(feeds, labels)["accuracy"] > 0.95
        tuned, expected = session.get_weights(), session.run(feeds)["logits"]
        path = session.export(tmp_path / "tuned.onnx")
    assert all(np.array_equal(tuned[name], array) for name, array in source.weights.items() if name in tuned)
    assert relative_error(run_onnxruntime(path, feeds)["logits"], expected) < 1e-4
    (tmp_path / "tuned.onnx").unlink()  # pytest would keep it for several runs
