"""Recipes for products, windows and norms."""

from tests.support.random_onnx.draft import FLOAT, need, recipe


def _images(d, ranks=(3, 4)):
    return d.pick(FLOAT, ranks, where=lambda x: x.shape[1])


def _tail(d, y):
    """What a layer might take in."""
    for _ in range(d.one_of(0, 1, 2)):
        op = d.one_of("Add", "Mul", "Relu")
        y = d.add(op, y, *[] if op == "Relu" else [d.partner(y)])


@recipe("MatMul")
def _matmul(d, op):
    x = d.pick(FLOAT, range(1, 6))
    if x.rank > 1 and d.maybe():
        other = d.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    else:
        other = d.weight(d.one_of([x.shape[-1]], [x.shape[-1], 3], [1, x.shape[-1], 17]))
    _tail(d, d.add(op, x, other))


@recipe("Gemm")
def _gemm(d, op):
    x, flip_a, flip_b = d.pick(FLOAT, [2]), d.one_of(0, 1), d.one_of(0, 1)
    weight = d.weight([x.shape[1 - flip_a], 3][:: -1 if flip_b else 1])
    factors = {"alpha": d.one_of(1.0, 0.5), "beta": d.one_of(1.0, 0.0, -2.0)}
    _tail(
        d, d.add(op, x, weight, d.weight(d.one_of([3], [1, 3], [])), transA=flip_a, transB=flip_b, **factors)
    )


@recipe("Einsum")
def _einsum(d, op):
    x = d.pick(FLOAT, range(1, 5))
    letters = "abcd"[: x.rank]
    kept = "".join(d.rng.sample(letters, d.rng.randint(0, x.rank)))
    d.add(op, x, x, equation=f"{letters},{letters}->{kept}")


def _window(d, x):
    kernel = [d.rng.randint(1, min(3, x.least(axis))) for axis in range(2, x.rank)]
    pads = [d.rng.randrange(size) for size in kernel * 2]
    return {"kernel_shape": kernel, "strides": [d.one_of(1, 1, 2) for _ in kernel], "pads": pads}


@recipe("Conv ConvTranspose")
def _convolution(d, op):
    x = _images(d)
    window, groups = _window(d, x), d.one_of(1, x.shape[1])
    outputs = groups * d.one_of(1, 2)
    channels = [outputs, x.shape[1] // groups] if op == "Conv" else [x.shape[1], outputs // groups]
    if op == "Conv" and d.maybe(0.3):
        del window["pads"]
        window["auto_pad"] = d.one_of("SAME_UPPER", "SAME_LOWER", "VALID")
    bias = [d.weight([outputs])] if d.maybe() else []
    _tail(d, d.add(op, x, d.weight(channels + window["kernel_shape"]), *bias, group=groups, **window))


@recipe("MaxPool AveragePool")
def _pool(d, op):
    x = _images(d)
    counting = {"count_include_pad": d.one_of(0, 1)} if op == "AveragePool" else {}
    d.add(op, x, rounds=bool(counting), **_window(d, x), **counting)


@recipe("GlobalMaxPool GlobalAveragePool")
def _global_pool(d, op):
    d.add(op, _images(d), rounds=True)


@recipe("BatchNormalization InstanceNormalization")
def _channel_norm(d, op):
    x = _images(d)
    vectors = [d.weight(x.shape[1:2]) for _ in range(2)]
    if op == "BatchNormalization":
        vectors += [d.weight(x.shape[1:2]), d.constant(abs(d.noise(x.shape[1:2], "float32")), "float32")]
    d.add(op, x, *vectors, rounds=True, epsilon=0.5)


@recipe("LayerNormalization RMSNormalization")
def _layer_norm(d, op):
    x = d.pick(FLOAT)
    axis = d.axis(x.rank)
    d.add(op, x, d.weight(x.shape[axis:]), axis=axis, rounds=True, epsilon=0.5)


@recipe("Softmax LogSoftmax")
def _softmax(d, op):
    x = d.pick(FLOAT)
    d.add(op, x, axis=d.axis(x.rank), rounds=True)


@recipe("Resize")
def _resize(d, op):
    need(d.opset >= 11)
    x, mode = _images(d, [4]), d.one_of("nearest", "linear")
    scales = d.constant([1, 1, d.one_of(1, 2), d.one_of(2, 4)], "float32")
    rule = d.one_of("half_pixel", "asymmetric", "pytorch_half_pixel")
    d.add(op, x, d.weight([0]), scales, mode=mode, coordinate_transformation_mode=rule, rounds=True)
