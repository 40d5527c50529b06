"""surface.c, under the compiler's sanitizers."""

import re
from pathlib import Path

import pytest

import lite
from tests.control import nets as control
from tests.embed.builds import WARNINGS, build_sanitized, call
from tests.embed.library import declarations
from tests.embed.plans import compiled
from tests.kernels.builds import can_run_with
from tests.support.frames import mirror
from tests.support.nets import Net, mixed_net, noise
from tests.support.quantizing import residual_net
from tests.support.training import classifier, images, linear, rows

SOURCE = Path(__file__).with_name("surface.c")
ADDRESS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def small_plans():
    schedule = lite.WarmUp(2, lite.CosineSchedule(9, 0.1))
    config = lite.TrainConfig(optimizer=lite.Adam(), batch_norm="train", clip_norm=1, schedule=schedule)
    yield compiled(classifier(0.25, side=2), {"x": images(2, side=2)[0]}, train=config)
    yield compiled(linear(), {"x": rows(2)[0]}, {"x": rows(1)[0]}, train=lite.TrainConfig())
    mixed, branching, cnn = mixed_net(), control.STABLE[12], residual_net()
    mixed.proto.metadata_props.add(key="author", value="Ada")
    yield compiled(mixed, mixed.feeds(), optimize=False)
    yield compiled(branching, branching.feeds())
    camera = lite.Preprocess("i420", width=8, height=6, rotate=90, resize="letterbox")
    yield compiled(lite.with_preprocess(mirror((1, 4, 4, 3)), camera))
    yield compiled(lite.quantize(bytes(cnn), "static", [cnn.feeds()]), cnn.feeds(N=1, H=2, W=2))
    lite.register_op("app", "Cube", lambda x, **_: x, "cube", gradient="cube_gradient", library="absent.so")
    try:
        net = Net('m = MatMul(x, w); y = app.Cube<gain = 0.5, sign = "minus">(m)', x=(2, 4), w=noise(4, 3))
        yield compiled(net, train=lite.TrainConfig("mse"))
    finally:
        lite.unregister_op("app", "Cube")


def run_surface(native, flags, plans, rounds, folder):
    """Returns how many of each plan's damaged copies, and of its state's, were taken."""
    if not can_run_with(flags, folder):
        pytest.skip(f"{flags[0]} does not work here")
    flags = ["-O0", *flags, *WARNINGS, "-Wl,--wrap=pthread_create"]
    program = build_sanitized(SOURCE, native / "lite/liblite.a", flags, folder)
    paths = []
    for index, plan in enumerate([compiled(control.ENDLESS["stable"]), *plans]):
        paths.append(folder / f"{index}.plan")
        plan.save(paths[-1])
    printed = call(program, str(rounds), folder / "state", *paths)
    return [tuple(map(int, counts)) for counts in re.findall(r"(\d+) plans and (\d+) states", printed)]


def test_the_program_calls_all_of_the_header():
    assert not set(re.findall(r"\blite_\w+\(", declarations())) - set(
        re.findall(r"\blite_\w+\(", SOURCE.read_text())
    )


@pytest.mark.slow
def test_no_plan_or_state_causes_undefined_behaviour(native, tmp_path):
    rounds = 2000
    taken = run_surface(native, ADDRESS, small_plans(), rounds, tmp_path)
    assert len(taken) == 7 and all(
        rounds / 20 < plans < rounds and states < rounds for plans, states in taken
    )
    assert taken[0][1] > rounds / 20


@pytest.mark.slow
def test_sessions_and_cancelling_have_no_data_race(native, tmp_path):
    # Its steps are large enough to be shared among threads.
    large = compiled(
        classifier(0.25, side=24), {"x": images(4, side=24)[0]}, train=lite.TrainConfig(batch_norm="train")
    )
    assert len(run_surface(native, ["-fsanitize=thread"], [large, *small_plans()], 10, tmp_path)) == 8
