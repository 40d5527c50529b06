import pytest
from onnx import TensorProto

import lite
from tests.support.nets import Net, assert_same, noise

WEIGHT = noise(3, 4)
NET = Net("y = MatMul(x, w)", x=(2, 3), w=WEIGHT)


def write_model(path, location, **entries):
    proto = type(NET.proto).FromString(bytes(NET))
    (tensor,) = proto.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def assert_loads(path):
    assert_same(lite.LiteSession(path).run(NET.feeds()), NET.expected(NET.feeds()))


@pytest.mark.parametrize("offset", [0, 3, 4096])
@pytest.mark.parametrize("location", ["w.bin", "data/w.bin", "./data/../w.bin"])
def test_data_is_read_at_its_offset(tmp_path, location, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / location).write_bytes(b"\xff" * offset + WEIGHT.tobytes() + b"\xff")
    assert_loads(write_model(tmp_path / "net.onnx", location, offset=offset, length=WEIGHT.nbytes))


@pytest.mark.parametrize(
    "entries",
    [{"offset": 1}, {"offset": -4}, {"offset": 2**70}, {"offset": "start"}, {"length": 44}],
    ids=str,
)
def test_an_extent_that_does_not_fit_is_refused(tmp_path, entries):
    WEIGHT.tofile(tmp_path / "w.bin")
    with pytest.raises(lite.ModelError, match="'w' is damaged"):
        lite.convert(write_model(tmp_path / "net.onnx", "w.bin", **entries))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"w\.bin"):
        lite.convert(write_model(tmp_path / "net.onnx", "w.bin"))


def test_bytes_have_no_folder_to_look_in(tmp_path):
    with pytest.raises(lite.ModelError, match="by its path"):
        lite.convert(write_model(tmp_path / "net.onnx", "w.bin").read_bytes())


@pytest.mark.parametrize(
    "location", ["../model2/w.bin", "a/../../model2/w.bin", "{outside}", "link", "up/w.bin"]
)
def test_data_outside_the_folder_is_refused(tmp_path, location):
    outside = tmp_path / "model2" / "w.bin"
    outside.parent.mkdir()
    WEIGHT.tofile(outside)
    path = write_model(tmp_path / "model" / "net.onnx", location.format(outside=outside))
    (path.parent / "link").symlink_to(outside)
    (path.parent / "up").symlink_to(outside.parent)
    with pytest.raises(lite.ModelError, match="outside its folder"):
        lite.convert(path)


@pytest.mark.parametrize("location", ["", ".", "w\0.bin"])
def test_a_location_that_is_no_file_is_refused(tmp_path, location):
    with pytest.raises(lite.ModelError):
        lite.convert(write_model(tmp_path / "net.onnx", location))


def test_the_hugging_face_cache_loads(tmp_path):
    write_model(tmp_path / "blobs" / "0a1b", "model.onnx_data")
    WEIGHT.tofile(tmp_path / "blobs" / "2c3d")
    snapshot = tmp_path / "snapshots" / "main" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/0a1b")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2c3d")
    assert_loads(snapshot / "model.onnx")
