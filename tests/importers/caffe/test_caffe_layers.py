"""Layers that OpenCV lacks, or computes otherwise than Caffe, against numpy."""

import itertools

import numpy as np
import pytest

import lite
from tests.importers.caffe.nets import converted, inputs, layer, noise, results, run
from tests.support.samples import assert_matches

X = noise(2, 4, 5, 6)
ROWS, TABLE, BIAS = X.reshape(2, -1), noise(7, 3), noise(3)
WINDOWS = np.lib.stride_tricks.sliding_window_view(
    np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]), (2, 3), (2, 3)
)
LOWEST = np.finfo(np.float32).min


def pooled(x, method, kernel, stride, pad):
    """Caffe's rule, a window at a time. Each setting is a pair."""
    spans = []
    for size, taps, step, edge in zip(x.shape[2:], kernel, stride, pad):
        count = -(-(size + 2 * edge - taps) // step) + 1
        count -= any(pad) and (count - 1) * step >= size + edge
        spans.append([(i * step - edge, min(i * step - edge + taps, size + edge)) for i in range(count)])
    y = np.zeros((*x.shape[:2], *map(len, spans)))
    for (i, (top, bottom)), (j, (left, right)) in itertools.product(*map(enumerate, spans)):
        seen, area = x[:, :, max(top, 0) : bottom, max(left, 0) : right], (bottom - top) * (right - left)
        y[:, :, i, j] = (
            seen.max((2, 3), initial=LOWEST) if method == "MAX" else seen.sum((2, 3)) / (area or 1)
        )
    return y


def pyramid(method):
    levels = pooled(X, method, (5, 6), (5, 6), (0, 0)), pooled(X, method, (3, 3), (3, 3), (1, 0))
    return np.hstack([level.reshape(2, -1) for level in levels])


def bilinear(x, height, width):
    for axis, size in (2, height), (3, width):
        known = np.linspace(0, 1, x.shape[axis])
        weights = np.array([np.interp(np.linspace(0, 1, size), known, one) for one in np.eye(len(known))])
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights, -1, axis)
    return x


def case(kind, message, settings, expected, blobs=(), **others):
    feeds = {"x": X, **others}
    text = layer(kind, f"{message}_param {{ {settings} }}" * bool(message), " ".join(feeds))
    return pytest.param(text, {"it": blobs}, feeds, expected, id=f"{kind} {settings}")


CASES = [
    case(
        "Pooling", "pooling", "pool: STOCHASTIC global_pooling: true", [[[[2.5]]]], x=np.float32([[[[1, 3]]]])
    ),
    case("Pooling", "pooling", "kernel_size: 1 stride: 2 round_mode: FLOOR", X[:, :, ::2, ::2]),
    case(
        "Im2col",
        "convolution",
        "kernel_h: 2 kernel_w: 3 stride: 2 pad: 1",
        WINDOWS[:, :, ::2, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 3, 3),
    ),
    case(
        "Convolution",
        "convolution",
        "num_output: 3 kernel_size: [4, 1, 1] bias_term: false",
        np.einsum("ndhw,od->nohw", X, noise(3, 4))[:, :, None],
        [noise(3, 4).reshape(3, 1, 4, 1, 1)],
        x=X[:, None],
    ),
    case(
        "PriorBox",
        "prior_box",
        "min_size: 4.9 img_h: 8",
        [[[0, 0.25, 1, 0.75], [0.1] * 4]],
        x=X[:, :, :1, :1],
        z=X[..., :4],
    ),
    case("SPP", "spp", "pyramid_height: 2", pyramid("MAX")),
    case("SPP", "spp", "pyramid_height: 2 pool: AVE", pyramid("AVE")),
    case(
        "ConvolutionDepthwise",
        "convolution",
        "num_output: 4 kernel_size: 1 bias_term: false",
        X * noise(4, 1, 1, 1)[:, 0],
        [noise(4, 1, 1, 1)],
    ),
    case(
        "InnerProduct",
        "inner_product",
        "num_output: 3 transpose: true",
        ROWS @ noise(120, 3) + BIAS,
        [noise(120, 3), BIAS],
    ),
    case("LRN", "lrn", "local_size: 1 k: 3", X / (3 + X * X) ** 0.75),
    case("LRN", "lrn", "local_size: 1 k: 3 norm_region: WITHIN_CHANNEL", X / (1 + X * X) ** 0.75),
    case("BatchNorm", "batch_norm", "eps: 4", X / 2, [noise(4), noise(4), [0]]),
    case(
        "BatchNorm",
        "batch_norm",
        "use_global_stats: false",
        (X - X.mean((0, 2, 3), keepdims=True)) / np.sqrt(X.var((0, 2, 3), keepdims=True) + 1e-5),
        [noise(4), noise(4), [1]],
    ),
    case("MVN", "mvn", "eps: 1", (X - X.mean((2, 3), keepdims=True)) / (X.std((2, 3), keepdims=True) + 1)),
    case("Scale", "scale", "axis: 1 num_axes: 2", X * noise(4, 5)[..., None], [noise(4, 5)]),
    case("Scale", "scale", "num_axes: 0", X * 3, [3.0]),
    case("Bias", "bias", "axis: -2 num_axes: -1", X + noise(5, 6), [noise(5, 6)]),
    case("Bias", "bias", "axis: 0", X + noise(2, 4)[..., None, None], z=noise(2, 4)),
    case("Log", "log", "base: 2 scale: 0.5 shift: 9", np.log2(X / 2 + 9)),
    case("Threshold", "threshold", "threshold: 0.5", X > 0.5),
    case("Clip", "clip", "min: -1 max: 0.5", X.clip(-1, 0.5)),
    case("Swish", "swish", "beta: 2", X / (1 + np.exp(-2 * X))),
    case("Axpy", "", "", noise(2, 4, 1, 1) * X + X * X, x=noise(2, 4, 1, 1), z=X, w=X * X),
    case("Mish", "", "", X * np.tanh(np.log1p(np.exp(X)))),
    case("Dropout", "dropout", "dropout_ratio: 0.25 scale_train: false", X * 0.75),
    case("Reduction", "reduction", "axis: 2 coeff: 2", X.sum((2, 3)) * 2),
    case("Reduction", "reduction", "operation: ASUM", abs(X).sum()),
    case("Reduction", "reduction", "operation: SUMSQ axis: -1", (X * X).sum(3)),
    case("Reduction", "reduction", "operation: 4 axis: 1", ROWS.mean(1)),
    case("ArgMax", "argmax", "axis: 1", X.argmax(1)[:, None]),
    case("ArgMax", "argmax", "axis: 2 top_k: 2 out_max_val: true", np.sort(X, 2)[:, :, :2:-1]),
    case("ArgMax", "argmax", "top_k: 2 out_max_val: true", [[[2, 0], [7, 7]]], x=np.float32([[7, 1, 7]])),
    case("ArgMax", "argmax", "", ROWS.argmax(1).reshape(2, 1, 1, 1)),
    case(
        "Embed",
        "embed",
        "num_output: 3 input_dim: 7",
        TABLE[[[6, 0]]] + BIAS,
        [TABLE, BIAS],
        x=np.float32([[6, 0]]),
    ),
    case("Tile", "tile", "axis: 2 tiles: 3", np.tile(X, (1, 1, 3, 1))),
    case("Permute", "permute", "order: 0 order: 3", X.transpose(0, 3, 1, 2)),
    case("Reshape", "reshape", "shape { dim: 1 } axis: -1 num_axes: 0", X[..., None]),
    case("Reshape", "reshape", "shape { dim: [4, 6, 20] }", ROWS.reshape(2, 6, 20), x=ROWS),
    case("Concat", "concat", "concat_dim: 0", np.vstack([X, -X]), z=-X),
    case("ShuffleChannel", "shuffle_channel", "group: 2", X[:, [0, 2, 1, 3]]),
    case("BatchReindex", "", "", X[[1, 1, 0]], z=np.float32([1, 1, 0])),
    case("Filter", "", "", X[1:], z=np.float32([[0], [2]])),
    case("Upsample", "upsample", "scale: 3", X.repeat(3, 2).repeat(3, 3)),
    case("Interp", "interp", "zoom_factor: 3", bilinear(X, 13, 16)),
    case("Interp", "interp", "shrink_factor: 2 pad_end: -1", bilinear(X[:, :, :-1, :-1], 2, 3)),
    case("Interp", "interp", "height: 7 width: 1", bilinear(X, 7, 1)),
    case("Interp", "", "", bilinear(X, 8, 4), z=noise(2, 1, 8, 4)),
]


@pytest.mark.parametrize(("text", "weights", "feeds", "expected"), CASES)
def test_layer(text, weights, feeds, expected):
    assert_matches(run(text, weights, **feeds), {"y": np.asarray(expected, np.float32)}, 1e-5)


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 2, 0), (3, 2, 1), (2, 3, 1), (1, 2, 0), (4, 3, 2)])
def test_pools_keep_caffes_windows_at_every_size(method, kernel, stride, pad):
    settings = f"pooling_param {{ pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad} }}"
    model = converted(inputs(x=X.shape) + layer("Pooling", settings), input_shapes={"x": (1, 2, "h", "w")})
    for size in 2, 3, 4, 7:
        x = noise(1, 2, size, size + 1)
        expected = pooled(x, method, (kernel,) * 2, (stride,) * 2, (pad,) * 2)
        np.testing.assert_allclose(results(model, {"x": x})["y"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "parts"), [("", np.split(X, 2, 1)), ("slice_dim: 3 slice_point: 1", np.split(X, [1], 3))]
)
def test_slice(settings, parts):
    assert_matches(
        run(layer("Slice", f"slice_param {{ {settings} }}", tops="a b"), x=X), dict(zip("ab", parts)), 0
    )


def test_a_mask_puts_maxima_back():
    text = layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="p mask", name="pool")
    text += layer("Upsample", "upsample_param { scale: 2 pad_out_h: true }", "p mask")
    maxima = pooled(X, "MAX", (2, 2), (2, 2), (0, 0)).repeat(2, 2).repeat(2, 3)[:, :, :5]
    assert_matches(run(text, x=X), {"y": X * (maxima == X)}, 0)


def test_a_crop_past_the_edge_is_refused():
    with pytest.raises(lite.InputError, match="'it'"):
        run(layer("Crop", "crop_param { offset: 2 }", "x z"), x=X, z=noise(2, 1, 4, 4))


def detected(settings, loc, conf):
    priors = np.float32([[[0, 0, 0.5, 0.25], [0.1, 0.1, 0.2, 0.2]]])
    text = layer(
        "DetectionOutput", f"detection_output_param {{ num_classes: 2 {settings} }}", "loc conf priors"
    )
    return run(text, loc=np.float32(loc), conf=np.float32(conf), priors=priors)["y"][0, 0]


def test_no_detection_gives_a_row_for_each_image():
    found = detected("confidence_threshold: 0.5", np.zeros((2, 4)), [[0.9, 0.1]] * 2)
    np.testing.assert_array_equal(found, [[0, *[-1] * 6], [1, *[-1] * 6]])


def test_each_class_may_have_its_own_box():
    settings = "share_location: false background_label_id: -1 code_type: CORNER_SIZE"
    found = detected(settings, [[0, 0, 0, 0, 1, 1, 1, 1]], [[0.3, 0.7]])
    np.testing.assert_allclose(
        found, [[0, 0, 0.3, 0, 0, 0.5, 0.25], [0, 1, 0.7, 0.05, 0.025, 0.6, 0.3]], 1e-6
    )


def test_variances_may_be_in_the_offsets():
    found = detected("variance_encoded_in_target: true", [[0.25] * 4], [[0.3, 0.7]])
    np.testing.assert_allclose(found, [[0, 1, 0.7, 0.25, 0.25, 0.75, 0.5]], 1e-6)


GOES_ON = np.float32([[0, 1], [1, 1], [0, 1], [1, 1], [1, 0]])


def test_an_lstm_forgets_where_it_is_told_to():
    x, static, h, c = noise(5, 2, 6), noise(2, 7), noise(1, 2, 3), noise(1, 2, 3, seed=1)
    blobs = w, bias, w_static, r = [noise(12, 6), noise(12), noise(12, 7), noise(12, 3)]
    feeds = {"x": x, "on": GOES_ON, "static": static, "h0": h, "c0": c}
    text = inputs(**{name: each.shape for name, each in feeds.items()})
    text += layer("LSTM", "recurrent_param { num_output: 3 expose_hidden: true }", " ".join(feeds), "y h c")
    steps = []
    for row, on in zip(x, GOES_ON[..., None]):
        *gates, candidate = np.split(row @ w.T + bias + static @ w_static.T + (h * on) @ r.T, 4, -1)
        admit, keep, emit = 1 / (1 + np.exp(-np.array(gates)))
        c = on * keep * c + admit * np.tanh(candidate)
        steps.append(h := emit * np.tanh(c))
    assert_matches(results(converted(text, {"it": blobs}), feeds), {"y": np.vstack(steps), "h": h, "c": c})


def test_an_rnn():
    x, h, steps = noise(5, 2, 6), np.zeros((2, 3), np.float32), []
    blobs = w, bias, r, w_out, bias_out = [noise(3, 6), BIAS, noise(3, 3), noise(3, 3, seed=1), -BIAS]
    for row, on in zip(x, GOES_ON[..., None]):
        h = np.tanh(row @ w.T + bias + (h * on) @ r.T)
        steps.append(np.tanh(h @ w_out.T + bias_out))
    found = run(layer("RNN", "recurrent_param { num_output: 3 }", "x on"), {"it": blobs}, x=x, on=GOES_ON)
    assert_matches(found, {"y": np.array(steps)})
