"""`fit` computes a frozen prefix once, and gives what it would have without that."""

import numpy as np
import pytest

import lite
from lite.cli import main
from lite.session.training.prefix_cache import _Split
from tests.support.nets import noise
from tests.support.training import assert_equal, assert_near, resumed, training

WIDTH, SAMPLES, BATCH, EPOCHS = 1024, 10, 4, 3
BATCHES = 3
MIDDLES = {
    "relu": lambda b, x: b.op("relu", x),
    "dropout": lambda b, x: b.dropout(x, 0.5),
    "centred on the batch": lambda b, x: b.op("sub", x, b.op("reduce_mean", x, axes=(0,))),
    "softmax over the batch": lambda b, x: b.op("softmax", x, axis=0),
    "reversed": lambda b, x: b.op("slice", x, [-1], [-(2**31)], axes=(0,), steps=(-1,)),
    "over the batch's size": lambda b, x: b.op(
        "div", x, b.op("cast", b.op("gather", b.op("shape", x), [0]), to="float32")
    ),
}


def model(middle="relu"):
    b = lite.ModelBuilder()
    x = MIDDLES[middle](b, b.linear(b.input("x", ("N", WIDTH), "float32"), WIDTH, name="first"))
    x = b.dropout(b.op("tanh", b.linear(x, 8, name="second")), 0.25)
    return b.build({"y": b.linear(x, 3, name="head")})


def data(count=SAMPLES, seed=0):
    return noise(count, WIDTH, seed=seed), np.arange(count) % 3


def as_list(x, y):
    return [(x[first : first + BATCH], y[first : first + BATCH]) for first in range(0, len(x), BATCH)]


def start(net=None, **config):
    return training(net or model(), lite.SGD(0.1, momentum=0.9), **{"trainable": ["head.*"]} | config)


def fit(session, given, **options):
    return session.fit(given, **{"epochs": EPOCHS, "batch_size": BATCH, "progress": False} | options)


@pytest.fixture
def computed(monkeypatch):
    """The number of samples in each run of a prefix."""
    counts, compute = [], _Split._compute

    def counting(self, feeds):
        counts.append(len(next(iter(feeds.values()))))
        return compute(self, feeds)

    monkeypatch.setattr(_Split, "_compute", counting)
    return counts


def assert_as_uncached(run, make=start):
    """`run` gets a session, and further options for `fit`."""
    cached, plain = make(), make()
    found, expected = run(cached), run(plain, cache_limit=0)
    assert_near(*({name: np.array(each) for name, each in history.items()} for history in (found, expected)))
    assert_near(cached.get_weights(), plain.get_weights())
    assert_near(cached.get_predictions(), plain.get_predictions())
    return cached


@pytest.mark.parametrize("middle", MIDDLES)
@pytest.mark.parametrize("form", [lambda x, y: (x, y), as_list], ids=["arrays", "list"])
def test_each_sample_is_computed_once(middle, form, computed):
    net = model(middle)
    assert_as_uncached(
        lambda session, **more: fit(
            session, form(*data()), shuffle=True, validation=form(*data(6, 1)), **more
        ),
        lambda: start(net),
    )
    assert len(computed) == BATCHES + 2


def test_images_of_free_sizes_under_a_norm_that_trains(computed):
    b = lite.ModelBuilder()
    x = b.conv(b.input("x", ("N", 32, "H", "W"), "float32"), 32, 7, name="stem")
    x = b.batch_norm(b.conv(b.op("relu", x), 4, 1, name="head.conv"), name="head.norm")
    net = b.build({"y": b.linear(b.global_average_pool(x), 3, name="head.fc")})
    batches = [(noise(2, 32, side, 20, seed=i), np.arange(2)) for i, side in enumerate((20, 21, 20))]
    assert_as_uncached(lambda s, **more: fit(s, batches, **more), lambda: start(net, batch_norm="train"))
    assert len(computed) == 2  # those of the first size


def test_adapters_on_a_late_layer(computed):
    config = {"trainable": None, "lora": lite.LoRA(2, ["second*"])}
    assert_as_uncached(lambda s, **more: fit(s, data(), validation=data(4), **more), lambda: start(**config))
    assert len(computed) == BATCHES + 1


def test_a_quantized_backbone(computed):
    net = lite.quantize(model(), "static", [data()[0]], keep_float=["head*"])
    assert_as_uncached(lambda session, **more: fit(session, data(), **more), lambda: start(net))
    assert len(computed) == BATCHES


@pytest.mark.parametrize("change", ["weight", "sample"])
def test_follows_what_a_callback_changes(change, computed):
    def run(session, **more):
        x, y = data()

        def callback(event):
            if event[:2] == (1, 1) and change == "weight":
                session.update_weights({"first.bias": np.ones(WIDTH, np.float32)})
            if event[:2] == (0, BATCHES) and event.is_epoch_end and change == "sample":
                x[7] = 1

        return fit(session, (x, y), callbacks=[callback], **more)

    assert_as_uncached(run)
    assert BATCHES < len(computed) < EPOCHS * BATCHES


def test_resumes_to_the_bit(tmp_path, computed):
    whole, stopped, path = start(), start(), tmp_path / "midway.lite"
    history = fit(whole, data())
    fit(stopped, data(), checkpoint=path, callbacks=[lambda event: event[:2] != (1, 2)])
    twin = resumed(path)
    assert fit(twin, data()) == history
    assert_equal(twin.get_weights(), whole.get_weights())
    assert set(computed) == {BATCH}


@pytest.mark.parametrize(
    ("given", "options", "config"),
    [
        (data(), {"epochs": 1}, {}),
        (data(), {"cache_limit": 0}, {}),
        (data(), {"cache_limit": SAMPLES * 8 * 4 - 1}, {}),
        (lambda: as_list(*data()), {}, {}),
        (data(), {}, {"trainable": ["first.bias", "head.*"]}),
    ],
    ids=["one epoch", "off", "too small", "a function", "no prefix"],
)
def test_where_it_is_not_used(given, options, config, computed):
    fit(start(**config), given, **options)
    assert not computed


def test_not_for_the_first_of_many_layers(computed):
    b = lite.ModelBuilder(model("dropout"))
    x = b.tensor("y")
    for depth in range(3):
        x = b.linear(x, 3, name=f"head.{depth}")
    fit(start(b.build({"z": x})), data())
    assert not computed


def test_a_list_is_kept_as_far_as_it_fits(computed):
    batches, net = as_list(*data(12)), model("dropout")
    limit = BATCH * WIDTH * 4 * 5 // 2
    assert_as_uncached(lambda s, **more: fit(s, batches, **{"cache_limit": limit} | more), lambda: start(net))
    assert len(computed) == 2 + EPOCHS


def test_it_counts_as_memory_and_gives_way(computed):
    net, given, seen = model("dropout"), data(64), []
    session = start(net)
    fit(session, given, callbacks=[lambda _: seen.append(session.memory_usage())])
    assert seen[-1].tensors >= 64 * WIDTH * 4 > session.memory_usage().tensors
    computed.clear()
    context = {"memory_limit": max(usage.total for usage in seen) - 32 * WIDTH * 4}
    assert_as_uncached(lambda s, **more: fit(s, given, **more), lambda: start(net, context=context))
    assert 0 < len(computed) < 64 // BATCH


@pytest.mark.parametrize(("budget", "is_cached"), [(700_000, True), (460_000, False)])
def test_it_keeps_within_a_budget(budget, is_cached, computed):
    net, seen = model("dropout"), []

    def run(session, **more):
        watch = [lambda _: seen.append(session.memory_usage())]
        return fit(session, data(32), batch_size=8, validation=data(4, 1), callbacks=watch, **more)

    session = assert_as_uncached(run, lambda: start(net, memory_budget=budget))
    assert max(usage.arena + usage.scratch + usage.tensors for usage in seen) <= budget
    assert sum(session.memory_usage(peak=True)[1:4]) <= budget
    assert (len(computed) == 4 + 1) == is_cached
    session.train_step(*data(8))
    assert session.get_memory_plan().gradients < 1024


@pytest.mark.parametrize(("options", "runs"), [([], BATCHES), (["--cache-limit", "0"], 0)])
def test_the_command(options, runs, tmp_path, computed):
    net, samples, (x, y) = tmp_path / "net.lite", tmp_path / "data.npz", data()
    model().save(net)
    np.savez(samples, x=x, labels=y)
    loop = ["--trainable", "head.*", "--epochs", "2", "--batch-size", BATCH, "-o", tmp_path / "tuned.lite"]
    assert not main([*map(str, ["train", net, samples, *loop]), *options])
    assert len(computed) == runs


@pytest.mark.parametrize("limit", [-1, 1.5, None])
def test_a_bad_limit(limit):
    with pytest.raises(lite.InputError, match="cache_limit"):
        fit(start(), data(), cache_limit=limit)
