"""A video source: drained by its own thread, so that the newest frame wins."""

import threading
from collections.abc import Callable
from functools import partial

from ..samples import VideoFrame
from ..source import Source, Stream
from .file import play
from .pipe import read_pipe
from .settings import PipeSettings, V4l2Settings, VideoSettings
from .v4l2 import capture

_STALE_S = 0.35


class VideoSource(Source[VideoFrame]):
    def __init__(
        self, stream: Callable[[], Stream[VideoFrame]], expected_rate_hz: float = 0.0
    ) -> None:
        super().__init__("video", stream, _STALE_S, expected_rate_hz)
        self.dropped = 0
        """Frames that a newer one replaced before they were taken."""
        self._newest: VideoFrame | None = None
        self._arrived = threading.Condition()

    def take(self, timeout_s: float) -> VideoFrame | None:
        """The newest frame. Each is given out once."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest is not None, timeout_s)
            frame, self._newest = self._newest, None
            return frame

    def _keep(self, samples: list[VideoFrame]) -> None:
        with self._arrived:
            self.dropped += len(samples) - (self._newest is None)
            self._newest = samples[-1]
            self._arrived.notify_all()


def video_source(settings: VideoSettings) -> VideoSource:
    if isinstance(settings, V4l2Settings):
        return VideoSource(partial(capture, settings), settings.rate_hz)
    if isinstance(settings, PipeSettings):
        return VideoSource(partial(read_pipe, settings.path))
    return VideoSource(partial(play, settings.path))
