"""Convolution and pooling in three dimensions, and the other ops with windows."""

import numpy as np
import pytest

import lite
from lite.graph import Role
from tests.support.gradients import GradientCheck
from tests.support.nets import Fed, Net, assert_same, noise

VOLUME, IMAGE = ("N", 4, "S", "H", "W"), ("N", 4, "H", "W")
PADS = "pads=[1,0,1,2,1,0]"
BYTES = Fed((noise(2, 2, 5, 6) * 40).astype(np.int8))
CONVOLUTIONS = [
    *(
        Net(f"y = Conv<{window}>(x, w, b)", x=VOLUME, w=noise(6, 4, 3, 2, 3), b=noise(6))
        for window in (
            PADS,
            f"strides=[2,1,3],dilations=[2,1,1],{PADS}",
            'auto_pad="SAME_UPPER",strides=[3,2,2]',
            'auto_pad="SAME_LOWER",strides=[2,1,2]',
            'auto_pad="VALID"',
        )
    ),
    Net("y = Conv<group=2>(x, w)", x=VOLUME, w=noise(6, 2, 2, 1, 3)),
    Net(f"y = Conv<group=4,{PADS}>(x, w)", x=VOLUME, w=noise(4, 1, 3, 3, 3)),
    Net("y = Conv<strides=[2,2,2]>(x, w)", x=(1, 4, 4, 3, 3), w=noise(3, 4, 1, 1, 1)),
    Net("y = Conv(x, w)", x=(1, 2, 3, "S", 3, 2), w=noise(3, 2, 2, 2, 1, 2)),
    *(
        Net(f"y = ConvTranspose<{window}>(x, w, b)", x=VOLUME, w=noise(4, 3, 3, 2, 2), b=noise(3))
        for window in (
            PADS,
            "strides=[3,2,2]",
            "strides=[5,1,1],output_padding=[4,0,0]",
            f"strides=[2,2,1],dilations=[2,1,2],output_padding=[1,1,0],{PADS}",
            "strides=[2,1,1],dilations=[3,1,1]",
            'auto_pad="SAME_UPPER",strides=[2,2,1]',
            'auto_pad="SAME_LOWER",strides=[2,2,1]',
        )
    ),
    Net("y = ConvTranspose<group=2,strides=[2,2,2]>(x, w)", x=VOLUME, w=noise(4, 3, 2, 2, 2)),
    Net(
        "y = ConvTranspose<output_shape=[6,4,4],strides=[2,1,1]>(x, w)",
        x=(1, 2, 3, 3, 3),
        w=noise(2, 1, 3, 2, 2),
    ),
]
WINDOWS = (
    "kernel_shape=[2,2,2],strides=[2,2,2]",
    "kernel_shape=[1,3,3],strides=[1,2,2]",
    "kernel_shape=[1,1,2],strides=[2,1,1]",
    f"kernel_shape=[3,2,3],{PADS}",
    "kernel_shape=[2,2,3],strides=[2,2,2],ceil_mode=1",
    "kernel_shape=[3,3,3],strides=[3,2,2],ceil_mode=1,pads=[1,1,1,0,1,1]",
    "kernel_shape=[2,2,2],dilations=[2,1,3],pads=[1,1,1,1,1,1]",
    'kernel_shape=[2,3,3],strides=[2,1,2],auto_pad="SAME_UPPER"',
    'kernel_shape=[2,3,3],strides=[1,1,2],auto_pad="SAME_LOWER"',
)
POOLS = [
    Net(f"y = {op}{window}>(x)", 19, x=VOLUME)
    for op in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,", "LpPool<")
    for window in WINDOWS
]
OTHERS = [
    *(Net(f"y, y1 = MaxPool<{window}>(x)", x=VOLUME) for window in WINDOWS),
    Net("y, y1 = MaxPool<kernel_shape=[2,3],storage_order=1>(x)", x=IMAGE),
    Net("y, y1 = MaxPool<kernel_shape=[3,3],pads=[1,1,1,1]>(x)", x=Fed(np.ones((1, 2, 3, 4), "f"))),
    Net("y, y1 = MaxPool<kernel_shape=[2,2],pads=[1,1,1,1]>(x)", x=BYTES),
    Net(
        "y = LpPool<kernel_shape=[3],p=3,pads=[1,2]>(x); y1 = LpPool<kernel_shape=[2],p=1>(x)",
        x=("N", 2, "S"),
    ),
    Net(
        """p, i = MaxPool<kernel_shape=[2,2],strides=[2,2]>(x); s = Shape(x);
        y = MaxUnpool<kernel_shape=[2,2],strides=[2,2]>(p, i, s)""",
        x=IMAGE,
    ),
    Net(
        """p, i = MaxPool<kernel_shape=[3],strides=[2],pads=[1,1]>(x);
        y = MaxUnpool<kernel_shape=[3],strides=[2],pads=[1,1]>(p, i)""",
        x=("N", 2, "H"),
    ),
    Net("y = Col2Im(x, i, b)", 18, x=("N", 12, 9), i=[4, 5], b=[2, 3]),
    Net(
        "y = Col2Im<strides=[2,1],dilations=[1,2],pads=[1,0,0,2]>(x, i, b)",
        18,
        x=("N", 12, "W"),
        i=Fed(np.array([4, 5])),
        b=[2, 3],
    ),
]
WINDOWED = [*CONVOLUTIONS, *POOLS, *OTHERS]


@pytest.mark.parametrize("net", WINDOWED, ids=str)
def test_matches_onnxruntime(net):
    net.check()


@pytest.mark.parametrize("net", [*CONVOLUTIONS[::2], *POOLS[3::9], *POOLS[4::9], *OTHERS[-4:-1]], ids=str)
def test_gradients(net):
    check = GradientCheck(lite.convert(bytes(net)), net.feeds())
    check.check(check.compile().run())


@pytest.mark.parametrize("net", [CONVOLUTIONS[1], CONVOLUTIONS[10], POOLS[0], OTHERS[3], OTHERS[-2]], ids=str)
def test_an_empty_batch(net):
    session = net.session()
    full, empty = (session.run(net.feeds(N=size)) for size in (1, 0))
    assert_same(empty, {name: array[:0] for name, array in full.items()})


@pytest.mark.parametrize("net", [CONVOLUTIONS[0], CONVOLUTIONS[9]], ids=str)
def test_weights_keep_their_names_and_layouts(net):
    found = {w.name: w.shape for w in lite.convert(bytes(net)).graph.weights() if w.role is Role.PARAMETER}
    assert found == {tensor.name: tuple(tensor.dims) for tensor in net.proto.graph.initializer}


def test_a_volume_that_is_shallower_than_the_window_is_an_input_error():
    net = CONVOLUTIONS[4]
    with pytest.raises(lite.InputError, match="'Y'"):
        net.session().run(net.feeds(S=2))


def test_a_model_of_fixed_sizes_takes_others():
    text = """c = Conv<pads=[1,1,1,1,1,1]>(x, w); p = MaxPool<kernel_shape=[2,2,2]>(c);
        y = ConvTranspose<strides=[2,2,2]>(p, w)"""
    fixed, free = (Net(text, x=shape, w=noise(4, 4, 3, 3, 3)) for shape in ((1, 4, 3, 3, 3), VOLUME))
    model = lite.convert(bytes(fixed), input_shapes={"x": VOLUME})
    assert_same(lite.LiteSession(model.to_bytes()).run(free.feeds()), free.expected(free.feeds()))


def test_it_learns_new_classes_at_another_batch_size():
    text = """c = Conv(x, w); r = Relu(c); p = AveragePool<kernel_shape=[2,2,2]>(r); h = Conv(p, head, b);
        y = Flatten(h)"""
    net = Net(text, x=(1, 2, 3, 3, 3), w=noise(8, 2, 2, 2, 2), head=noise(2, 8, 1, 1, 1), b=noise(2))
    session = lite.LiteSession(bytes(net), train=lite.TrainConfig(optimizer=lite.Adam(lr=0.05)))
    session.resize_weights({"head": (3, 8, 1, 1, 1), "b": (3,)})
    x, labels = noise(6, 2, 3, 3, 3), np.arange(6) % 3
    session.fit((x, labels), epochs=60, batch_size=6)
    np.testing.assert_array_equal(session.run({"x": x})["y"].argmax(1), labels)
