"""A named view of a session's memory."""

from collections.abc import Callable
from typing import Any

from lite.errors import InputError, StateError
from lite.format import TensorInfo
from lite.graph import Array, DType
from lite.session.feeds import as_array


class Tensor:
    """It follows its session through resizes. An array taken from `data` does not, but stays safe to use."""

    def __init__(self, info: TensorInfo, find_array: Callable[[], Array | None]) -> None:
        self._info = info
        self._find_array = find_array

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def dtype(self) -> DType:
        array = self._find_array()
        return self._info.dtype if array is None else array.dtype

    @property
    def shape(self) -> tuple[int | str, ...]:
        """A free dimension is a str until the session is given a size for it."""
        array = self._find_array()
        return self._info.shape if array is None else array.shape

    @property
    def data(self) -> Array:
        """The session's own memory, with no copy. Assigning to it copies into that memory."""
        array = self._find_array()
        if array is None:
            raise StateError(
                f"Tensor {self.name!r} has no memory until its sizes are known. Call `resize` first; "
                "and if they depend on the data, `run_graph`."
            )
        return array.view()

    @data.setter
    def data(self, given: Any) -> None:
        target = self.data
        array = as_array(given, target.dtype, f"Tensor {self.name!r}")
        if array.shape != target.shape:
            raise InputError(
                f"Tensor {self.name!r} has the shape {list(target.shape)}, but {list(array.shape)} was given."
            )
        target[...] = array

    def __repr__(self) -> str:
        try:
            return f"Tensor({self.name!r}, {self.dtype}, {self.shape})"
        except StateError:
            return f"Tensor({self.name!r}, closed)"
