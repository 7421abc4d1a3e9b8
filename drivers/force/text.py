"""Load cells that print a line a sample."""

import re

import serial

from ..samples import Missing
from .readings import Decoded, Reading, Readings
from .serial_link import expect, read_serial
from .settings import TextSettings
from .units import NEWTONS, contradicts

MAX_LINE_BYTES = 1024

_NUMBER = re.compile(r"([+-]?) *((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?) *(N|[mk]N|k?gf?|k?lb[fs]?)?")
_LINE_END = re.compile(rb"[\r\n]")


def decode(line: bytes, settings: TextSettings) -> Reading | Missing:
    if len(line) > MAX_LINE_BYTES or not line.isascii():
        return Missing("its lines are not text; check the baud rate")
    text = line.decode().strip(" \t")
    separator = settings.separator.strip(" ") or None
    columns = text.split(separator) if settings.columns > 1 else [text]
    if len(columns) != settings.columns:
        return Missing(f"a line has {len(columns)} columns, not {settings.columns}")
    value = columns[settings.column - 1].strip(" \t")
    if settings.pattern is not None:
        match = settings.pattern.fullmatch(value)
        value = (match[1] or "") if match else ""
    if settings.decimal == ",":
        value = value.translate({ord(","): ".", ord("."): ","})
    number = _NUMBER.fullmatch(value)
    if number is None:
        return Missing(f"column {settings.column} is not a number; check decimal and pattern")
    if number[3] and contradicts(number[3], settings.unit):
        return Missing(f"it prints {number[3]}, but unit is {settings.unit}")
    force_n = float(number[1] + number[2]) * NEWTONS[settings.unit]
    return Reading((0.0, 0.0, force_n, 0.0, 0.0, 0.0))


class Lines:
    def __init__(self, settings: TextSettings) -> None:
        self._settings = settings
        self._pending = b""

    def __call__(self, received: bytes) -> Decoded:
        """A line counts only when its end has arrived."""
        *lines, rest = _LINE_END.split(self._pending + received)
        self._pending = rest[: MAX_LINE_BYTES + 1]
        return [decode(line, self._settings) for line in lines if line]


def decoder(settings: TextSettings) -> Lines:
    return Lines(settings)


def _skip_first_line(port: serial.Serial) -> None:
    """The port may have opened in the middle of it, and 12.5 would read as 2.5."""
    expect(port, (b"\r", b"\n"), "opening the port")


def read(settings: TextSettings) -> Readings:
    return read_serial(settings, _skip_first_line, decoder(settings))
