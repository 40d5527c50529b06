"""Training beside PyTorch."""

import numpy as np
import onnx
import pytest

import lite
from tests.support.graphs import relative_error
from tests.support.training import classifier, images, training
from tools import zoo

pytestmark = pytest.mark.slow

TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
    ("SGD", {"lr": 0.01, "momentum": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"lr": 0.01}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "betas": (0.9, 0.5), "amsgrad": True}),
    ("AdamW", {"lr": 0.01}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.5, "amsgrad": True, "maximize": True}),
]


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "norms-clipping-groups-schedule"])
@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS, ids=str)
def test_weights_after_twenty_steps(torch, kind, options, extras):
    groups = {"fc.*": options["lr"] * 3} if extras else {}
    config = {"batch_norm": "train", "clip_norm": 0.5, "schedule": lite.CosineSchedule(30)} if extras else {}
    session = training(classifier(), getattr(lite, kind)(**options, groups=groups), **config)
    start = session.get_weights()

    w = {name: torch.tensor(start[name], dtype=torch.float64) for name in session.get_feature_maps()}
    w |= {name: torch.tensor(start[name], dtype=torch.float64) for name in ("bn.mean", "bn.var")}
    body = [w[name].requires_grad_() for name in ("conv.weight", "bn.weight", "bn.bias")]
    head = [w[name].requires_grad_() for name in ("fc.weight", "fc.bias")]
    head_group = {"params": head, "lr": groups.get("fc.*", options["lr"])}
    optimizer = getattr(torch.optim, kind)([{"params": body}, head_group], **options)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
    f = torch.nn.functional
    for step in range(20):
        x, labels = images(6, step)
        features = f.conv2d(torch.tensor(x).double(), w["conv.weight"], padding=1)
        features = f.batch_norm(features, w["bn.mean"], w["bn.var"], w["bn.weight"], w["bn.bias"], extras)
        loss = f.cross_entropy(f.linear(features.tanh().mean((2, 3)), *head), torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        if extras:
            torch.nn.utils.clip_grad_norm_(body + head, 0.5)
        optimizer.step()
        if extras:
            schedule.step()
        assert session.train_step(x, labels) == pytest.approx(loss.item(), rel=1e-4)

    end = session.get_weights()
    for name, weight in w.items():  # by the change, which is far stricter than by the weight
        assert relative_error(end[name] - start[name], weight.detach().numpy() - start[name]) < TOLERANCE, (
            name
        )


def assert_gradients_agree(found, expected):
    """Each tensor by itself. Some are zero in exact arithmetic, such as that of a bias before a norm."""
    assert found.keys() == expected.keys()
    total = np.sqrt(sum(np.square(gradient).sum() for gradient in expected.values()))
    for name, gradient in expected.items():
        if np.linalg.norm(gradient) < 1e-12 * total:
            assert np.linalg.norm(found[name]) < 1e-5 * total, name
        else:
            assert relative_error(found[name], gradient) < TOLERANCE, name


def taking_sides(torch, activations):
    """A context in which torch's ReLUs and max pools choose as the run that gave `activations` did.

    Their gradients jump at a kink. Among millions of elements a few lie within rounding of one, and any two
    runs part ways there, float32 and float64 PyTorch too. A choice that differs anywhere else fails.
    """
    f, upcoming = torch.nn.functional, map(torch.from_numpy, activations)

    def assert_within_rounding(gaps, x):
        assert (gaps.abs() < 1e-4 * x.abs().max()).all()

    class Sides(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            y = function(*args, **kwargs or {})
            if function in (f.relu, torch.Tensor.relu, f.hardtanh):
                x, self.theirs = args[0], next(upcoming)
                top = 6 if function is f.hardtanh else np.inf
                passes = (self.theirs > 0) & (self.theirs < top)
                disputed = x[passes != ((x > 0) & (x < top))]
                assert_within_rounding(torch.minimum(disputed.abs(), (disputed - top).abs()), x)
                return torch.where(passes, x, y.detach())
            if function is f.max_pool2d:  # it follows a ReLU
                _, winners = function(self.theirs, *args[1:], **kwargs | {"return_indices": True})
                chosen = args[0].flatten(2).gather(2, winners.flatten(2)).view_as(y)
                assert_within_rounding(chosen - y, y)
                return chosen
            return y

    return Sides()


def network_gradients(network, torch, x, labels):
    network.zero_grad()
    loss = torch.nn.functional.cross_entropy(network(x), torch.from_numpy(labels))
    loss.backward()
    return loss.item(), {name: weight.grad.numpy().copy() for name, weight in network.named_parameters()}


def lite_activations(name, x, labels, batch_norm):
    """What each ReLU gives in a training step."""
    kinks = [n.output[0] for n in onnx.load(zoo.path(name)).graph.node if n.op_type in ("Relu", "Clip")]
    model = lite.convert(zoo.path(name), outputs=["output", *kinks])
    with training(model, output="output", batch_norm=batch_norm) as session:
        session.compute_gradients(x, labels)
        return [array for output, array in session.get_predictions().items() if output != "output"]


@pytest.mark.parametrize("batch_norm", ["frozen", "train"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_gradients_of_image_networks(torch, name, batch_norm):
    from tools.zoo.networks import module

    random = np.random.default_rng(0)
    x, labels = random.standard_normal((4, 3, 224, 224), np.float32), random.integers(1000, size=4)
    with training(zoo.path(name), batch_norm=batch_norm, context={"threads": 2}) as session:
        loss, gradients = session.compute_gradients(x, labels), session.get_gradients()

    network = module(name).double().train(batch_norm == "train")
    with taking_sides(torch, lite_activations(name, x, labels, batch_norm)):
        expected_loss, expected = network_gradients(network, torch, torch.from_numpy(x).double(), labels)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert_gradients_agree(gradients, expected)


def test_gradients_of_minilm(torch):
    from tools.zoo.networks import module

    random = np.random.default_rng(0)
    mask = (np.arange(32) < np.c_[[32, 9, 20]]).astype(np.int64)
    words = random.integers(2000, 30000, mask.shape)
    feeds = {
        "input_ids": words,
        "attention_mask": mask,
        "token_type_ids": random.integers(2, size=mask.shape),
    }
    targets = random.standard_normal((*mask.shape, 384), np.float32)
    with training(zoo.path("minilm"), loss="mse") as session:
        loss, gradients = session.compute_gradients(feeds, targets), session.get_gradients()
        weights = session.get_feature_maps()

    network = module("minilm").double()
    states = network(**{name: torch.from_numpy(x) for name, x in feeds.items()}).last_hidden_state
    expected_loss = torch.nn.functional.mse_loss(states, torch.from_numpy(targets).double())
    expected_loss.backward()
    expected = {}
    for name, weight in network.named_parameters():
        if name in weights:
            expected[name] = weight.grad.numpy()
        else:  # the file has it transposed, under a number
            (stored,) = (
                n for n, array in weights.items() if np.array_equal(array, weight.detach().numpy().T)
            )
            expected[stored] = weight.grad.numpy().T
    assert loss == pytest.approx(expected_loss.item(), rel=1e-5)
    assert_gradients_agree(gradients, expected)
