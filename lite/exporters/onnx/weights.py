"""Writes a model with its weights, inside the file or beside it."""

import os
from collections.abc import Mapping

import numpy as np
import onnx

from lite.format.files import atomic_write
from lite.graph import Array, DType, Value

# Protobuf holds less than 2 GB, and the graph needs some of that.
_MOST_INSIDE = (1 << 31) - (1 << 26)
# Smaller tensors always stay inside, where shape inference can read them.
_LEAST_OUTSIDE = 1024
# So that a runtime can map each tensor by itself.
_PAGE = 4096


def element_type(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


def write_with_weights(proto: onnx.ModelProto, weights: Mapping[str, Value], path: str) -> None:
    is_large = sum(_size(weight) for weight in weights.values()) > _MOST_INSIDE
    data_path = f"{path}.data"
    outside: dict[int, Array] = {}  # by offset
    offset = 0
    for name, weight in weights.items():
        assert weight.data is not None
        tensor = proto.graph.initializer.add(
            name=name, data_type=element_type(weight.dtype), dims=weight.sizes, doc_string=_role_note(weight)
        )
        if is_large and _size(weight) >= _LEAST_OUTSIDE:
            place = {"location": os.path.basename(data_path), "offset": offset, "length": _size(weight)}
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            outside[offset] = weight.data
            offset += -(-_size(weight) // _PAGE) * _PAGE
        else:
            tensor.raw_data = weight.data.tobytes()

    with atomic_write(path) as file:
        file.write(proto.SerializeToString())
        if outside:
            # Both files are written before either is replaced, so that a full disk leaves the earlier pair.
            file.flush()
            os.fsync(file.fileno())
            with atomic_write(data_path) as data_file:
                for offset, array in outside.items():
                    data_file.seek(offset)
                    data_file.write(np.ascontiguousarray(array).data)


def _size(weight: Value) -> int:
    """In bytes, of which a 4-bit tensor has fewer than elements."""
    assert weight.data is not None
    return weight.data.nbytes


def _role_note(weight: Value) -> str:
    """ONNX has no roles. Lite's importer reads this note, and so need not guess."""
    assert weight.role
    return f"lite:{weight.role.name.lower() if weight.name else 'literal'}"
