"""A video file as the live source. Played at once, it would end before a case was set up."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ...drivers.samples import Missing, VideoFrame
from ...drivers.source import Stream
from ...drivers.video.file import play, read_video
from ...drivers.video.source import VideoSource

_POLL_S = 0.02


def cued_file(path: Path, is_cued: Callable[[], bool]) -> VideoSource:
    with closing(read_video(path)) as frames:
        next(frames)  # A bad file is refused now.

    def stream() -> Stream[VideoFrame]:
        yield [Missing("the file waits; load a CBCT and take a keyframe, which starts it")]
        while not is_cued():
            time.sleep(_POLL_S)
            yield ()
        yield from play(path)

    return VideoSource(stream)
