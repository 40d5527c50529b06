"""A time by which a run must end."""

import math
import numbers
import time
from typing import Any

from lite.errors import Cancelled, InputError


class Deadline:
    def __init__(self, seconds: Any) -> None:
        if (
            isinstance(seconds, bool)
            or not isinstance(seconds, numbers.Real)
            or math.isnan(seconds)
            or float(seconds) < 0
        ):
            raise InputError(f"`timeout` must be None or a number of seconds, not {seconds!r}.")
        self._seconds = float(seconds)
        self._end = time.monotonic() + self._seconds

    def check(self) -> float:
        """The seconds that are left. Raises `Cancelled` if there are none."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise Cancelled(f"The run did not end within its timeout of {self._seconds} s.")
        return left
