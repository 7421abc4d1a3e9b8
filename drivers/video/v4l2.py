"""A capture card, through OpenCV's V4L2 backend."""

import logging
import os
import time

import cv2
import numpy as np

from ...arrays import Array
from ...errors import DeviceError
from ..clocks import NS_PER_MS, ForeignClock
from ..samples import Missing, VideoFrame
from ..source import Stream
from .settings import V4l2Settings

log = logging.getLogger(__name__)

# Beyond this, the driver's stamps are not on the monotonic clock.
_MAX_DRIVER_DELAY_NS = 30_000 * NS_PER_MS
_LIMITED_FROM_FULL = np.round(16 + np.arange(256) * 219 / 255).astype(np.uint8)


def capture(settings: V4l2Settings) -> Stream[VideoFrame]:
    # OpenCV has no other way to shorten a stalled read from 10 s, which would delay recovery.
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "1")
    if not settings.device.exists():
        raise DeviceError(f"lost: {settings.device} is not there; check the cable and the name")
    if not os.access(settings.device, os.R_OK | os.W_OK):
        raise DeviceError(f"{settings.device} may not be opened; join the video group")
    card = cv2.VideoCapture(str(settings.device), cv2.CAP_V4L2)
    try:
        if not card.isOpened():
            raise DeviceError(f"{settings.device} is busy, or is not a card's video-index0 node")
        _configure(card, settings)
        clock = ForeignClock()
        while card.grab():
            arrival_ns = time.monotonic_ns()
            stamp_ns = round(card.get(cv2.CAP_PROP_POS_MSEC) * NS_PER_MS)
            on_our_clock = stamp_ns > 0 and 0 <= arrival_ns - stamp_ns < _MAX_DRIVER_DELAY_NS
            time_ns = stamp_ns if on_our_clock else clock.to_local(stamp_ns, arrival_ns)
            decoded, raw = card.retrieve()
            if isinstance(time_ns, Missing):
                yield [time_ns]
            elif not decoded or (screen := to_screen(raw, settings)) is None:
                yield [Missing("the card sends damaged frames; check that it is on USB 3")]
            else:
                yield [VideoFrame(time_ns, screen)]
        raise DeviceError("lost: the card sends nothing; check its cables and the scanner")
    finally:
        card.release()


def _configure(card: cv2.VideoCapture, settings: V4l2Settings) -> None:
    card.set(cv2.CAP_PROP_FOURCC, int.from_bytes(settings.pixel_format.encode(), "little"))
    card.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
    card.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px)
    card.set(cv2.CAP_PROP_FPS, settings.rate_hz)
    card.set(cv2.CAP_PROP_CONVERT_RGB, settings.pixel_format == "MJPG")
    # A driver takes the nearest mode without complaint. A lower rate shows in the status.
    fourcc = (int(card.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
    width_px, height_px = card.get(cv2.CAP_PROP_FRAME_WIDTH), card.get(cv2.CAP_PROP_FRAME_HEIGHT)
    given = f"{fourcc.decode('latin-1')} {width_px:.0f}x{height_px:.0f}"
    asked = f"{settings.pixel_format} {settings.width_px}x{settings.height_px}"
    if given != asked:
        raise DeviceError(f"the card gives {given}, not {asked}; see v4l2-ctl --list-formats-ext")
    if (rate_hz := card.get(cv2.CAP_PROP_FPS)) > 0 and abs(rate_hz / settings.rate_hz - 1) > 0.02:
        log.warning("video: the card is set to %.1f Hz, not %g Hz", rate_hz, settings.rate_hz)


def to_screen(raw: Array, settings: V4l2Settings) -> Array | None:
    """A whole buffer as grey or BGR of full range, so that all formats give one picture."""
    channels = {"GREY": 1, "YUYV": 2}.get(settings.pixel_format, 3)
    shape = settings.height_px, settings.width_px
    if raw.size != shape[0] * shape[1] * channels:
        return None
    if channels == 1:
        return raw.reshape(shape)
    pixels = raw.reshape(*shape, channels)
    if channels == 3:
        return pixels
    if settings.yuyv_range == "full":
        # OpenCV would clip the darkest and the brightest echoes.
        pixels = pixels.copy()
        pixels[..., 0] = cv2.LUT(pixels[..., 0], _LIMITED_FROM_FULL)
    return cv2.cvtColor(pixels, cv2.COLOR_YUV2BGR_YUYV)
