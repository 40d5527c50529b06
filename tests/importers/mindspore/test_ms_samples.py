"""Files from the real converter, against the real runtime's outputs."""

import numpy as np
import pytest

import lite
from tests.support.mutation import assert_survives_mutations
from tests.support.samples import check_recorded, recorded_cases, sample

EXACT = "cnn cnn_dynamic cnn_fp16 cnn_int8 cnn_wq4 cnn_wq8 cnn_wqmixed if while lstm transformer"


def generated(name):
    return sample(f"mindspore/generated/{name}.ms")


@pytest.mark.parametrize("name", EXACT.split())
def test_generated(name):
    check_recorded(generated(name))


@pytest.mark.parametrize("name", ["lenet_tod_infer", "ml_face_isface"])
def test_public(name):
    check_recorded(sample(f"mindspore/public/{name}.ms"))


def test_dynamic_quantization():
    check_recorded(generated("transformer_dynq"), 0.03)


@pytest.mark.parametrize(("name", "count"), [("cnn_int8", 6), ("transformer_dynq", 6)])
def test_quantized_layers_run_on_integer_kernels(name, count):
    with lite.LiteSession(lite.convert(generated(name))) as session:
        steps = session.profile(recorded_cases(generated(name))[0][0], runs=1)
    assert sum(step.kernel in ("integer_conv", "integer_depthwise") for step in steps) >= count


def test_the_format_before_msl2_is_refused():
    with pytest.raises(lite.UnsupportedError, match="format before MSL2"):
        lite.convert(sample("mindspore/public/retinaface0924.ms"))


@pytest.mark.parametrize(("name", "channels"), [("generated/cnn", 3), ("public/lenet_train", 1)])
def test_it_learns(name, channels):
    images = np.random.default_rng(0).normal(size=(8, 32, 32, channels)).astype(np.float32)
    labels = np.arange(8) % 2
    images[labels == 0, :16] += 2
    images[labels == 1, 16:] += 2
    model = lite.convert(sample(f"mindspore/{name}.ms"))
    config = lite.TrainConfig("cross_entropy", lite.Adam(3e-3))
    with lite.LiteSession(model, train=config) as session:
        session.fit((images, labels), epochs=30, batch_size=4)
        tuned = session.model
    with lite.LiteSession(tuned) as session:
        (scores,) = session.run(images).values()
    assert scores.argmax(1).tolist() == labels.tolist()


def test_int8_filters_train_and_keep_their_layout(tmp_path):
    model = lite.convert(generated("cnn_int8"))
    images = np.random.default_rng(0).normal(size=(4, 32, 32, 3)).astype(np.float32)
    config = lite.TrainConfig("cross_entropy", lite.Adam(3e-3), quantization_aware=True)
    with lite.LiteSession(model, train=config) as session:
        session.fit((images, np.zeros(4, int)), epochs=10)
        session.export(tmp_path / "tuned.lite")
    tuned = lite.convert(tmp_path / "tuned.lite")
    before, after = (next(w for w in m.graph.weights() if w.name == "c1") for m in (model, tuned))
    assert after.type == before.type
    assert 0 < np.abs(after.data.astype(int) - before.data).mean() < 8
    with lite.LiteSession(tuned) as session:
        assert session.run(images[:1])["prob"].argmax() == 0


def test_a_training_file_gives_only_its_forward_network():
    graph = lite.convert(sample("mindspore/public/lenet_train.ms")).graph
    assert [x.name for x in graph.inputs] == ["inputs0"]
    assert [("fc3" in name, y.shape) for name, y in graph.outputs.items()] == [(True, (2, 10))]
    assert sum(w.count for w in graph.weights() if w.role.name == "PARAMETER") == 61684


def test_mutations_give_only_typed_errors():
    files = [generated(name).read_bytes() for name in ("cnn_wqmixed", "cnn_int8", "if", "while")]
    assert_survives_mutations("mindspore", files, 50)
