"""The checksums in a .lite file. Loading reads none of them, so that it need not touch the weights."""

import mmap
import os
import struct
import zlib

from lite.errors import InputError, ModelError, refuse_bad_path
from lite.format.files import PathLike
from lite.format.flat import Table
from lite.format.layout import EXTENT, ModelField, ValueField
from lite.format.reader import MEND, reporting_damage, split
from lite.graph.limits import READ_BYTES_A_BYTE, out_of_proportion

_CHECKSUM = "<I"
_MOST_NAMED = 20


def verify(source: PathLike | bytes | bytearray | memoryview) -> None:
    """Reads a whole .lite model or checkpoint, and raises a `ModelError` that names what is damaged."""
    with reporting_damage():
        header, data = split(memoryview(_content(source)))
        model = Table.root(header)
        if not model.has(ModelField.CHECKSUM) or (
            model.number(ModelField.CHECKSUM, _CHECKSUM) != _of_header(header)
        ):
            raise ModelError(f"The .lite file is damaged: its graph does not match its checksum. {MEND}")
        damaged = _damaged(model.tables(ModelField.VALUES), data)
    if damaged:
        names = [repr(name) if name else "an unnamed constant" for name in damaged[:_MOST_NAMED]]
        more = f" and {len(damaged) - _MOST_NAMED} more" if len(damaged) > _MOST_NAMED else ""
        raise ModelError(f"The .lite file is damaged in the data of {', '.join(names)}{more}. {MEND}")


def seal(header: bytearray) -> None:
    """Fills in the checksum of a header that is otherwise finished."""
    view = memoryview(header)
    struct.pack_into(_CHECKSUM, view, Table.root(view).place(ModelField.CHECKSUM), _of_header(view))


def _content(source: object) -> mmap.mmap | bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A model to verify is a path or bytes, not {type(source).__name__}.")
    refuse_bad_path(source)
    with open(source, "rb") as file:
        try:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (ValueError, OSError):  # an empty file, or a pipe
            return file.read()


def _of_header(header: memoryview) -> int:
    place = Table.root(header).place(ModelField.CHECKSUM)
    return zlib.crc32(header[place + struct.calcsize(_CHECKSUM) :], zlib.crc32(header[:place]))


def _damaged(values: list[Table], data: memoryview) -> list[str]:
    weights = [
        (value, value.inline(ValueField.DATA, EXTENT)) for value in values if value.has(ValueField.DATA)
    ]
    extents, limit = {extent for _, extent in weights}, READ_BYTES_A_BYTE * len(data)
    if sum(size for _, size in extents) > limit:
        raise out_of_proportion("The file's weights overlap too much", limit, "bytes read")
    found = {(offset, size): zlib.crc32(data[offset : offset + size]) for offset, size in extents}
    return [
        value.text(ValueField.NAME)
        for value, extent in weights
        if value.number(ValueField.CHECKSUM, _CHECKSUM) != found[extent]
    ]
