"""ONNX models written in a line or two, with inputs to feed them and ONNX Runtime's results."""

import zlib
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import lite

FREE_SIZES = {"N": 2, "S": 5, "H": 7, "W": 6}


def noise(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def positive(*shape):
    return np.abs(noise(*shape, seed=1)) + np.float32(0.5)


class Fed(NamedTuple):
    """An input with this content."""

    array: np.ndarray


class Net:
    """`text` holds nodes in ONNX's own syntax, parted by semicolons.

    A tensor given as a tuple is a float input of that shape, in which a str is a free dimension; an array,
    a list or a number is an initializer. The tensors whose names start with "y" are the outputs, and each
    node is named as its first output, in capitals.
    """

    def __init__(self, text, opset=17, **tensors):
        self.text, self.opset, self._inputs = text, opset, {}
        graph = onnx.parser.parse_graph(f"net () => () {{ {text.replace(';', ' ')} }}")
        for node in graph.node:
            node.name = node.output[0].upper()
            graph.output.extend(helper.make_empty_tensor_value_info(y) for y in node.output if y[:1] == "y")
        for name, given in tensors.items():
            if isinstance(given, tuple):
                self._inputs[name] = given
                like = given.array if isinstance(given, Fed) else noise()
                shape = like.shape if isinstance(given, Fed) else given
                element = helper.np_dtype_to_tensor_dtype(like.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, shape))
            else:
                is_plain_float = not isinstance(given, np.ndarray) and np.asarray(given).dtype.kind == "f"
                array = np.asarray(given, np.float32 if is_plain_float else None)
                graph.initializer.append(numpy_helper.from_array(array, name))
        self.proto = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])

    def __bytes__(self):
        return self.proto.SerializeToString()

    def __str__(self):
        return f"{' '.join(self.text.split())[:90]}@{self.opset}"

    def feeds(self, **sizes):
        sizes = FREE_SIZES | sizes
        return {
            name: given.array
            if isinstance(given, Fed)
            else noise(*(sizes.get(n, n) for n in given), seed=zlib.crc32(name.encode()))
            for name, given in self._inputs.items()
        }

    def session(self, **context):
        return lite.LiteSession(bytes(self), lite.Context(**{"threads": 1} | context))

    def expected(self, feeds):
        return run_onnxruntime(bytes(self), feeds)

    def check(self, **sizes):
        """Holds Lite, optimized and not, against ONNX Runtime. The model goes through a .lite file."""
        feeds = self.feeds(**sizes)
        expected, stored = self.expected(feeds), lite.convert(bytes(self)).to_bytes()
        for optimize in True, False:
            with lite.LiteSession(stored, lite.Context(threads=1, optimize=optimize)) as session:
                assert_same(session.run(feeds), expected)

    def kernels(self):
        """The kernels of an optimized run, in order."""
        return [row.kernel for row in self.session().profile(self.feeds(), runs=1)]


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds)))


def assert_same(found, expected):
    """Both are dicts of arrays. Floats may differ by rounding, measured against the largest of them."""
    assert list(found) == list(expected)
    for name, array in expected.items():
        if isinstance(array, list):
            assert isinstance(found[name], list)
            assert_same(*({f"{name}[{i}]": x for i, x in enumerate(side)} for side in (found[name], array)))
            continue
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        if array.dtype.kind == "f":
            scale = np.abs(array[np.isfinite(array)]).max(initial=1)
            np.testing.assert_allclose(found[name], array, rtol=0, atol=1e-5 * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name)


def small_cnn(shape=("N", 3, 8, 8)):
    text = """c = Conv<pads=[1,1,1,1]>(x, w); n = BatchNormalization(c, scale, bias, mean, variance);
        r = Relu(n); p = GlobalAveragePool(r); f = Flatten(p); y = Gemm<transB=1>(f, head, shift)"""
    norm = {"scale": noise(4), "bias": noise(4, seed=1), "mean": noise(4, seed=2), "variance": positive(4)}
    return Net(text, x=shape, w=noise(4, 3, 3, 3), head=noise(5, 4), shift=noise(5), **norm)


def mixed_net():
    """A little of every family of ops, with few bytes of weights among its attributes."""
    text = """p = Pad(x, pads); c = Conv<strides=[2,1],dilations=[1,1],pads=[1,0,1,0],group=1>(p, w);
        m = MaxPool<kernel_shape=[2,2],ceil_mode=1>(c); s = Slice(m, zero, two, two); r = Reshape(s, shape);
        t = Transpose<perm=[1,0]>(r); a, b = Split<axis=0>(t); j = Concat<axis=1>(a, b); g = Gather(j, zero);
        u = Unsqueeze(g, zero); e = ReduceMean<axes=[0]>(u); y = Softmax<axis=-1>(e)"""
    settings = {"pads": [0, 0, 1, 0, 0, 0, 0, 1], "zero": [0], "two": [2], "shape": [0, -1]}
    return Net(text, x=("N", 1, 4, 4), w=noise(2, 1, 2, 1), **settings)
