"""`run` for a model that takes or gives sequences, or gives tensors of varying rank."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lite.errors import InputError
from lite.format import bundles
from lite.runtime import Deadline
from lite.session.feeds import as_array, by_name
from lite.session.observe import run_observed

if TYPE_CHECKING:
    from lite.session.inference import Inference
    from lite.session.training.modes import Modes
    from lite.session.watching import Watchers


def run_with_bundles(
    loaded: Inference | Modes, given: Any, deadline: Deadline | None, watchers: Watchers | None
) -> dict[str, Any]:
    dtypes = {info.name: info.dtype for info in loaded.model.inputs}
    feeds = dict(by_name(given, bundles.caller_names(dtypes)))
    for name in bundles.sequence_names(dtypes):
        items, dtype = feeds.pop(name), dtypes[name + bundles.ELEMENTS]
        if not isinstance(items, list | tuple):
            raise InputError(
                f"Input {name!r} is a sequence. Give a list of arrays, not {type(items).__name__}."
            )
        arrays = [as_array(item, dtype, f"Each tensor of input {name!r}") for item in items]
        feeds |= bundles.pack_sequence(name, arrays, dtype)
    runner = loaded.fed(feeds)
    run_observed(runner, None, None, watchers, deadline)
    return bundles.unpack({name: array.copy() for name, array in runner.outputs.items()})
