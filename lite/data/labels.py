"""Lists of class names."""

import codecs
import os
import re
from pathlib import Path

from lite.errors import InputError
from lite.format.files import PathLike


def read_labels(path: PathLike) -> list[str]:
    """One name a line, in class order. Blank lines do not count."""
    content = Path(path).read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{os.fspath(path)!r} is not UTF-8 text. Save it as UTF-8, with one label a line.")
    return [label for line in re.split("[\r\n]", text) if (label := line.strip())]
