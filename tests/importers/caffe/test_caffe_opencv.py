"""Layers against OpenCV's reading of the same two files."""

import numpy as np
import pytest

import lite
from tests.importers.caffe.nets import caffemodel, converted, inputs, layer, noise, results, run
from tests.support.samples import assert_matches, sample

pytestmark = pytest.mark.slow

X = noise(2, 4, 9, 10)
STATISTICS = [noise(4), noise(4) ** 2 + 1, [2.5]]


def opencv(text, weights, feeds, outputs=()):
    import cv2

    net = cv2.dnn.readNetFromCaffe(*(np.frombuffer(data, np.uint8) for data in (text, weights)))
    for name, x in feeds.items():
        net.setInput(x, name)
    return net.forward(outputs) if outputs else net.forward()


def case(kind, message="", settings="", blobs=(), **others):
    feeds = {"x": X, **others}
    text = layer(kind, f"{message}_param {{ {settings} }}" * bool(message), " ".join(feeds))
    return pytest.param(text, {"it": blobs}, feeds, id=f"{kind} {settings}")


def convolution(kind, settings, *shape):
    return case(kind, "convolution", f"num_output: 6 {settings}", [noise(*shape), noise(6)])


CASES = [
    convolution("Convolution", "kernel_size: 3 pad: 2 dilation: 2 stride: 2 group: 2", 6, 2, 3, 3),
    convolution(
        "Convolution", "kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 1 stride_h: 2 stride_w: 1", 6, 4, 1, 3
    ),
    convolution("Convolution", "kernel_size: [2, 3] stride: [1, 2] engine: CAFFE", 6, 4, 2, 3),
    convolution("Deconvolution", "kernel_size: 4 stride: 2 pad: 1", 4, 6, 4, 4),
    convolution("Deconvolution", "kernel_size: 3 stride: 2 group: 2", 4, 3, 3, 3),
    *(
        case("Pooling", "pooling", f"pool: {method} {window}")
        for method in ("MAX", "AVE")
        for window in (
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 2 stride: 2 pad: 1",
            "kernel_h: 4 kernel_w: 5 stride: 3 pad_h: 1 pad_w: 2",
            "kernel_size: 3 stride: 2 ceil_mode: false",
            "global_pooling: true",
        )
    ),
    case("InnerProduct", "inner_product", "num_output: 5", [noise(5, 360), noise(5)]),
    case("InnerProduct", "inner_product", "num_output: 5 axis: 2 bias_term: false", [noise(5, 90)]),
    case("LRN", "lrn", "local_size: 3 alpha: 0.5 beta: 0.6"),
    case("LRN", "lrn", "local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL"),
    case("BatchNorm", "batch_norm", "eps: 0.1", STATISTICS),
    case("Scale", "scale", "bias_term: true", [noise(4), noise(4, seed=1)]),
    case("Scale", "scale", "axis: 0", z=noise(2, 4)),
    case("Eltwise", "eltwise", "coeff: 2 coeff: -1", z=X[::-1].copy()),
    case("Eltwise", "eltwise", "operation: PROD", z=X + 1),
    case("Eltwise", "eltwise", "operation: MAX", z=-X, w=X / 2),
    case("Concat", "concat", "axis: -1", z=noise(2, 4, 9, 3)),
    case("Crop", "crop", "offset: 1 offset: 3", z=noise(2, 1, 5, 6)),
    case("Reshape", "reshape", "shape { dim: 0 dim: -1 dim: 5 }"),
    case("Reshape", "reshape", "shape { dim: 2 dim: 2 } axis: 1 num_axes: 1"),
    case("Flatten"),
    case("Flatten", "flatten", "axis: 1 end_axis: 2"),
    case("Permute", "permute", "order: [0, 2, 3, 1]"),
    case("MVN", "mvn", "across_channels: true"),
    case("MVN", "mvn", "normalize_variance: false"),
    case("Normalize", "norm", "across_spatial: false channel_shared: false", [noise(4)]),
    case("Normalize", "norm", "across_spatial: true", [[3.0]]),
    case("Softmax"),
    case("Softmax", "softmax", "axis: 2"),
    *map(case, ["ReLU", "ReLU6", "Sigmoid", "TanH", "AbsVal", "BNLL", "Dropout"]),
    case("ReLU", "relu", "negative_slope: 0.1"),
    case("ELU", "elu", "alpha: 0.5"),
    case("PReLU", blobs=[noise(4)]),
    case("PReLU", "prelu", "channel_shared: true", [[0.25]]),
    case("Power", "power", "power: 2 scale: 0.5 shift: -1"),
    case("Exp", "exp", "base: 2 scale: 0.5 shift: 1"),
    case(
        "ROIPooling",
        "roi_pooling",
        "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5",
        z=np.float32([[0, 0, 2, 12, 14], [1, 4, 4, 18, 8], [1, 2, 2, 2, 2]]),
    ),
]


@pytest.mark.parametrize(("text", "weights", "feeds"), CASES)
def test_layer(text, weights, feeds):
    declared = inputs(**{name: x.shape for name, x in feeds.items()})
    expected = opencv((declared + text).encode(), caffemodel(weights), feeds)
    assert_matches(run(text, weights, **feeds), {"y": expected}, 1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        "code_type: CENTER_SIZE keep_top_k: 20 nms_param { nms_threshold: 0.45 top_k: 30 }",
        "code_type: CORNER keep_top_k: 400 nms_param { nms_threshold: 0.2 top_k: 900 }",
        "code_type: CENTER_SIZE keep_top_k: 9 nms_param { nms_threshold: 0.3 }",
    ],
)
def test_a_detector(settings):
    feeds = {
        "x": noise(2, 1, 4, 5),
        "image": noise(2, 3, 40, 60),
        "loc": noise(2, 480) / 3,
        "conf": noise(2, 360),
    }
    priors = (
        "min_size: 12 max_size: 20 aspect_ratio: [2, 3] flip: true clip: false variance: [.1, .1, .2, .2]"
    )
    common = "num_classes: 3 share_location: true background_label_id: 0 confidence_threshold: 0.3"
    text = layer("PriorBox", f"prior_box_param {{ {priors} offset: 0.5 }}", "x image", "priors", "priors")
    text += layer("DetectionOutput", f"detection_output_param {{ {common} {settings} }}", "loc conf priors")
    declared = inputs(**{name: x.shape for name, x in feeds.items()})
    expected = opencv((declared + text).encode(), caffemodel({}), feeds)
    # OpenCV pads its rows, and sorts an image's by score alone. Caffe sorts them by label first.
    rows = sorted((row for row in expected[0, 0] if row[2] > 0), key=lambda row: tuple(row[:2]))
    expected = np.array([[rows]])
    single = inputs(**{name: (1, *x.shape[1:]) for name, x in feeds.items()})
    model = converted(single + text, input_shapes={name: ("n", *x.shape[1:]) for name, x in feeds.items()})
    assert_matches(results(model, feeds), {"y": expected}, 1e-5)


def test_prior_boxes_follow_the_size_of_the_image():
    settings = "min_size: 8 aspect_ratio: 2 flip: false clip: true step: 7 offset: 0.25 variance: 0.3"
    text = inputs(x=(1, 1, 2, 2), z=(1, 1, 9, 9)) + layer(
        "PriorBox", f"prior_box_param {{ {settings} }}", "x z"
    )
    feeds = {"x": noise(1, 1, 3, 5), "z": noise(1, 1, 20, 33)}
    model = converted(text, input_shapes={"x": (1, 1, "a", "b"), "z": (1, 1, "c", "d")})
    assert_matches(results(model, feeds), {"y": opencv(text.encode(), caffemodel({}), feeds)}, 1e-5)


def test_a_fully_convolutional_net_takes_any_size():
    path = sample("caffe/det1.prototxt")
    model = lite.convert(path, input_shapes={"data": ("n", 3, "height", "width")})
    for shape in (1, 3, 31, 44), (3, 3, 18, 13):
        feeds, names = {"data": noise(*shape)}, ["conv4-2", "prob1"]
        expected = opencv(path.read_bytes(), path.with_suffix(".caffemodel").read_bytes(), feeds, names)
        assert_matches(results(model, feeds), dict(zip(names, expected)))
