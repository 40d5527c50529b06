"""A FlatBuffer's tables may share a text or a vector, so that a small file could stand for a huge model."""

import flatbuffers
import numpy as np
import pytest

import lite

COUNT = 3000


def table(builder, fields):
    builder.StartObject(max(fields) + 1)
    for field, offset in fields.items():
        builder.PrependUOffsetTRelativeSlot(field, offset, 0)
    return builder.EndObject()


def repeated(builder, offset, count):
    builder.StartVector(4, count, 4)
    for _ in range(count):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


@pytest.mark.parametrize(
    ("identifier", "field", "is_name"),
    [(b"TFL3", 3, True), (b"MSL2", 9, True), (b"MSL2", 2, False)],
    ids=["tflite name", "ms name", "ms shape"],
)
def test_tensors_that_share_too_much_are_refused(identifier, field, is_name):
    b = flatbuffers.Builder()
    shared = b.CreateString("n" * COUNT) if is_name else b.CreateNumpyVector(np.ones(COUNT, "<i4"))
    tensors = repeated(b, table(b, {field: shared}), COUNT)
    root = {7: tensors} if identifier == b"MSL2" else {2: repeated(b, table(b, {0: tensors}), 1)}
    b.Finish(table(b, root), identifier)
    with pytest.raises(lite.ResourceError, match="share too much"):
        lite.convert(bytes(b.Output()))
