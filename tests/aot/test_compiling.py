"""`lite.compile` and `lite compile`, as far as they need no C library."""

import pytest

import lite
from lite.cli import main
from lite.format.generated import program_generated as schema
from tests.c_api.plans import compiled
from tests.support.nets import Net, noise, small_cnn


def test_python_ops_are_refused_by_node_and_no_library_is_opened():
    net = Net("m = MatMul(x, w); y = app.Twice(m)", x=(2, 3), w=noise(3, 3))
    try:
        lite.register_op("app", "Twice", lambda x: x, lambda x: 2 * x)
        with pytest.raises(lite.UnsupportedError, match="Python function of Twice: node 'Y'"):
            compiled(net)
        lite.register_op(
            "app", "Twice", lambda x: x, "twice", gradient=lambda x, g: 2 * g, library="absent.so"
        )
        compiled(net)
        with pytest.raises(lite.UnsupportedError, match="Python gradient of Twice: node 'Y"):
            compiled(net, train=lite.TrainConfig("mse"))
    finally:
        lite.unregister_op("app", "Twice")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_shapes": []}, "a dict of shapes"),
        ({"input_shapes": {"z": (1,)}}, "'z'"),
        ({"input_shapes": {"x": (1, 3, 8, 8), "z": (1,)}, "train": lite.TrainConfig()}, "'z'"),
        ({"input_shapes": {"x": (1, 3)}}, "as many"),
        ({"target": "riscv64"}, "aarch64"),
        ({"precision": "bf16", "target": "wasm32"}, "For wasm32"),
        ({"train": "sgd"}, "TrainConfig"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(lite.InputError, match=message):
        lite.compile(bytes(small_cnn()), **{"input_shapes": {"x": (1, 3, 8, 8)}} | arguments)


def test_a_plan_does_not_depend_on_the_cpu_that_compiled_it(monkeypatch):
    def plan():
        return lite.compile(bytes(small_cnn((2, 3, 8, 8))), train=lite.TrainConfig()).to_bytes()

    best = plan()
    monkeypatch.setenv("LITE_ISA", "scalar")
    assert plan() == best


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lite.convert(bytes(small_cnn())).save("net.lite")
    command = ["compile", "net.lite", "--input-shape", "x=1,3,8,8", "--input-shape", "x=4,3,8,8"]
    shapes = [{"x": (1, 3, 8, 8)}, {"x": (4, 3, 8, 8)}]
    assert main(command) == 0 and "Wrote net.plan" in capsys.readouterr().err
    data = (tmp_path / "net.plan").read_bytes()
    assert data == lite.compile("net.lite", "aarch64", shapes).to_bytes()
    plan = schema.Plan.GetRootAs(data)
    assert (plan.Target(), plan.Inference().ProgramsLength(), plan.Training()) == (b"aarch64", 2, None)

    recipe = "--target x86_64 -o a.plan --train --optimizer adam --lr 0.5 --schedule cosine --updates 9"
    assert main([*command, *recipe.split()]) == 0
    config = lite.TrainConfig(optimizer=lite.Adam(0.5), schedule=lite.CosineSchedule(9))
    assert (tmp_path / "a.plan").read_bytes() == lite.compile("net.lite", "x86_64", shapes, config).to_bytes()

    for options, message in (
        ("--lr 1", "Add --train"),
        ("--train --schedule step", "--updates"),
        ("-o net.lite", "net.lite"),
    ):
        capsys.readouterr()
        assert main([*command, *options.split()]) == 1 and message in capsys.readouterr().err
