"""NonMaxSuppression against ONNX Runtime: as imported, and as exported again."""

import numpy as np
import onnx
import pytest

import lite
from lite.graph import Role
from tests.exporters.checks import roles, round_trip
from tests.support.nets import Fed, Net, assert_same, run_onnxruntime

ALL = "y = NonMaxSuppression(boxes, scores, most, overlap, least)"
FREE = {"boxes": ("N", "S", 4), "scores": ("N", 3, "S")}
NETS = [
    Net(ALL, **FREE, most=[4], overlap=[0.3], least=[-0.5]),
    Net(ALL, **FREE, most=2**63 - 1, overlap=0.3, least=0.0),
    Net(ALL, **FREE, most=[4], overlap=[0.3], least=[9.0]),
    Net(ALL, **FREE, most=Fed(np.array([7])), overlap=Fed(np.float32([0.1])), least=(1,)),
    Net(
        "y = NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap)",
        **FREE,
        most=[30],
        overlap=[0.1],
    ),
    Net("y = NonMaxSuppression(boxes, scores, most)", 10, **FREE, most=[30]),
    Net("y = NonMaxSuppression(boxes, scores)", **FREE),
]


@pytest.mark.parametrize("net", NETS, ids=str)
def test_it_matches_onnx_runtime(net):
    net.check(S=50)


@pytest.mark.parametrize("net", NETS, ids=str)
def test_it_is_exported_without_its_padding(net, tmp_path):
    path, feeds = tmp_path / "model.onnx", net.feeds(S=50)
    round_trip(lite.convert(bytes(net)), path)
    assert_same(run_onnxruntime(path, feeds), net.expected(feeds))
    assert [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Reshape"] == [
        "NonMaxSuppression"
    ]


def test_as_many_boxes_as_a_detector_has():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 600, (1, 20000, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(20, 200, corners.shape)], -1).astype(np.float32)
    Net(ALL, boxes=Fed(boxes), scores=(1, 2, 20000), most=[20000], overlap=[0.45], least=[-1.0]).check()


def test_thresholds_are_not_parameters():
    assert Role.PARAMETER not in roles(lite.convert(bytes(NETS[0]))).values()


@pytest.mark.parametrize(
    ("changes", "message"), [({"overlap": [1.5]}, "from 0 to 1"), ({"boxes": ("N", "S", 5)}, "the boxes")]
)
def test_what_does_not_fit_is_refused(changes, message):
    with pytest.raises(lite.ModelError, match=message):
        lite.convert(bytes(Net(ALL, **FREE | {"most": [4], "overlap": [0.3], "least": [0.0]} | changes)))
