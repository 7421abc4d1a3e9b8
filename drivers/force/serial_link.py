"""A serial port, as every serial sensor uses it."""

import errno
import time
from collections.abc import Callable
from contextlib import suppress

import serial

from ...errors import DeviceError
from .readings import BATCH_S, Decoded, Readings
from .settings import SerialSettings

_READ_BYTES = 1 << 14
_ANSWER_S = 0.5

_ADVICE = {
    errno.ENOENT: "is not there; check the cable and the name",
    errno.EACCES: "may not be opened; join the dialout group",
    errno.EAGAIN: "is in use by another program",
}


def read_serial(
    settings: SerialSettings,
    start: Callable[[serial.Serial], None],
    decode: Callable[[bytes], Decoded],
) -> Readings:
    try:
        with serial.Serial(
            str(settings.port), settings.baud, timeout=0, write_timeout=_ANSWER_S, exclusive=True
        ) as port:
            with suppress(ValueError):  # Only USB adapters have a latency timer.
                port.set_low_latency_mode(True)
            start(port)
            while True:
                yield decode(port.read(_READ_BYTES))
                time.sleep(BATCH_S)
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, "was lost; check the cable")
        raise DeviceError(f"{settings.port} {advice}") from error


def expect(port: serial.Serial, answers: tuple[bytes, ...], what: str) -> None:
    """Read up to the end of one of `answers`, and no further."""
    heard, deadline_s = b"", time.monotonic() + _ANSWER_S
    while not heard.endswith(answers):
        late = time.monotonic() > deadline_s
        byte = port.read(1)
        heard += byte
        if (late and not byte) or len(heard) > _READ_BYTES:
            raise DeviceError(f"no answer to {what}; check the power, the baud rate and the kind")
        if not byte:
            time.sleep(BATCH_S)
