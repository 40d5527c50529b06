"""ONNX's own cases: each gives the right answer or an UnsupportedError."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import lite
from tests.support.nets import run_onnxruntime

pytestmark = pytest.mark.slow


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def with_constant_settings(model, feeds):
    """The cases feed axes, shapes and bounds as inputs, where real models store them."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for name, data in list(feeds.items())[1:]:
        if isinstance(data, np.ndarray | np.generic) and data.dtype == np.int64:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(data), name))
    stored = {tensor.name for tensor in model.graph.initializer}
    return model, {name: data for name, data in feeds.items() if name not in stored}


def run_case(case, optimize):
    inputs, outputs = case.data_sets[0]
    feeds = dict(zip((info.name for info in case.model.graph.input), inputs))
    model, feeds = with_constant_settings(case.model, feeds)
    session = lite.LiteSession(model.SerializeToString(), lite.Context(threads=1, optimize=optimize))
    results = session.run({name: as_array(data) for name, data in feeds.items()})
    is_tiny = "small_log_probability" in case.name or "sce_small_loss" in case.name
    if is_tiny and model.opset_import[0].version < 29:
        # These want log(1 + 3e-8) to stay above 0, which before opset 29 the op's own definition does not do.
        outputs = run_onnxruntime(model.SerializeToString(), feeds).values()
    for found, expected in zip(results.values(), map(as_array, outputs), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(found, expected, rtol=case.rtol, atol=case.atol)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # making them overflows on purpose
        return load_model_tests(kind="node")


@pytest.mark.parametrize("optimize", [True, False])
def test_node_cases_match_or_are_refused(cases, optimize):
    matched, failures = 0, {}
    for case in cases:
        try:
            run_case(case, optimize)
            matched += 1
        except lite.UnsupportedError:
            pass
        except Exception as error:
            failures[case.name] = repr(error)[:400]
    assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())
    assert matched > 1350
