"""Ops that the application defines, in Python and in C."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest

import lite
from tests.control.nets import YES, count, loop
from tests.support.nets import Fed, Net, noise

SOURCE = r"""
#include <string.h>
#include "lite.h"

static int64_t count_of(const lite_tensor *x) {
    int64_t count = 1;
    for (size_t axis = 0; axis < x->rank; axis++) count *= x->shape[axis];
    return count;
}

static double gain_of(const lite_op_call *call) {
    double gain = 1;
    for (size_t i = 0; i < call->attribute_count; i++) {
        const lite_attribute *each = &call->attributes[i];
        if (!strcmp(each->name, "gain")) gain *= each->numbers[0];
        if (!strcmp(each->name, "sign") && !strcmp(each->texts[0], "minus")) gain = -gain;
    }
    return gain;
}

int cube(const lite_op_call *call) {
    const float *x = call->inputs[0].data;
    float *y = call->outputs[0].data;
    if (call->inputs[0].type != LITE_FLOAT32) return 7;
    for (int64_t i = 0; i < count_of(call->inputs); i++) y[i] = gain_of(call) * x[i] * x[i] * x[i];
    return 0;
}

int cube_gradient(const lite_op_call *call) {
    const float *x = call->inputs[0].data, *grad = call->inputs[1].data;
    float *by_x = call->outputs[0].data;
    for (int64_t i = 0; i < count_of(call->inputs); i++) by_x[i] = 3 * gain_of(call) * x[i] * x[i] * grad[i];
    return 0;
}
"""
CUBE = 'app.Cube<gain = 0.5, sign = "minus">'


def same(x, **_):
    return x


def cube(x, gain=1, sign="plus"):
    return x**3 * gain * (-1 if sign == "minus" else 1)


def cube_gradient(x, grad, **attrs):
    return 3 * x * x * grad * cube(1, **attrs)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path, headers = (
        tmp_path_factory.mktemp("ops") / "ops.so",
        Path(__file__).parent.parent / "kernels/include",
    )
    compiler = sysconfig.get_config_var("CC").split()
    subprocess.run(
        [*compiler, "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", path],
        input=SOURCE,
        text=True,
        check=True,
    )
    return path


@pytest.fixture
def register():
    names = set()

    def register(name, *arguments, **options):
        lite.register_op("app", name, *arguments, **options)
        names.add(name)

    yield register
    for name in names:
        lite.unregister_op("app", name)


@pytest.fixture(params=["python", "c"])
def cube_op(request, register, library):
    if request.param == "c":
        register("Cube", same, "cube", gradient="cube_gradient", library=library)
    else:
        register("Cube", same, cube, gradient=cube_gradient)


@pytest.mark.parametrize("optimize", [True, False])
def test_runs_between_other_layers_at_any_size(cube_op, optimize):
    w = noise(4, 300)
    stored = lite.convert(
        bytes(Net(f"m = MatMul(x, w); c = {CUBE}(m); y = Relu(c)", x=("N", 4), w=w))
    ).to_bytes()
    session = lite.LiteSession(stored, lite.Context(threads=2, optimize=optimize))
    for rows in 1, 0, 200:
        x = noise(rows, 4)
        np.testing.assert_allclose(
            session.run(x)["y"], np.maximum(-0.5 * (x @ w) ** 3, 0), rtol=1e-4, atol=1e-5
        )
    assert "custom" in [row.kernel for row in session.profile(x, runs=1)]


def test_runs_inside_a_loop(cube_op):
    net = Net(
        f"y = {loop('a', 'on, next', 'on = Identity(go) next = app.Cube(a)')}(n, c, x)",
        n=count(2),
        c=YES,
        x=(3,),
    )
    np.testing.assert_allclose(net.session().run(net.feeds())["y"], net.feeds()["x"] ** 9, rtol=1e-5)


def test_trains_through_its_gradient(cube_op):
    w, x, labels = noise(4, 3), noise(5, 4), noise(5, 3)
    net = Net(f"m = MatMul(x, w); y = {CUBE}(m)", x=("N", 4), w=w)
    session = lite.LiteSession(bytes(net), train=lite.TrainConfig(loss="mse"))
    session.compute_gradients(x, labels)
    errors = (-0.5 * (x @ w) ** 3 - labels) * 2 / labels.size
    np.testing.assert_allclose(session.get_gradients()["w"], x.T @ (errors * -1.5 * (x @ w) ** 2), rtol=1e-4)


def test_several_outputs_and_inputs_that_are_left_out(register):
    def shapes(x, unused, index, *, parts):
        assert unused is None
        return [(x.dtype, (x.shape[0], size)) for size in parts]

    def split(x, unused, index, *, parts):
        return np.split(x[:, index], parts[:1], axis=1)

    def gradient(x, unused, index, *grads, parts):
        return np.concatenate(grads, axis=1)[:, np.argsort(index)], None, None

    register("Split", shapes, split, gradient=gradient)
    w, x = noise(4, 3), noise(5, 4)
    net = Net(
        'm = MatMul(x, w); y0, y1 = app.Split<parts = [1, 2]>(m, "", order)', x=("N", 4), w=w, order=[2, 0, 1]
    )
    session = lite.LiteSession(bytes(net), train=lite.TrainConfig(loss="mse", output="y1"))
    assert [info.shape for info in session.model.outputs] == [("N", 1), ("N", 2)]
    np.testing.assert_allclose(session.run(x)["y0"], x @ w[:, 2:], rtol=1e-5)
    session.compute_gradients(x, np.zeros((5, 2)))
    np.testing.assert_allclose(session.get_gradients()["w"], x.T @ (x @ w * [1, 1, 0]) / 5, rtol=1e-4)


def test_a_shape_rule_that_needs_numbers(register):
    register("Head", lambda x: (x.dtype, [min(x.shape[0], 3)]), lambda x: x[:3])
    session = Net("h = app.Head(x); y = Neg(h)", x=("N",)).session()
    for size in 2, 100:
        np.testing.assert_array_equal(session.run(noise(size))["y"], -noise(size)[:3])


def test_a_model_names_no_code_and_needs_the_op_registered(library, tmp_path):
    net = Net(f"y = {CUBE}(x)", x=(3,))
    with pytest.raises(lite.UnsupportedError, match=r"app\.Cube.*register_op.*'Y'"):
        net.session()
    lite.register_op("app", "Cube", same, "cube", library=library)
    stored, exported = lite.convert(bytes(net)).to_bytes(), net.session().export(tmp_path / "net.onnx")
    np.testing.assert_allclose(lite.LiteSession(exported).run([1, 2, 3])["y"], [-0.5, -4, -13.5])
    lite.unregister_op("app", "Cube")
    onnx.checker.check_model(exported)
    assert b"ops.so" not in stored and b"cube" not in stored
    with pytest.raises(lite.UnsupportedError, match=r"'Cube'.*register_op.*'Y'"):
        lite.Model.load(stored)


@pytest.mark.parametrize(
    ("file", "symbol"), [("missing.so", "cube"), ("ops.so", "missing"), ("ops.so", "a b;")]
)
def test_a_library_is_opened_only_by_a_model_that_needs_it(register, library, file, symbol):
    register("Cube", same, symbol, library=library.parent / file)
    Net("y = Neg(x)", x=(3,)).check()
    with pytest.raises(lite.InputError, match=f"'Y'.*{symbol}.*{file}"):
        Net("y = app.Cube(x)", x=(3,)).session()


def test_a_c_function_can_fail_the_run(register, library):
    register("Cube", same, "cube", library=library)
    with pytest.raises(lite.InputError, match=r"'Y'.*status 7"):
        Net("y = app.Cube(x)", x=Fed(np.arange(3))).session().run([1, 2, 3])


def test_the_session_works_after_a_python_function_goes_wrong(register):
    behaviours = [
        lambda x: 1 / 0,
        lambda x: x[:1],
        lambda x: [x, x],
        lambda x: None,
        lambda x: x.fill(0),
        np.negative,
    ]
    register("Odd", same, lambda x: behaviours.pop(0)(x))
    session = Net("y = app.Odd(x)", x=(3,)).session()
    for error in ZeroDivisionError, lite.InputError, lite.InputError, lite.InputError, ValueError:
        with pytest.raises(error):
            session.run([1, 2, 3])
    np.testing.assert_array_equal(session.run([1, 2, 3])["y"], [-1, -2, -3])


@pytest.mark.parametrize(
    "rule", [lambda x: 1 / 0, lambda x: x.shape, lambda x: (str, (1,)), lambda x: (x.dtype, (-1,))]
)
def test_a_bad_shape_rule_names_the_node(register, rule):
    register("Cube", rule, cube)
    with pytest.raises(lite.ModelError, match="'Y'"):
        Net("y = app.Cube(x)", x=("N",)).session()


def test_no_gradient_is_named_when_the_session_is_made(register):
    register("Cube", same, cube)
    net = Net("m = MatMul(x, w); y = app.Cube(m)", x=("N", 4), w=noise(4, 3))
    with pytest.raises(lite.UnsupportedError, match=r"gradient through custom.*'Y'"):
        lite.LiteSession(bytes(net), train=lite.TrainConfig(loss="mse"))


@pytest.mark.parametrize(
    "arguments", [("", same, cube), ("Op", None, cube), ("Op", same, "cube"), ("Op", same, 3)]
)
def test_bad_registrations(arguments):
    with pytest.raises(lite.InputError):
        lite.register_op("app", *arguments)
