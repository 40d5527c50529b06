"""Resize and Upsample, an axis at a time, by gathering the neighbours of each output position."""

import functools
import operator
from typing import NamedTuple

from lite.graph import ABSENT, Builder, Value
from lite.graph.op import require
from lite.importers.onnx.node import Source, converts
from lite.importers.onnx.tensors import Unsupported
from lite.importers.onnx.terms import Term, number
from lite.ops.checks import normal_axes, require_shape

_TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_ROUNDINGS = {
    "round_prefer_floor": lambda place: (place - 0.5).op("ceil"),
    "round_prefer_ceil": lambda place: (place + 0.5).op("floor"),
    "floor": lambda place: place.op("floor"),
    "ceil": lambda place: place.op("ceil"),
}


class _Axis(NamedTuple):
    axis: int
    length: Term  # in the output
    scale: Term


@converts("Upsample", "scales", mode=("nearest", "linear"))
@converts(
    "Resize",
    "axes cubic_coeff_a exclude_outside extrapolation_value",
    mode=("nearest", "linear", "cubic"),
    antialias=(0,),
    coordinate_transformation_mode=(*_TRANSFORMS, "tf_half_pixel_for_nn"),
    nearest_mode=list(_ROUNDINGS),
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def _resize(b: Builder, n: Source) -> Value:
    x, is_old = Term(b, n[0]), n.op == "Upsample" or n.opset < 11
    mode = n.attrs.get("mode", "nearest")
    transform = "asymmetric" if is_old else n.attrs.get("coordinate_transformation_mode", "half_pixel")
    if mode != "nearest" and n[0].dtype.name != "float32":
        raise Unsupported(f"{mode} {n.op} on {n[0].dtype}")
    for axis, length, scale in _plan(x, n, is_old, transform):
        size = x.size(axis)
        place = _places(size.cast("float32"), length, scale, transform)
        if mode != "nearest":
            x = _interpolated(x, axis, place, n)
            continue
        if is_old:
            nearest = (scale < 1).choose(place.op("ceil"), place.op("floor"))
        else:
            nearest = _ROUNDINGS[n.attrs.get("nearest_mode", "round_prefer_floor")](place)
        x = _taken(x, axis, nearest)
    return x.value


def _plan(x: Term, n: Source, is_old: bool, transform: str) -> list[_Axis]:
    """The axes that may change."""
    axes = normal_axes(n.attrs.get("axes", range(x.rank)), x.rank)
    scales, sizes = (n[1], ABSENT) if is_old else (n[2], n[3])
    if sizes and sizes.shape != (0,):
        require_shape(sizes, (len(axes),), "the sizes")
        return _to_sizes(x, axes, Term(x.b, sizes), n.attrs.get("keep_aspect_ratio_policy", "stretch"))
    if "scales" in n.attrs:
        factors = [number(x.b, scale, "float32") for scale in n.attrs["scales"]]
    else:
        require_shape(scales, (len(axes),), "the scales")
        factors = [Term(x.b, scales).entry(index) for index in range(len(axes))]
    require(len(factors) == len(axes), "it needs a scale for each axis")
    if transform == "align_corners" and any(factor.value.scalar is None for factor in factors):
        # Where the scaled length is not whole, ONNX's reference and its runtime put the last corner apart.
        raise Unsupported("Resize with align_corners and computed scales")
    return [
        _Axis(axis, _scaled(x.size(axis), factor), factor)
        for axis, factor in zip(axes, factors)
        if factor.value.scalar != 1
    ]


def _scaled(size: Term, scale: Term) -> Term:
    known = scale.value.scalar
    require(known is None or known > 0, "a scale is not positive")
    if known is not None:
        numerator, denominator = float(known).as_integer_ratio()
        if denominator <= 64:  # in integers, a free dimension stays a formula that later shapes can use
            return size * numerator / denominator
    return (size.cast("float32") * scale).cast("int64")


def _to_sizes(x: Term, axes: tuple[int, ...], sizes: Term, policy: str) -> list[_Axis]:
    lengths = [sizes.entry(index) for index in range(len(axes))]
    olds = [x.size(axis).cast("float32") for axis in axes]
    scales = [length.cast("float32") / old for length, old in zip(lengths, olds)]
    if policy != "stretch":
        scale = functools.reduce(Term.at_most if policy == "not_larger" else Term.at_least, scales)
        return [_Axis(axis, (old * scale + 0.5).cast("int64"), scale) for axis, old in zip(axes, olds)]
    return [
        _Axis(axis, length, scale)
        for axis, length, scale in zip(axes, lengths, scales)
        if length.value.content is None or length.value.content.item() != x.value.shape[axis]
    ]


def _places(size: Term, count: Term, scale: Term, transform: str) -> Term:
    """Where in the input each position of the output lies."""
    position, length = count.positions().cast("float32"), count.cast("float32")
    if transform == "asymmetric":
        return position / scale
    if transform == "align_corners":
        return position * (size - 1) / (length - 1).at_least(1)
    centre = (position + 0.5) / scale
    if transform == "tf_half_pixel_for_nn":
        return scale.equals(1).choose(position, centre)
    if transform == "pytorch_half_pixel":
        return (length > 1).choose(centre - 0.5, 0)
    if transform == "half_pixel_symmetric":
        centre += size / 2 * (1 - length / (scale * size))
    return centre - 0.5


def _taken(x: Term, axis: int, place: Term) -> Term:
    """The elements at whole places, with the edges repeated outwards."""
    return x.op("gather", place.cast("int64").at_most(x.size(axis) - 1).at_least(0), axis=axis)


def _interpolated(x: Term, axis: int, place: Term, n: Source) -> Term:
    below = place.op("floor")
    past = place - below
    if n.attrs["mode"] == "linear":
        weights = {0: 1 - past, 1: past}
    else:
        a = n.attrs.get("cubic_coeff_a", -0.75)
        weights = {tap: ((a + 2) * d - (a + 3)) * d * d + 1 for tap, d in ((0, past), (1, 1 - past))}
        weights |= {tap: (((d - 5) * d + 8) * d - 4) * a for tap, d in ((-1, past + 1), (2, 2 - past))}
        if n.attrs.get("exclude_outside"):
            size = x.size(axis).cast("float32")
            weights = {t: ((below + t >= 0) & (below + t < size)).choose(w, 0) for t, w in weights.items()}
            total = functools.reduce(operator.add, weights.values())
            weights = {tap: weight / total for tap, weight in weights.items()}
    parts = [_taken(x, axis, below + tap) * weight.along(axis, x.rank) for tap, weight in weights.items()]
    return sum(parts[1:], parts[0])
