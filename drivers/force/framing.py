"""Finding fixed-size frames in a byte stream that may start anywhere and hold anything."""

from collections.abc import Callable

from ..samples import Missing
from .readings import Decoded, Reading

CORRUPT = Missing("only corrupt data arrives; check the cable, the baud rate and the kind")


class Framer:
    """`decode` takes `size` bytes that start with `sync`, and gives None if they fail its check."""

    def __init__(self, sync: bytes, size: int, decode: Callable[[bytes], Reading | None]) -> None:
        self._sync, self._size, self._decode = sync, size, decode
        self._pending = b""
        self._skipped = 0

    def __call__(self, received: bytes) -> Decoded:
        """The same bytes give the same result however they are split."""
        data, at, found = self._pending + received, 0, Decoded()
        while len(data) - at >= self._size:
            synced = data.startswith(self._sync, at)
            if synced and (reading := self._decode(data[at : at + self._size])) is not None:
                found.append(reading)
                at += self._size
                self._skipped = 0
                continue
            # The sync bytes also occur inside frames, so only one byte is known to be bad.
            if self._skipped % self._size == 0:
                found.append(CORRUPT)
            self._skipped += 1
            at += 1
        self._pending = data[at:]
        return found
