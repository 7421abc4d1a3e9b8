import threading
import time

import numpy as np
import pytest

from livecbct.drivers.samples import ForceSample, Missing, VideoFrame
from livecbct.drivers.source import BufferedSource
from livecbct.drivers.video.source import VideoSource
from support.devices import MS, running
from support.waiting import wait_until

IMAGE = np.zeros((4, 4), np.uint8)


def test_a_card_that_gives_5_hz_for_30_is_shown_with_a_warning():
    source = VideoSource(None, expected_rate_hz=30)
    source.deliver([VideoFrame(n * 200 * MS, IMAGE) for n in range(20)])
    status = source.status(3900 * MS)
    assert status.live
    assert status.rate_hz == pytest.approx(5)
    assert status.warning == "video: 5 Hz arrive, not 30 Hz"


def test_a_slow_consumer_gets_the_newest_frame_and_drops_are_counted():
    source = VideoSource(None)
    for n in range(9000):
        source.deliver([VideoFrame(n * 33 * MS, IMAGE)])
        if n % 3 == 2:
            assert source.take(0).time_ns == n * 33 * MS
    assert source.dropped == 6000
    assert source.take(0) is None


def test_a_blocked_read_is_flagged_within_half_a_second_and_does_not_hold_up_stopping():
    release = threading.Event()

    def blocked():
        yield [VideoFrame(time.monotonic_ns(), IMAGE)]
        release.wait()

    with running(VideoSource(blocked)) as source:
        frame = source.take(20)
        assert source.status(frame.time_ns).live
        assert source.status(frame.time_ns + 400 * MS).reason.startswith("video: lost")
    release.set()


def test_a_reader_that_raises_is_closed_and_started_again():
    events = []

    def stream():
        events.append("open")
        try:
            if len(events) == 1:
                raise KeyError("anything")
            while True:
                yield [ForceSample(time.monotonic_ns(), (0,) * 6)]
                time.sleep(0.005)
        finally:
            events.append("close")

    with running(BufferedSource("force", stream, 0.08)) as source:
        wait_until(lambda: source.status().live)
    assert events == ["open", "close"] * 2
    assert source.status().failures == 1


def test_a_lookup_gives_the_sources_own_reason():
    source = BufferedSource("force", None, 0.08)
    source.deliver([Missing("only corrupt data arrives")])
    assert source.at(0) == Missing("force: only corrupt data arrives")


def test_a_step_of_the_wall_clock_changes_neither_age_nor_pairing(monkeypatch):
    source = BufferedSource("force", None, 60)
    now_ns = time.monotonic_ns()
    source.deliver([ForceSample(now_ns - MS, (0,) * 6), ForceSample(now_ns + MS, (2,) * 6)])
    monkeypatch.setattr(time, "time", lambda: 0.0)
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    assert source.status().live
    assert source.at(now_ns).wrench == (1,) * 6
