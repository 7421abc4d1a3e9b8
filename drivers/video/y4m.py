"""YUV4MPEG2: a header line, then a FRAME line and raw planes for each frame.

A FRAME line may carry XSTAMP_NS=, the frame's time on the writer's clock.
"""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from ...arrays import Array
from ...errors import DeviceError
from .settings import MAX_SIDE_PX

SIGNATURE = b"YUV4MPEG2 "

_FULL_FROM_LIMITED = np.round((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)
_STAMP = b"XSTAMP_NS="


@dataclass(frozen=True)
class Layout:
    width_px: int
    height_px: int
    colour: bool
    full_range: bool

    @property
    def frame_bytes(self) -> int:
        return self.width_px * self.height_px * (3 if self.colour else 2) // 2

    def to_screen(self, planes: Array) -> Array:
        rows = planes.reshape(-1, self.width_px)
        if self.colour:
            return cv2.cvtColor(rows, cv2.COLOR_YUV2BGR_I420)
        return rows if self.full_range else cv2.LUT(rows, _FULL_FROM_LIMITED)


def parse_header(line: bytes) -> Layout:
    words = line.decode("latin-1").split()[1:]
    tags = {word[0]: word[1:] for word in words}
    sides = [int(tags[tag]) if tags.get(tag, "").isdecimal() else 0 for tag in "WH"]
    if not all(0 < side <= MAX_SIDE_PX for side in sides):
        raise DeviceError(f"the pipe's frames must be 1 to {MAX_SIDE_PX} px on a side")
    planes = tags.get("C", "420")
    if planes == "mono":
        return Layout(sides[0], sides[1], False, "XCOLORRANGE=LIMITED" not in words)
    even = sides[0] % 2 == sides[1] % 2 == 0
    limited = "XCOLORRANGE=FULL" not in words
    if planes in ("420", "420jpeg", "420mpeg2", "420paldv") and even and limited:
        return Layout(sides[0], sides[1], True, False)
    raise DeviceError("the pipe must carry gray, or yuv420p of even size and limited range")


def parse_stamp_ns(frame_line: bytes) -> int:
    """Zero if the line has none."""
    stamp = frame_line.partition(_STAMP)[2].split()[:1]
    return int(stamp[0]) if stamp and stamp[0].isdigit() else 0


def stream_header(width_px: int, height_px: int, rate_hz: float) -> bytes:
    rate = Fraction(rate_hz).limit_denominator(1001)
    tags = f"W{width_px} H{height_px} F{rate.numerator}:{rate.denominator} Ip A1:1 Cmono"
    return SIGNATURE + f"{tags} XCOLORRANGE=FULL\n".encode()


def encode_frame(grey: Array, stamp_ns: int = 0) -> bytes:
    line = b"FRAME %s%d\n" % (_STAMP, stamp_ns) if stamp_ns else b"FRAME\n"
    return line + grey.tobytes()
