"""`Record`: a named tuple whose class is quick to make.

`typing.NamedTuple` compiles code for each class, which came to a fifth of the time that Lite takes to
import. The modules that every run loads use this instead, except for public types.
"""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any

__all__ = ["Record"]


class _Record(tuple[Any, ...]):
    _fields: tuple[str, ...]
    _field_defaults: dict[str, Any]

    def __init_subclass__(cls) -> None:
        cls._fields = tuple(cls.__annotations__)
        cls._field_defaults = {name: vars(cls)[name] for name in cls._fields if name in vars(cls)}
        for index, name in enumerate(cls._fields):
            setattr(cls, name, property(itemgetter(index)))

    def __new__(cls, /, *values: Any, **named: Any) -> _Record:
        if named or len(values) != len(cls._fields):
            rest, known = cls._fields[len(values) :], cls._field_defaults | named
            if not rest or not named.keys() <= set(rest) <= known.keys():
                raise TypeError(f"{cls.__name__} takes {cls._fields}")
            values += tuple(known[name] for name in rest)
        return tuple.__new__(cls, values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes: Any) -> _Record:
        return type(self)(**self._asdict() | changes)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._asdict().items())})"


if TYPE_CHECKING:
    from typing import NamedTuple as Record
else:
    Record = _Record
