"""The updated slice and its state, for 3D Slicer and the like.

Such peers show the last image for ever, and nothing of its state. So the image is blank unless
the state is DEFORMED and recent.
"""

import threading
import time
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from .messages import Message, image_content, pack, string_content
from .server import PeerServer
from .settings import OutputSettings

SLICE_NAME = "livecbct_slice"
STATE_NAME = "livecbct_state"
BLANK_HU = -1024

_STALE_S = 0.4
_BLANK = np.full((2, 2), BLANK_HU, np.int16)


class _Shown(NamedTuple):
    text: str
    slice_hu: Array = _BLANK
    lps_from_pixel: Array = np.eye(4)


_STALE = _Shown("INVALID: the daemon has produced nothing recent")
_STOPPED = _Shown("INVALID: the daemon has stopped")


class SliceOutput:
    def __init__(self, settings: OutputSettings) -> None:
        self._settings = settings
        self._server: PeerServer | None = None
        self._changed = threading.Condition()
        self._shown, self._expires_s = _STALE, 0.0

    @property
    def port(self) -> int:
        return self._server.port if self._server else self._settings.port

    def start(self) -> None:
        host, peers = str(self._settings.host), self._settings.peers
        self._server = PeerServer(host, self._settings.port, peers.__contains__, self._feed)

    def stop(self) -> None:
        """Peers are left with a blank image."""
        self._show(_STOPPED)
        if self._server:
            self._server.close()

    def publish(
        self, state: str, reason: str, slice_hu: Array | None, lps_from_pixel: Array | None
    ) -> None:
        """Never waits for a peer. The arrays must not be changed afterwards."""
        text = f"{state}: {reason}" if reason else state
        if state == "DEFORMED" and slice_hu is not None and lps_from_pixel is not None:
            self._show(_Shown(text, slice_hu, lps_from_pixel))
        else:
            self._show(_Shown(text))

    def _show(self, shown: _Shown) -> None:
        with self._changed:
            if self._shown is not _STOPPED:
                self._shown, self._expires_s = shown, time.monotonic() + _STALE_S
                self._changed.notify_all()

    def _next(self, sent: _Shown | None) -> _Shown:
        with self._changed:
            left_s = self._expires_s - time.monotonic()
            wait_s = _STALE_S if sent is None or sent.slice_hu is _BLANK else left_s
            self._changed.wait_for(lambda: self._shown is not sent, wait_s)
            if self._shown is not _STOPPED and time.monotonic() >= self._expires_s:
                self._shown = _STALE
            return self._shown

    def _feed(self) -> Generator[bytes, None, None]:
        shown = None
        while shown is not _STOPPED:
            shown = self._next(shown)
            stamp_ns = time.time_ns()  # The protocol's stamps are Unix time.
            image = image_content(shown.slice_hu, shown.lps_from_pixel)
            yield pack(Message("IMAGE", SLICE_NAME, stamp_ns, image)) + pack(
                Message("STRING", STATE_NAME, stamp_ns, string_content(shown.text))
            )
