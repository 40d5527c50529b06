"""Modes, and the tensor interface of a session that trains."""

import numpy as np
import pytest

import lite
from lite.graph import Role
from lite.graph.naming import cut
from tests.support.nets import Net, assert_same, noise
from tests.support.random_graphs import random_feeds, random_model
from tests.support.training import (
    assert_equal,
    assert_near,
    classifier,
    images,
    linear,
    rows,
    take_steps,
    training,
    whole_state,
)

X, LABELS = images(4)
TRAINING_CALLS = {
    "train": [],
    "train_step": [X, LABELS],
    "compute_gradients": [X, LABELS],
    "get_predictions": [],
    "get_gradients": [],
    "apply_gradients": [{}],
    "flush_gradients": [],
    "zero_gradients": [],
    "setup_virtual_batch": [2],
    "get_feature_maps": [],
    "update_feature_maps": [{}],
    "set_learning_rate": [0.1],
    "get_optimizer_params": [],
    "fit": [X, LABELS],
    "evaluate": [X, LABELS],
}


@pytest.mark.parametrize("method", TRAINING_CALLS)
def test_state_errors(method):
    closed = training(classifier())
    closed.close()
    waiting = lite.LiteSession(train=lite.TrainConfig())
    for session, message in (
        (classifier().session(), "train="),
        (waiting, "compile_graph"),
        (closed, "closed"),
    ):
        with pytest.raises(lite.StateError, match=message):
            getattr(session, method)(*TRAINING_CALLS[method])


def test_a_session_that_only_infers_is_in_eval_mode():
    session = classifier().session()
    session.eval()
    assert (session.is_eval(), session.is_train(), session.get_learning_rate()) == (True, False, 0.0)


def test_it_starts_in_eval_mode_and_changing_mode_changes_nothing(tmp_path):
    session = lite.LiteSession(train=lite.TrainConfig(batch_norm="train"))
    session.compile_graph(bytes(classifier()))
    assert session.is_eval()
    with pytest.raises(lite.StateError, match="Call `train`"):
        session.train_step(X, LABELS)
    with pytest.raises(lite.StateError, match="no predictions"):
        session.get_predictions()
    session.compute_gradients(X, LABELS)
    before = whole_state(session, tmp_path)
    session.train()
    assert session.is_train() and not session.is_eval()
    session.eval()
    assert whole_state(session, tmp_path) == before


def test_run_never_trains(tmp_path):
    session = training(classifier(dropout=0.5), batch_norm="train")
    before = whole_state(session, tmp_path)
    assert_near(session.run(X[:1]), classifier().expected({"x": X[:1]}))
    session.eval()
    session.run(X)
    session.run_graph()
    assert whole_state(session, tmp_path) == before


def step_back_to_the_same_count(session):
    session.set_optimizer_params({"step": session.get_optimizer_params()["step"] - 1})
    take_steps(session, [3])


CHANGES = {
    "train_step": lambda s: take_steps(s, [1]),
    "run_graph": lambda s: s.run_graph(),
    "flush": lambda s: (s.compute_gradients(X, LABELS), s.flush_gradients()),
    "apply": lambda s: s.apply_gradients({"conv.weight": noise(8, 2, 3, 3)}),
    "trainable weight": lambda s: s.update_weights({"conv.weight": noise(8, 2, 3, 3)}),
    "frozen weight": lambda s: s.update_weights({"bn.mean": noise(8)}),
    "feature map": lambda s: s.update_feature_maps({"fc.weight": noise(3, 8, seed=9)}),
    "step count": step_back_to_the_same_count,
}


@pytest.mark.parametrize("change", CHANGES)
def test_inference_sees_the_current_weights(change):
    session = training(classifier())
    take_steps(session, [0])
    before = session.run(X)["y"]
    CHANGES[change](session)
    expected = lite.LiteSession(session.model).run(X)
    assert not np.allclose(before, expected["y"])
    assert_equal(session.run(X), expected)
    session.eval()
    session.run(X)
    session.run_graph(after=lambda *_: None)
    assert_near({"y": session.get_outputs()["y"].data}, expected)


def filled(session, x=X, labels=LABELS):
    session.resize({"x": x.shape, "labels": labels.shape})
    for tensor, array in zip(session.get_inputs(), (x, labels), strict=True):
        tensor.data = array
    return session


@pytest.mark.parametrize("labels", [LABELS, np.eye(3)[LABELS]], ids=["classes", "soft"])
@pytest.mark.parametrize("callback", [None, lambda *_: True], ids=["fused", "callbacks"])
def test_run_graph_is_a_step(callback, labels):
    session, twin = (training(classifier(0.3), lite.SGD(0.1, 0.9), batch_norm="train") for _ in range(2))
    filled(session, labels=labels)
    for _ in range(3):
        session.run_graph(after=callback)
        loss = twin.train_step(X, labels)
    outputs = {name: tensor.data for name, tensor in session.get_outputs().items()}
    assert_near(outputs, twin.get_predictions() | {"loss": np.array(loss)})
    assert_near(session.get_weights(), twin.get_weights())


def has_something_to_train(seed):
    return any(weight.role is Role.PARAMETER for weight in cut(random_model(seed).graph, ["y0"]).weights())


@pytest.mark.parametrize("seed", list(filter(has_something_to_train, range(30))))
def test_callbacks_do_not_change_a_step_of_a_random_model(seed):
    model = random_model(seed)
    session, twin = (training(model, loss="model", output="y0", batch_norm="train") for _ in range(2))
    feeds = random_feeds(model, 0)
    twin.train_step(feeds)
    session.resize({name: x.shape for name, x in feeds.items()})
    for tensor in session.get_inputs():
        tensor.data = feeds[tensor.name]
    session.run_graph(after=lambda node, inputs, outputs: [tensor.data for tensor in inputs + outputs])
    assert_same(session.get_weights(), twin.get_weights())


def test_callbacks_see_the_models_nodes_and_cannot_write_weights():
    session, nodes, writable = filled(training(classifier())), [], {}

    def before(node, inputs, outputs):
        nodes.append(node.name)
        writable.update({tensor.name: tensor.data.flags.writeable for tensor in inputs})
        assert session.get_input_by_tensor_name("labels").shape == (4,)

    session.run_graph(before)
    assert nodes.index("R") < nodes.index("Y") < nodes.index("loss")
    assert (writable["x"], writable["fc.weight"]) == (True, False)


def test_a_step_that_is_cancelled_at_any_node_changes_nothing(tmp_path):
    session, nodes = filled(training(classifier(), lite.Adam(), batch_norm="train")), []
    session.run_graph(after=lambda node, *_: nodes.append(node))
    before = whole_state(session, tmp_path)
    for last in 0, len(nodes) // 2, len(nodes) - 1:
        answers = iter([True] * last + [False])
        with pytest.raises(lite.Cancelled):
            session.run_graph(after=lambda *_, answers=answers: next(answers))
    with pytest.raises(lite.StateError, match="callback"):
        session.run_graph(lambda *_: session.eval())
    assert whole_state(session, tmp_path) == before


def shapes(tensors):
    return {tensor.name: tensor.shape for tensor in tensors}


def test_the_labels_and_the_loss_are_tensors_in_train_mode_alone():
    session = training(classifier())
    labels = session.get_inputs()[1]
    assert shapes(session.get_inputs()) == {"x": (1, 2, 6, 6), "labels": (1,)}
    assert shapes(session.get_outputs().values()) == {"y": (1, 3), "loss": ()}
    assert labels.dtype == np.int64
    session.resize({"labels": [1, 3]})
    assert (labels.dtype, labels.shape) == (np.float32, (1, 3))
    session.eval()
    assert shapes([*session.get_inputs(), *session.get_outputs().values()]) == {
        "x": (1, 2, 6, 6),
        "y": (1, 3),
    }
    with pytest.raises(lite.StateError, match="another mode"):
        labels.data = [0]


def test_views_of_the_inputs_outlive_changes_of_mode_and_of_weights():
    session, twin = filled(training(classifier())), training(classifier())
    x, labels = (tensor.data for tensor in session.get_inputs())
    for seed in range(3):
        x[...], labels[...] = batch = images(4, seed)
        session.eval()
        session.run_graph()
        assert_equal({"y": session.get_outputs()["y"].data}, twin.run(batch[0]))
        session.train()
        for each in session, twin:
            each.update_weights({"bn.mean": noise(8, seed=seed)})
        session.run_graph()
        twin.train_step(*batch)
    assert_equal(session.get_weights(), twin.get_weights())


@pytest.mark.parametrize("size", [4, 2])
def test_a_call_of_the_other_mode_leaves_the_tensors_alone(size):
    session = filled(training(classifier()))
    session.eval()
    session.run_graph()
    session.compute_gradients(*images(size, seed=1))
    session.train()
    session.run(images(size, seed=2)[0])
    assert_equal({tensor.name: tensor.data for tensor in session.get_inputs()}, {"x": X, "labels": LABELS})


def test_a_resize_holds_in_both_modes():
    session = training(classifier())
    take_steps(session, [0])
    predictions = session.get_predictions()
    session.eval()
    session.resize({"x": [5, 2, 7, 9]})
    session.train()
    assert shapes(session.get_inputs()) == {"x": (5, 2, 7, 9), "labels": (5,)}
    assert_equal(session.get_predictions(), predictions)
    assert session.get_optimizer_params()["step"] == 1


def test_freeing_a_fixed_size_keeps_the_optimizers_state():
    session, twin = (training(classifier(0.3), lite.Adam(0.1), batch_norm="train") for _ in range(2))
    for each in session, twin:
        each.setup_virtual_batch(2)
        take_steps(each, range(3))
    session.resize({"x": [1, 2, 9, 9]})
    assert take_steps(session, range(3, 7)) == pytest.approx(take_steps(twin, range(3, 7)), rel=1e-5)


@pytest.mark.parametrize("bad", [{"labels": 4}, {"labels": [5]}, {"x": [4, 3, 6, 6]}, {"y": [1]}, [4]])
def test_a_bad_resize_keeps_the_tensors(bad):
    session = filled(training(classifier()))
    with pytest.raises(lite.InputError):
        session.resize(bad)
    assert_equal({tensor.name: tensor.data for tensor in session.get_inputs()}, {"x": X, "labels": LABELS})


def test_free_dimensions_need_a_size():
    session = training(linear())
    assert shapes(session.get_inputs()) == {"x": ("N", 4), "labels": ("N",)}
    session.run(rows(2)[0])
    for change_mode in session.train, session.eval:
        change_mode()
        with pytest.raises(lite.StateError, match="resize"):
            session.run_graph()


def test_the_models_own_names_come_first():
    net = Net("y = Mul(labels, w)", labels=(2, 3), w=noise(3))
    net.proto.graph.node[0].output[0] = net.proto.graph.output[0].name = "loss"
    session = training(net)
    assert shapes(session.get_inputs()) == {"labels": (2, 3), "labels_": (2,)}
    assert shapes(session.get_outputs().values()) == {"loss": (2, 3)}
