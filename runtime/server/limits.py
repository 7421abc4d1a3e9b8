"""What one client may ask of the daemon, and the refusals."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...proto.wire import decode_points

MAX_REQUEST_BYTES = 16 << 20
MAX_MAPPED_POINTS = 100_000  # The reply stays under the 4 MiB that any client accepts.
MAX_PATH_POINTS = 1000
MAX_NAME_CHARACTERS = 64
MAX_POSE_STREAMS = 4
MAX_UPLOAD_FILES = 20_000
_MAX_COORDINATE_MM = 100_000


class MalformedError(InputError):
    """The request could not be right in any state of the daemon."""


class LimitError(InputError):
    """The request asks for more than the daemon gives."""


class Seats:
    """Long calls each hold a thread; counting them keeps threads free for commands."""

    def __init__(self, limit: int, what: str) -> None:
        self.taken = 0
        self._limit, self._what = limit, what
        self._lock = threading.Lock()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._lock:
            if self.taken == self._limit:
                raise LimitError(f"the daemon is at its limit of {self._limit} {self._what}")
            self.taken += 1
        try:
            yield
        finally:
            with self._lock:
                self.taken -= 1


def checked_points(numbers: Sequence[float], limit: int) -> Array:
    if len(numbers) % 3:
        raise MalformedError("each point has three numbers")
    if len(numbers) > 3 * limit:
        raise LimitError(f"{len(numbers) // 3} points are more than the limit of {limit}")
    points_mm = decode_points(numbers)
    if not (np.abs(points_mm) <= _MAX_COORDINATE_MM).all():
        raise MalformedError("a point is not finite, or lies over 100 m from the origin")
    return points_mm


def checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS or not name.isprintable():
        raise MalformedError(f"a name has at most {MAX_NAME_CHARACTERS} printable characters")
    return name
