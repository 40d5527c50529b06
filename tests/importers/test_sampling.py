"""Ops that read an image between its pixels, against ONNX Runtime."""

import numpy as np
import pytest

import lite
from tests.support.gradients import GradientCheck
from tests.support.nets import Fed, Net, assert_same, noise

IMAGE, VOLUME = ("N", 4, "H", "W"), ("N", 2, "S", "H", 3)
PADDINGS = ("zeros", "border", "reflection")
# Large, small, partly outside, wholly outside, and of no area.
BOXES = np.array([[0, 0, 12, 14], [2.3, 3.1, 4, 9.5], [-5, 4, 5.5, 19], [30, 30, 40, 35], [3, 3, 3, 3]], "f")
IMAGES = np.array([1, 0, 1, 0, 0])


def grid_sample(mode, padding, aligned, x=IMAGE):
    text = f'y = GridSample<mode="{mode}",padding_mode="{padding}",align_corners={aligned}>(x, g)'
    return Net(text, 20, x=x, g=("N", *[3] * (len(x) - 3), "W", len(x) - 2))


def roi_align(attributes, opset=16, boxes=BOXES, images=IMAGES):
    text = f"y = RoiAlign<output_height=2,output_width=3,spatial_scale=0.5,{attributes}>(x, r, i)"
    return Net(text, opset, x=IMAGE, r=Fed(boxes), i=Fed(images))


DEFORMED = [
    Net("y = DeformConv(x, w, o)", 19, x=IMAGE, w=noise(3, 4, 1, 1), o=("N", 2, "H", "W")),
    Net(
        "y = DeformConv<group=2,offset_group=2,strides=[2,1],dilations=[1,2],pads=[1,0,1,1]>(x, w, o, b, m)",
        19,
        x=IMAGE,
        w=noise(6, 2, 3, 2),
        o=("N", 24, 4, 5),
        b=noise(6),
        m=("N", 12, 4, 5),
    ),
]
SAMPLING = [
    *(
        grid_sample(mode, padding, aligned, x)
        for x, modes in ((IMAGE, ("linear", "nearest", "cubic")), (VOLUME, ("linear", "nearest")))
        for mode in modes
        for padding in PADDINGS
        for aligned in (0, 1)
    ),
    grid_sample("linear", "reflection", 1, ("N", 2, 1, 1)),
    Net('y = GridSample<mode="bicubic">(x, g); y1 = GridSample(x, g)', 16, x=IMAGE, g=("N", 2, 3, 2)),
    *(
        Net(f"s = Shape(x); y = AffineGrid<align_corners={aligned}>(t, s)", 20, x=x, t=theta)
        for aligned in (0, 1)
        for x, theta in ((IMAGE, ("N", 2, 3)), (VOLUME, ("N", 3, 4)))
    ),
    *(
        roi_align(f'mode="{mode}",sampling_ratio={ratio},coordinate_transformation_mode="{rule}"')
        for mode in ("avg", "max")
        for ratio in (0, 2)
        for rule in ("half_pixel", "output_half_pixel")
    ),
    roi_align("sampling_ratio=0", 10),
    Net(
        "y = MaxRoiPool<pooled_shape=[2,3],spatial_scale=0.5>(x, r)",
        x=IMAGE,
        r=Fed(np.c_[IMAGES.astype("f"), BOXES]),
    ),
    *DEFORMED,
]


@pytest.mark.parametrize("net", SAMPLING, ids=str)
def test_matches_onnxruntime(net):
    net.check()


@pytest.mark.parametrize(
    "net",
    [
        *(grid_sample(mode, padding, 0) for mode in ("linear", "cubic") for padding in PADDINGS),
        grid_sample("linear", "zeros", 1, VOLUME),
        Net("s = Shape(x); g = AffineGrid(t, s); y = GridSample(x, g)", 20, x=IMAGE, t=("N", 2, 3)),
        roi_align("sampling_ratio=2", boxes=BOXES + np.float32(0.013)),
        DEFORMED[1],
    ],
    ids=str,
)
def test_gradients(net):
    check = GradientCheck(lite.convert(bytes(net)), net.feeds())
    check.check(check.compile().run())


@pytest.mark.parametrize("ratio", [0, 2])
def test_one_session_takes_any_number_of_regions(ratio):
    net = roi_align(f"sampling_ratio={ratio}")
    for info in net.proto.graph.input[1:]:
        info.type.tensor_type.shape.dim[0].dim_param = "R"
    session, whole = net.session(), net.expected(net.feeds())["y"]
    for part in slice(0, 5), slice(0, 0), slice(4, 5), slice(1, 3):
        assert_same(session.run(net.feeds() | {"r": BOXES[part], "i": IMAGES[part]}), {"y": whole[part]})


@pytest.mark.parametrize("image", [2, -1])
def test_a_region_of_no_image_is_an_input_error(image):
    net = roi_align("sampling_ratio=1", images=np.array([0, 0, image, 0, 0]))
    with pytest.raises(lite.InputError, match="'Y'"):
        net.session().run(net.feeds())


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_wild_place_spoils_no_other(padding):
    net = grid_sample("linear", padding, 0)
    feeds = net.feeds()
    expected = net.expected(feeds)["y"]
    feeds["g"][0, 0, :4, 0] = np.nan, np.inf, -np.inf, 1e30
    assert_same({"y": net.session().run(feeds)["y"][1]}, {"y": expected[1]})


def test_the_number_of_regions_can_be_freed():
    text = "y = MaxRoiPool<pooled_shape=[2,3],spatial_scale=0.5>(x, r)"
    model = lite.convert(bytes(Net(text, x=(2, 4, 7, 6), r=(1, 5))), input_shapes={"r": ("regions", 5)})
    net = Net(text, x=IMAGE, r=Fed(np.c_[IMAGES.astype("f"), BOXES]))
    assert_same(lite.LiteSession(model).run(net.feeds()), net.expected(net.feeds()))
