"""A random graph as it grows.

A recipe proposes a node and ONNX Runtime runs it alone. That gives its shapes, and drops it if it makes no
sense. Rounding must not decide a test, so values stay small, and ops that jump read only exact ones.
"""

import itertools
import random
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

FLOAT, REAL = ("float32",), ("float32", "float64")
INDEX = ("int32", "int64")
SIGNED = (*REAL, *INDEX)
NUMBER = (*SIGNED, "float16", "int8", "uint8", "int16")
ANY = (*NUMBER, "bool")
OPSETS = range(9, 24)
LARGEST_VALUE, LARGEST_COUNT, LARGEST_RANK = 32, 600, 5
# By op, the function that adds such a node to a draft.
RECIPES = {}
# The compiler's passes have most to do where these meet.
_REWRITTEN = ("Transpose", "Reshape", "Slice", "Concat", "Add", "Mul", "MatMul", "Conv", "Pad", "If", "Loop")


class Misfit(Exception):
    """What a recipe wants is not there."""


class Tensor(NamedTuple):
    name: str
    # Its content for each of the two sets of inputs.
    arrays: tuple
    # Whether every implementation gets the same bits.
    is_exact: bool = True

    @property
    def dtype(self):
        return self.arrays[0].dtype.name

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """None stands for a size that varies."""
        return [a if a == b else None for a, b in zip(*(array.shape for array in self.arrays))]

    def least(self, axis):
        return min(array.shape[axis] for array in self.arrays)

    def info(self, shape):
        return helper.make_tensor_value_info(self.name, element(self.dtype), shape)


def element(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def need(condition):
    if not condition:
        raise Misfit


def recipe(ops):
    def register(function):
        RECIPES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def peer(model, optimize=False):
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


class Draft:
    def __init__(self, rng=None, opset=None, outer=None):
        self.rng, self.opset = (outer.rng, outer.opset) if outer else (rng, opset)
        self.depth = outer.depth + 1 if outer else 0
        self.pool = list(outer.pool) if outer else []
        self._numbers = outer._numbers if outer else itertools.count()
        self.nodes, self.weights = [], []

    def maybe(self, chance=0.5):
        return self.rng.random() < chance

    def one_of(self, *choices):
        return self.rng.choice(choices)

    def tensor(self, arrays, is_exact=True):
        return Tensor(f"t{next(self._numbers)}", tuple(arrays), is_exact)

    def noise(self, shape, dtype):
        """Quarters, or whole numbers."""
        numbers = np.random.default_rng(self.rng.getrandbits(32)).integers(-6, 7, shape)
        kind = np.dtype(dtype).kind
        return np.asarray({"f": numbers / 4, "b": numbers > 0, "u": abs(numbers), "i": numbers}[kind], dtype)

    def constant(self, content, dtype="int64"):
        made = self.tensor([np.asarray(content, dtype)] * 2)
        proto = numpy_helper.from_array(made.arrays[0], made.name)
        if self.maybe(0.3):
            self.nodes.append(helper.make_node("Constant", [], [made.name], value=proto))
        else:
            self.weights.append(proto)
        return made

    def weight(self, shape, dtype="float32"):
        need(None not in shape)
        return self.constant(self.noise(shape, dtype), dtype)

    def pick(self, dtypes=ANY, ranks=range(LARGEST_RANK + 1), exact=False, where=lambda x: True):
        """The latest are the likeliest, so that chains form."""
        fitting = [x for x in self.pool if x.dtype in dtypes and x.rank in ranks and x.is_exact >= exact]
        fitting = [x for x in fitting if where(x)]
        need(fitting)
        return fitting[-1] if self.maybe() else self.rng.choice(fitting)

    def partner(self, x, dtype=None, exact=False):
        """Something that broadcasts against `x`."""

        def fits(other):
            pairs = (zip(a.shape[::-1], b.shape[::-1]) for a, b in zip(x.arrays, other.arrays))
            return all(m == n or 1 in (m, n) for sizes in pairs for m, n in sizes)

        if self.maybe(0.6) and not dtype:
            return self.pick([x.dtype], exact=exact, where=fits)
        shape = [size if size and self.maybe(0.7) else 1 for size in x.shape[self.rng.randint(0, x.rank) :]]
        return self.weight(shape, dtype or x.dtype)

    def axis(self, rank):
        return self.axes(rank, 1)[0]

    def axes(self, rank, count=None):
        need(rank)
        chosen = self.rng.sample(range(rank), count or self.rng.randint(1, rank))
        return [axis - rank * (self.opset >= 11 and self.maybe()) for axis in chosen]

    def since(self, opset, **settings):
        """For `add`: lists that are attributes before `opset`, and inputs from then on."""
        return {"more": [*map(self.constant, settings.values())]} if self.opset >= opset else settings

    def model(self, nodes, inputs, outputs, weights=()):
        graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def add(self, op, *inputs, more=(), rounds=False, outputs=1, captures=(), **attributes):
        """Gives the first output. `rounds` says that even small quarters may not come out exact."""
        inputs = [*inputs, *more]
        results = [f"result{index}" for index in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], results, **attributes)
        read = {x.name: x for x in (*inputs, *captures) if x}
        infos = [x.info([None] * x.rank) for x in read.values()]
        alone = self.model([node], infos, [*map(helper.make_empty_tensor_value_info, results)])
        try:
            session = peer(alone.SerializeToString())
            runs = [session.run(None, {name: x.arrays[i] for name, x in read.items()}) for i in range(2)]
        except Exception as error:  # its errors have no base class of their own
            raise Misfit from error
        is_exact = not rounds and all(x.is_exact for x in read.values())
        made = [self._result(arrays, is_exact) for arrays in zip(*runs)]
        node.output[:] = [x.name for x in made]
        self.nodes.append(node)
        self.pool += reversed(made)
        return made[0]

    def _result(self, arrays, is_exact):
        need(arrays[0].ndim == arrays[1].ndim <= LARGEST_RANK)
        need(all(0 < array.size <= LARGEST_COUNT for array in arrays))
        numbers = np.concatenate([array.ravel() for array in arrays]).astype(float)
        need(np.abs(numbers).max() <= LARGEST_VALUE)
        is_exact = arrays[0].dtype.kind != "f" or (is_exact and not (numbers * 16 % 1).any())
        need(is_exact or arrays[0].dtype != np.float16)
        return self.tensor(arrays, is_exact)

    def attempt(self, op):
        """Tries a few times, or the ops that are hard to fit would be rare."""
        for _ in range(5):
            nodes, weights, pool = len(self.nodes), len(self.weights), len(self.pool)
            try:
                RECIPES[op](self, op)
            except Misfit:
                del self.nodes[nodes:], self.weights[weights:], self.pool[pool:]
            else:
                return True
        return False

    def grow(self, count):
        while count:
            count -= self.attempt(self.rng.choice(_REWRITTEN if self.maybe(0.3) else sorted(RECIPES)))

    def reads(self):
        """The names that its nodes read, in their subgraphs too."""
        return {name for node in self.nodes for name in _reads(node)}


def _reads(node):
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def random_model(seed):
    """A model, and two sets of inputs for it."""
    # The seeds take the ops in turn, at times in an opset that has them all, so that a few reach every one.
    rng, (lap, index) = random.Random(seed), divmod(seed, len(RECIPES))
    d = Draft(rng, rng.choice(OPSETS) if lap % 3 else OPSETS[-1])
    free = {"N": d.rng.sample(range(1, 4), 2), "S": d.rng.sample(range(1, 7), 2)}
    sizes = [d.one_of("N", "N", 2), d.one_of(2, 3, 4), d.one_of("S", "S", 4), d.one_of("S", 1, 3, 4)]
    inputs = []
    for dtype in d.one_of(*ANY), d.one_of("float32", *SIGNED), "float32":
        shape = sizes[: d.one_of(2, 3, 4, 4)] if d.maybe(0.7) else sizes[d.rng.randint(1, 4) :]
        d.pool.append(d.tensor(d.noise([free.get(n, [n, n])[i] for n in shape], dtype) for i in range(2)))
        inputs.append(d.pool[-1].info(shape))
    feeds = [{x.name: x.arrays[i] for x in d.pool} for i in range(2)]
    d.grow(d.rng.randint(1, 4))
    d.attempt(sorted(RECIPES)[index])
    d.grow(d.rng.randint(0, 3))
    read = d.reads()
    results = [x for x in d.pool[len(inputs) :] if x.name not in read or d.maybe(0.1)]
    return d.model(d.nodes, inputs, [x.info(None) for x in results], d.weights), feeds
