"""What adapters compute and learn, on each kind of layer and base."""

import numpy as np
import pytest

import lite
from tests.support.nets import Net, assert_same, noise
from tests.support.quantizing import mlp, residual_net
from tests.support.training import (
    assert_equal,
    changed,
    classifier,
    images,
    resumed,
    take_steps,
    training,
    whole_state,
)

LORA = lite.LoRA(2, ["w"], alpha=3)
IMAGE = ("N", 4, 5, 5)
# Each with the axes of `w` in the order of the adapter's [outputs, inputs, *taps].
LAYERS = {
    "matmul": ("y = MatMul(x, w)", ("N", 3, 4), (4, 5), (1, 0)),
    "gemm": ("y = Gemm<transB=1>(x, w)", ("N", 4), (5, 4), (0, 1)),
    "left transposed": ("y = Gemm<transA=1>(x, w)", (4, 3), (4, 5), (1, 0)),
    "stored transposed": ("t = Transpose(w); y = MatMul(x, t)", ("N", 4), (5, 4), (0, 1)),
    "tied": ("h = MatMul(x, w); a = Tanh(h); y = MatMul(a, w)", ("N", 4), (4, 4), (1, 0)),
    "tied both ways": ("h = MatMul(x, w); t = Transpose(w); y = MatMul(h, t)", ("N", 4), (4, 5), (1, 0)),
    "conv": ("y = Conv<pads=[1,0,1,1],strides=[2,1]>(x, w)", IMAGE, (6, 4, 3, 2), (0, 1, 2, 3)),
    "conv 1d": ("y = Conv<dilations=[2]>(x, w)", ("N", 4, 7), (6, 4, 3), (0, 1, 2)),
    "grouped": ("y = Conv<group=2>(x, w)", IMAGE, (6, 2, 3, 3), (0, 1, 2, 3)),
    "depthwise": ("y = Conv<group=4>(x, w)", IMAGE, (4, 1, 3, 3), (0, 1, 2, 3)),
    "channels last": ("t = Transpose<perm=[0,3,1,2]>(w); y = Conv(x, t)", IMAGE, (6, 3, 2, 4), (0, 3, 1, 2)),
    "conv transpose": ("y = ConvTranspose<strides=[2,2]>(x, w)", IMAGE, (4, 3, 3, 3), (0, 1, 2, 3)),
}


def randomize(session):
    maps = {name: noise(*x.shape, seed=5) / 4 for name, x in session.get_feature_maps().items()}
    session.update_feature_maps(maps)
    return maps


@pytest.mark.parametrize("layer", LAYERS)
def test_an_adapter_is_an_update_of_its_weight(layer, tmp_path):
    text, x, shape, axes = LAYERS[layer]
    net = Net(text, x=x, w=noise(*shape))
    session, feeds = training(net, loss="mse", lora=LORA), net.feeds()
    assert_same(session.run(feeds), net.expected(feeds))

    maps = randomize(session)
    a, b = maps["w.lora_A.weight"], maps["w.lora_B.weight"]
    outputs, *inputs = (shape[axis] for axis in axes)
    assert (a.shape, b.shape) == ((2, *inputs), (outputs, 2, *[1] * (len(inputs) - 1)))
    a, b = a.reshape(2, -1), b.reshape(-1, 2)
    weight = noise(*shape) + (1.5 * b @ a).reshape(outputs, *inputs).transpose(np.argsort(axes))
    updated = Net(text, x=x, w=weight)
    expected = updated.expected(feeds)
    assert_same(session.run(feeds), expected)
    assert_same(lite.convert(session.export(tmp_path / "merged")).weights, {"w": weight})
    session.save_adapters(tmp_path / "a")
    (base := net.session()).load_adapters(tmp_path / "a")
    assert_same(base.run(feeds), expected)

    whole, targets = training(updated, loss="mse"), noise(*expected["y"].shape)
    for each in session, whole:
        each.compute_gradients(feeds, targets)
    by_weight = whole.get_gradients()["w"].transpose(axes).reshape(outputs, -1)
    by_a, by_b = (session.get_gradients()[f"w.lora_{half}.weight"] for half in "AB")
    found = {"a": by_a.reshape(a.shape), "b": by_b.reshape(b.shape)}
    assert_same(found, {"a": 1.5 * b.T @ by_weight, "b": 1.5 * by_weight @ a.T})


def test_an_embedding_that_is_tied_to_a_target_stays_as_it_was(tmp_path):
    net = Net(
        "r = Gather(w, rows); h = Add(x, r); y = Gemm<transB=1>(h, w)", x=("N", 4), w=noise(5, 4), rows=[3]
    )
    session, feeds = training(net, lora=LORA), net.feeds()
    maps = randomize(session)
    head = noise(5, 4) + 1.5 * maps["w.lora_B.weight"] @ maps["w.lora_A.weight"]
    assert_same(session.run(feeds), {"y": (feeds["x"] + noise(5, 4)[3]) @ head.T})
    assert_same(
        lite.convert(session.export(tmp_path / "m")).weights,
        {"w": noise(5, 4), "rows": np.array([3]), "w.merged": head},
    )


BASES = {
    "int8": {"mode": "weight"},
    "4 bits": {"mode": "weight", "bits": 4},
    "fp16": {"mode": "fp16"},
    "dynamic": {"mode": "dynamic"},
    "static": {"mode": "static"},
}


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("make", [mlp, residual_net])
def test_adapters_learn_over_a_quantized_base(make, base, tmp_path):
    net = make()
    feeds, labels = net.feeds(N=8), np.arange(8) % 4
    calibration = {"calibration": feeds} if base == "static" else {}
    model = lite.quantize(bytes(net), **BASES[base], **calibration)
    session = training(model, lite.Adam(0.02), lora=lite.LoRA(4))
    if base not in ("static", "dynamic"):  # which also round their activations
        twin = training(
            lite.LiteSession(model).export(tmp_path / "f", quantization="none"), lora=lite.LoRA(4)
        )
        twin.update_feature_maps(randomize(session))
        for each in session, twin:
            each.compute_gradients(feeds, labels)
        assert_same(session.get_gradients(), twin.get_gradients())

    before = session.get_weights()
    losses = [session.train_step(feeds, labels) for _ in range(12)]
    assert losses[-1] < 0.9 * losses[0]
    assert changed(before, session.get_weights()) == set(session.get_feature_maps())
    assert all(".lora_" in name for name in session.get_feature_maps())

    expected = session.run(feeds)["y"]
    for quantization, dtype, tolerance in ("default", np.float32, 0.02), ("weight", np.int8, 0.05):
        merged = lite.convert(session.export(tmp_path / "m", quantization=quantization))
        assert {x.dtype for x in merged.weights.values() if x.ndim > 1} == {np.dtype(dtype)}
        found = lite.LiteSession(merged).run(feeds)["y"]
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("base", [None, "int8", "4 bits", "fp16"])
def test_the_base_is_packed_once_for_both_passes_and_for_inference(base):
    net = Net(
        "h = MatMul(x, w); a = Tanh(h); y = MatMul(a, big)", x=("N", 8), w=noise(8, 256), big=noise(256, 512)
    )
    model = lite.quantize(bytes(net), **BASES[base]) if base else lite.convert(bytes(net))
    once = lite.LiteSession(model).memory_usage().packed_weights
    session, batch = training(model, lora=LORA), (net.feeds(), [1, 2])
    session.train_step(*batch)
    session.run(net.feeds())
    session.evaluate([batch])
    assert session.memory_usage(peak=True).packed_weights < 1.5 * once


def test_only_adapters_and_what_trainable_names_are_exchanged():
    session = training(classifier(), lora=lite.LoRA(2), trainable=["fc.*"])
    before = session.get_weights()
    take_steps(session, range(2))
    trained = {"conv.lora_A.weight", "conv.lora_B.weight", "fc.weight", "fc.bias"}
    assert set(session.get_feature_maps()) == changed(before, session.get_weights()) == trained


def test_a_checkpoint_resumes_bit_for_bit(tmp_path):
    optimizer = lite.AdamW(0.01, groups={"*.lora_B.*": 0.05})
    session = training(classifier(dropout=0.25), optimizer, lora=lite.LoRA(2, alpha=0.3), batch_norm="train")
    session.setup_virtual_batch(2)
    take_steps(session, range(3))
    other = resumed(session.export(tmp_path / "saved", "train"))
    assert take_steps(other, range(3, 6)) == take_steps(session, range(3, 6))
    assert whole_state(other, tmp_path) == whole_state(session, tmp_path)


def test_starting_afresh_keeps_like_adapters_and_merges_others(tmp_path):
    session, x = training(classifier(), lora=lite.LoRA(2)), images(3)[0]
    maps, path = randomize(session), session.export(tmp_path / "saved", "train")
    assert_equal(training(path, lora=lite.LoRA(2)).get_feature_maps(), maps)
    wider = training(path, lora=lite.LoRA(3, "fc"))
    assert [x.shape for x in wider.get_feature_maps().values()] == [(3, 8), (3, 3)]
    assert_same(wider.run(x), session.run(x))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lora": lite.LoRA(2, ["fc", "cnov.*"])}, r"none matches 'cnov.\*'.*'conv"),
        ({"lora": lite.LoRA(2, ["bn.weight"])}, "Adapters go on convolutions"),
        ({"lora": lite.LoRA(2), "trainable": ["fc.bais"]}, "nearest names.*'fc.bias'"),
        ({"lora": lite.LoRA(2, ["fc"]), "trainable": ["fc.*"]}, "names every weight"),
        ({"lora": lite.LoRA(1 << 60)}, "Lower `rank`"),
        ({"lora": 8}, "lite.LoRA"),
        ({"lora": lite.LoRA(), "quantization_aware": True}, "what `trainable` names"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(settings, message):
    with pytest.raises(lite.InputError, match=message):
        training(classifier(), **settings)


@pytest.mark.parametrize(
    "given", [{"rank": 0}, {"rank": 2.5}, {"alpha": 0}, {"alpha": np.nan}, {"targets": []}]
)
def test_bad_settings_are_named(given):
    with pytest.raises(lite.InputError, match=next(iter(given))):
        lite.LoRA(**given)


def test_a_weight_that_is_read_in_two_shapes_is_refused():
    text = "h = MatMul(x, w); r = Reshape(w, shape); y = MatMul(h, r)"
    with pytest.raises(lite.UnsupportedError, match="different shapes"):
        training(Net(text, x=("N", 4), w=noise(4, 6), shape=[6, 4]), lora=LORA)
