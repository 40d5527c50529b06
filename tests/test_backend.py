import numpy as np
import pytest
from onnx import helper

import lite
import lite.backend
from tests.support.nets import Net, noise


def test_a_prepared_model_takes_inputs_in_order_or_by_name():
    net = Net("y0 = Sub(a, b); y1 = Relu(a)", a=("N", 3), b=(3,))
    a, b = noise(2, 3), noise(3)
    prepared = lite.backend.prepare(net.proto, context=lite.Context(threads=1))
    for inputs in [a, b], {"b": b, "a": a}:
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], a - b)
        np.testing.assert_array_equal(outputs["y1"], np.maximum(a, 0))
    np.testing.assert_array_equal(lite.backend.run_model(net.proto, [a, b])[0], a - b)
    with pytest.raises(lite.InputError, match="1 were given"):
        prepared.run([a])


def test_one_node_runs_with_its_optional_inputs_left_out():
    x = noise(5)
    (y,) = lite.backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [x, np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(x, 0))


def test_only_the_cpu_is_a_device():
    assert lite.backend.supports_device("CPU") and not lite.backend.supports_device("CUDA:0")
    with pytest.raises(lite.UnsupportedError, match="CUDA"):
        lite.backend.prepare(Net("y = Neg(x)", x=(1,)).proto, "CUDA")
