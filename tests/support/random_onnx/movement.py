"""Recipes for ops that move elements, and for the shape arithmetic that steers them."""

import numpy as np
from onnx import numpy_helper

from tests.support.random_onnx.draft import ANY, INDEX, LARGEST_RANK, element, need, recipe

SOME_AXES = range(1, LARGEST_RANK + 1)


def _size(d, x, axis):
    """As a vector of one."""
    if d.opset >= 15 and d.maybe():
        return d.add("Shape", x, start=axis % x.rank, end=axis % x.rank + 1)
    return d.add("Gather", d.add("Shape", x), d.constant([axis]))


def computed_size(d):
    """A positive number that follows from some shape, as a vector of one."""
    x = d.pick(ranks=SOME_AXES)
    size = _size(d, x, d.axis(x.rank))
    if d.maybe():
        size = d.add(d.one_of("Add", "Mul", "Sub", "Div"), size, d.constant(d.one_of(1, 2)))
    return size


def scalar(d, x):
    return d.add("Reshape", x, d.constant([]))


@recipe("Shape Size NonZero")
def _plain(d, op):
    d.add(op, d.pick(ranks=SOME_AXES, exact=op == "NonZero"))


@recipe("Reshape")
def _reshape(d, op):
    x = d.pick(ranks=SOME_AXES)
    if d.maybe():
        d.add(op, x, d.constant([0] * d.rng.randrange(x.rank) + d.one_of([-1], [1, -1], [-1, 2], [2, -1])))
        return
    sizes = [_size(d, x, axis) for axis in d.axes(x.rank)]
    if len(sizes) > 1 and d.maybe():
        sizes[:2] = [d.add("Mul", *sizes[:2])]
    sizes.insert(d.rng.randint(0, len(sizes)), d.constant([-1]))
    d.add(op, x, d.add("Concat", *sizes, axis=0))


@recipe("Flatten")
def _flatten(d, op):
    x = d.pick()
    d.add(op, x, axis=d.axis(x.rank))


@recipe("Transpose")
def _transpose(d, op):
    x = d.pick(ranks=SOME_AXES)
    d.add(op, x, **{"perm": d.rng.sample(range(x.rank), x.rank)} if d.maybe(0.8) else {})


@recipe("Unsqueeze")
def _unsqueeze(d, op):
    x, count = d.pick(), d.one_of(1, 2)
    d.add(op, x, **d.since(13, axes=d.axes(x.rank + count, count)))


@recipe("Squeeze")
def _squeeze(d, op):
    x = d.pick(where=lambda x: 1 in x.shape)
    d.add(op, x, **d.since(13, axes=[x.shape.index(1)]))


@recipe("Concat")
def _concat(d, op):
    x = d.pick()
    others = [d.pick([x.dtype], [x.rank]) for _ in range(d.one_of(1, 2))]
    d.add(op, x, *others, axis=d.axis(x.rank))


@recipe("Split")
def _split(d, op):
    x = d.pick()
    axis = d.axis(x.rank)
    if x.shape[axis] and d.maybe():
        parts = d.since(13, split=[1, x.shape[axis] - 1])
    else:
        parts = {"num_outputs": 2} if d.opset >= 18 else {}
    d.add(op, x, axis=axis, outputs=2, **parts)


@recipe("Slice")
def _slice(d, op):
    x = d.pick()
    axes = d.axes(x.rank)[:2]
    steps = [d.one_of(1, 1, 2, -1, -2) if d.opset >= 10 else 1 for _ in axes]
    bounds = [(d.one_of(0, 0, 1, -2, -9), d.one_of(-1, 2, 3, 99, 2**62))[:: np.sign(step)] for step in steps]
    starts, ends = map(list, zip(*bounds))
    if d.opset < 10:
        d.add(op, x, starts=starts, ends=ends, axes=axes)
        return
    inputs = [*map(d.constant, (starts, ends, axes, steps))]
    if len(axes) == 1 and d.maybe():
        inputs[d.one_of(0, 1)] = d.add("Neg", computed_size(d)) if d.maybe(0.3) else computed_size(d)
    d.add(op, x, *inputs)


def _indices(d, size, shape):
    numbers = d.noise(shape, "int64") % size
    return d.constant(numbers - size * (d.opset >= 11 and d.maybe()), d.one_of(*INDEX))


@recipe("Gather")
def _gather(d, op):
    x = d.pick()
    axis = d.axis(x.rank)
    if d.maybe():
        indices = _indices(d, x.least(axis), d.one_of([], [1], [3], [2, 2]))
    else:
        indices = d.add("Mod", d.add("Cast", d.pick(INDEX), to=element("int64")), _size(d, x, axis))
    d.add(op, x, indices, axis=axis)


@recipe("GatherElements ScatterElements")
def _by_element(d, op):
    x = d.pick()
    axis, shape = d.axis(x.rank), [d.rng.randint(1, x.least(axis)) for axis in range(x.rank)]
    if op == "ScatterElements":
        shape[axis] = 1  # which of two updates wins is not specified
    updates = [d.weight(shape, x.dtype)] if op == "ScatterElements" else []
    d.add(op, x, _indices(d, x.least(axis), shape), *updates, axis=axis)


@recipe("GatherND ScatterND")
def _by_coordinates(d, op):
    x = d.pick(ranks=SOME_AXES)
    place = d.constant([[d.rng.randrange(x.least(axis)) for axis in range(d.rng.randint(1, x.rank))]])
    picked = d.add("GatherND", x, place)
    if op == "ScatterND":
        d.add(op, x, place, d.add("Neg", picked))


@recipe("Expand")
def _expand(d, op):
    x = d.pick()
    d.add(op, x, d.add("Shape", d.partner(x)) if d.maybe() else d.constant([2] + [1] * x.rank))


@recipe("Tile")
def _tile(d, op):
    x = d.pick(ranks=SOME_AXES)
    repeats = d.constant([d.one_of(1, 1, 2) for _ in range(x.rank - 1)])
    d.add(op, x, d.add("Concat", repeats, computed_size(d) if d.maybe() else d.constant([2]), axis=0))


@recipe("Pad")
def _pad(d, op):
    x, mode = d.pick(ranks=SOME_AXES), d.one_of("constant", "edge", "reflect", "wrap")
    need(mode != "wrap" or d.opset >= 19)
    amounts = (0, 0, 1, 2, -1) if mode == "constant" else (0, 1, 2)
    pads = [min(d.one_of(*amounts), x.least(axis) - 1) for axis in [*range(x.rank)] * 2]
    need(all(x.least(axis) + min(pads[axis], 0) + min(pads[axis + x.rank], 0) > 0 for axis in range(x.rank)))
    settings = d.since(11, pads=pads)
    if "more" in settings and d.maybe():
        settings["more"].append(d.weight([], x.dtype))
    d.add(op, x, mode=mode, **settings)


@recipe("Trilu")
def _triangle(d, op):
    d.add(op, d.pick(), d.constant(d.one_of(-1, 0, 1)), upper=d.one_of(0, 1))


@recipe("ConstantOfShape")
def _filled(d, op):
    d.add(op, d.add("Shape", d.pick()), value=numpy_helper.from_array(d.noise([1], d.one_of(*ANY))))


@recipe("Range")
def _range(d, op):
    size, step = scalar(d, computed_size(d)), d.one_of(1, 2, -1, -2)
    d.add(op, *[d.constant(d.one_of(0, -1)), size][:: np.sign(step)], d.constant(step))


@recipe("OneHot")
def _one_hot(d, op):
    need(d.opset >= 11)  # before, ONNX Runtime already counts negative indices from the end
    x = d.pick(["int64"])
    d.add(op, x, d.constant(3), d.weight([2]), axis=d.axis(x.rank + 1))


@recipe("Compress")
def _compress(d, op):
    x = d.pick()
    axis = d.axis(x.rank)
    d.add(op, x, d.weight([x.least(axis)], "bool"), axis=axis)


@recipe("DepthToSpace SpaceToDepth")
def _blocks(d, op):
    x = d.pick(["float32"], [4])
    d.add(
        op, d.add("Tile", x, d.constant([1, 4, 1, 1] if op == "DepthToSpace" else [1, 1, 2, 2])), blocksize=2
    )
