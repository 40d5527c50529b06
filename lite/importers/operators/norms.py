"""Normalizations that are built of others."""

from lite.graph import Builder, Value
from lite.graph.op import require
from lite.importers.operators.node import Source, converts
from lite.importers.operators.reductions import COMPOSED
from lite.importers.operators.terms import Term, formula
from lite.ops.checks import normal_axis, require_shape


def _scaled(x: Term, scale: Term, bias: Term) -> Term:
    """With a scale and a bias for each channel."""
    for vector in scale, bias:
        require_shape(vector.value, x.value.shape[1:2], "the scale and the bias")
    return x * scale.along(1, x.rank) + bias.along(1, x.rank)


@formula("InstanceNormalization", epsilon=1e-5)
def _instance_norm(x: Term, scale: Term, bias: Term, *, epsilon: float) -> Term:
    return _scaled(x.op("layer_norm", axis=2, epsilon=epsilon), scale, bias)


@converts("GroupNormalization", "epsilon num_groups stash_type")
def _group_norm(b: Builder, n: Source) -> Value:
    x, scale, bias = (Term(b, value) for value in n.inputs)
    groups = n.required("num_groups")
    require(groups > 0, "it has no groups")
    grouped = x.reshape([x.size(0), groups, x.size(1) / groups, x.count(range(2, x.rank))])
    normal = grouped.op("layer_norm", axis=2, epsilon=n.attrs.get("epsilon", 1e-5))
    if n.opset < 21:  # the scale and the bias are for each group
        return _scaled(normal, scale, bias).reshape_like(x).value
    return _scaled(normal.reshape_like(x), scale, bias).value


@formula("RMSNormalization", axis=-1, epsilon=1e-5, stash_type=1)
def _rms_norm(x: Term, scale: Term, *, axis: int, epsilon: float, stash_type: int) -> Term:
    power = (x * x).op("reduce_mean", axes=tuple(range(normal_axis(axis, x.rank), x.rank)))
    return (x / (power + epsilon).op("sqrt")).cast_like(scale) * scale


@formula("LpNormalization", axis=-1, p=2)
def _lp_norm(x: Term, *, axis: int, p: int) -> Term:
    require(p in (1, 2), "p must be 1 or 2")
    norm = COMPOSED[f"ReduceL{p}"](x, (axis,))
    return x / norm.equals(0).choose(1, norm)


@formula("LRN", alpha=1e-4, beta=0.75, bias=1.0, size=0)
def _local_response_norm(x: Term, *, alpha: float, beta: float, bias: float, size: int) -> Term:
    require(size > 0, "it needs a positive size")
    # Seen as an image with a row for each channel, the mean over neighbouring channels is a pool.
    image = (x * x).reshape([x.size(0), 1, x.size(1), x.count(range(2, x.rank))])
    pads = ((size - 1) // 2, 0, size // 2, 0)
    mean = image.op("average_pool", kernel=(size, 1), pads=pads, count_padding=True)
    return x / (mean.reshape_like(x) * alpha + bias).op("pow", beta)
