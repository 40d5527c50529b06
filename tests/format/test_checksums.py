import zlib

import numpy as np
import pytest

import lite
from lite.cli import main
from lite.format.generated import model_generated as schema
from tests.support.nets import Net, noise, small_cnn
from tests.support.training import linear, rows


@pytest.fixture(scope="module")
def model():
    return lite.convert(bytes(small_cnn()))


def flipped(data, *places):
    copy = bytearray(data)
    for place in places:
        copy[place] ^= 1 << place % 8
    return bytes(copy)


def test_they_are_zlibs(model):
    stored = schema.Model.GetRootAs(model.to_bytes())
    found = {
        v.Name().decode(): v.Checksum() for v in map(stored.Values, range(stored.ValuesLength())) if v.Data()
    }
    assert found == {name: zlib.crc32(weight.tobytes()) for name, weight in model.weights.items()}


def test_a_damaged_weight_loads_and_is_named(model):
    data = model.to_bytes()
    lite.verify(data)
    for name, weight in model.weights.items():
        damaged = flipped(data, data.index(weight.tobytes()) + weight.nbytes - 1)
        assert not np.array_equal(lite.Model.load(damaged).weights[name], weight)
        with pytest.raises(lite.ModelError, match=rf"in the data of '{name}'\. "):
            lite.verify(damaged)


def test_every_name_of_shared_data_is_given():
    net = Net("v = Identity(w); a = MatMul(x, w); y = MatMul(a, v)", x=(1, 8), w=noise(8, 8))
    with pytest.raises(lite.ModelError, match="'w', 'v'"):
        lite.verify(flipped(lite.convert(bytes(net)).to_bytes(), -1))


def test_every_byte_of_the_graph_is_covered(model):
    data = model.to_bytes()
    for place in range(schema.Model.GetRootAs(data).Data().Offset()):
        with pytest.raises(lite.ModelError):
            lite.verify(flipped(data, place))


def test_a_checkpoints_moments_are_covered(tmp_path):
    with lite.LiteSession(
        bytes(linear()), lite.Context(threads=1), lite.TrainConfig(optimizer=lite.Adam())
    ) as session:
        session.train()
        session.train_step(*rows(4))
        session.export(path := tmp_path / "saved.lite", model_type="train")
    lite.verify(path)
    name, moments = next(iter(lite.Model.load(path).training.tensors.items()))
    with pytest.raises(lite.ModelError, match=name):
        lite.verify(flipped(path.read_bytes(), path.read_bytes().index(moments.tobytes())))


def test_the_command(model, tmp_path, capsys):
    path, data = tmp_path / "net.lite", model.to_bytes()
    path.write_bytes(data)
    assert main(["info", "--verify", str(path)]) == 0
    assert "match their checksums" in capsys.readouterr().out
    path.write_bytes(flipped(data, data.index(model.weights["head"].tobytes())))
    assert main(["info", str(path)]) == 0
    assert main(["info", "--verify", str(path)]) == 1
    assert "'head'" in capsys.readouterr().err
    path.write_bytes(bytes(small_cnn()))
    assert main(["info", "--verify", str(path)]) == 1
    assert "not a .lite file" in capsys.readouterr().err
