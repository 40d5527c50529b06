"""Choosing weights and layers by globs over their names."""

import difflib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from lite.errors import InputError

_Thing = TypeVar("_Thing")


def matches(glob: str, names: Mapping[_Thing, Iterable[str]], lack: str) -> list[_Thing]:
    """The things with a name that is `glob` or that fits it. If there are none, `lack` starts the error."""
    found = [thing for thing, own in names.items() if any(n == glob or fnmatchcase(n, glob) for n in own)]
    if not found:
        known = dict.fromkeys(name for own in names.values() for name in own)
        nearest = difflib.get_close_matches(glob, known, n=5, cutoff=0)
        raise InputError(f"{lack} matches {glob!r}. The nearest names are {nearest}.")
    return found
