import errno
import os
import time
from typing import ClassVar

import cv2
import numpy as np
import pytest

from livecbct.drivers.video import v4l2, y4m
from livecbct.drivers.video.file import read_video
from livecbct.drivers.video.settings import FileSettings, PipeSettings, V4l2Settings
from livecbct.drivers.video.source import video_source
from livecbct.errors import DeviceError, InputError
from livecbct.runtime import Registrar
from livecbct.runtime.inference.selftest import known_press
from livecbct.runtime.step import ScreenReader
from support.devices import MS, running
from support.waiting import wait_until

SCENE = np.arange(32 * 48).reshape(32, 48).astype(np.uint8)


def yuyv(luma):
    return np.dstack([np.round(luma).astype(np.uint8), np.full(luma.shape, 128, np.uint8)])


def card_settings(device="unused", **table):
    return V4l2Settings(kind="v4l2", device=device, **{"width_px": 48, "height_px": 32} | table)


@pytest.mark.parametrize(
    ("table", "raw"),
    [
        ({"pixel_format": "GREY"}, SCENE),
        ({"pixel_format": "BGR3"}, np.dstack([SCENE] * 3)),
        ({}, yuyv(16 + SCENE * (219 / 255))),
        ({}, yuyv(16 + SCENE * (219 / 255)).reshape(1, -1)),
        ({"yuyv_range": "full"}, yuyv(SCENE)),
    ],
)
def test_every_pixel_format_gives_the_same_picture(table, raw):
    screen = v4l2.to_screen(raw, card_settings(**table))
    assert np.abs(np.atleast_3d(screen).astype(int) - SCENE[..., None]).max() <= 1


def test_yuyv_bgr_and_grey_give_the_same_field():
    registrar, (moving, target, _) = Registrar("uscorunet"), known_press(256, 256)

    def field_px(pixel_format, encode):
        settings = card_settings(pixel_format=pixel_format, width_px=256, height_px=256)
        screens = [v4l2.to_screen(encode(grey), settings) for grey in (moving, target)]
        return registrar.register(*(ScreenReader().read(s).ultrasound for s in screens)).field_px

    expected = field_px("GREY", lambda grey: grey)
    assert np.abs(expected).max() > 1
    np.testing.assert_array_equal(field_px("BGR3", lambda grey: np.dstack([grey] * 3)), expected)
    from_yuyv = field_px("YUYV", lambda grey: yuyv(16 + grey * (219 / 255)))
    assert np.linalg.norm(from_yuyv - expected, axis=-1).mean() < 0.05


def test_a_short_buffer_is_no_picture():
    assert v4l2.to_screen(yuyv(SCENE)[:-1], card_settings()) is None


class Card:
    """Stands in for OpenCV over a card whose only mode is YUYV 48x32."""

    mode: ClassVar = {
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"),
        cv2.CAP_PROP_FRAME_WIDTH: 48,
        cv2.CAP_PROP_FRAME_HEIGHT: 32,
        cv2.CAP_PROP_FPS: 30,
    }

    def __init__(self, stamps_ns):
        self.stamps_ns, self.asked, self.released = list(stamps_ns), {}, False

    def isOpened(self):
        return True

    def set(self, key, value):
        self.asked[key] = value

    def get(self, key):
        return self.stamps_ns.pop(0) / MS if key == cv2.CAP_PROP_POS_MSEC else self.mode[key]

    def grab(self):
        return bool(self.stamps_ns)

    def retrieve(self):
        return True, yuyv(SCENE)

    def release(self):
        self.released = True


@pytest.fixture
def capture(monkeypatch, tmp_path):
    def opened(card, **table):
        monkeypatch.setattr(cv2, "VideoCapture", lambda path, api: card)
        (tmp_path / "video0").touch()
        return v4l2.capture(card_settings(tmp_path / "video0", **table))

    return opened


def test_the_mode_is_set_and_the_drivers_stamps_are_used(capture):
    stamp_ns = time.monotonic_ns() - 70 * MS
    card = Card([stamp_ns])
    frames = capture(card)
    assert next(frames)[0].time_ns == pytest.approx(stamp_ns, abs=1000)
    assert card.asked.items() >= Card.mode.items()
    with pytest.raises(DeviceError, match="lost"):
        next(frames)
    assert card.released


@pytest.mark.parametrize("stamp_ns", [0, 1_700_000_000_000 * MS])
def test_stamps_on_another_clock_are_brought_onto_ours(capture, stamp_ns):
    before_ns = time.monotonic_ns()
    assert before_ns <= next(capture(Card([stamp_ns])))[0].time_ns <= time.monotonic_ns()


def test_a_mode_that_the_card_did_not_take_is_refused(capture):
    with pytest.raises(DeviceError, match="gives YUYV 48x32, not YUYV 1920x32"):
        next(capture(Card([1]), width_px=1920))


def test_opencv_itself_refuses_what_is_not_a_card(tmp_path):
    with pytest.raises(DeviceError, match="is not there"):
        next(v4l2.capture(card_settings(tmp_path / "video0")))
    (tmp_path / "video0").touch()
    with pytest.raises(DeviceError, match="not a card"):
        next(v4l2.capture(card_settings(tmp_path / "video0")))


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (48, 32))
    for n in range(6):
        writer.write(np.full((32, 48, 3), 40 * n, np.uint8))
    writer.release()
    return path


def test_a_file_gives_every_frame_with_its_time(clip):
    times_s, images = zip(*read_video(clip), strict=True)
    assert times_s == pytest.approx(np.arange(6) / 25)
    assert [image.mean() for image in images] == pytest.approx(np.arange(6) * 40, abs=3)


def test_a_file_is_paced_and_its_end_is_reported_not_looped(clip):
    start_ns = time.monotonic_ns()
    with running(video_source(FileSettings(kind="file", path=clip))) as source:
        wait_until(lambda: source.status().reason == "video: the file has ended")
        assert start_ns + 200 * MS <= source.take(0).time_ns <= time.monotonic_ns()
        assert source.status().received == 6


def test_notes_are_not_taken_for_a_video(tmp_path):
    (tmp_path / "notes.txt").write_text("the probe was held lightly\n" * 100)
    with pytest.raises(InputError, match="not a video"):
        next(read_video(tmp_path / "notes.txt"))


def test_a_file_that_is_no_video_is_refused_without_its_name(tmp_path):
    (tmp_path / "Doe_Jane.mp4").write_text("nothing")
    with pytest.raises(InputError, match=r"^the file is not a video that can be decoded$"):
        next(read_video(tmp_path / "Doe_Jane.mp4"))


def test_times_rise_in_a_real_mpeg_stream(shared):
    path = shared / "data/lung-pocus-ccby/convex/Reg_pat1Image_132943.mpeg"
    steps_s = np.diff([time_s for time_s, _ in read_video(path)])
    assert 0 < steps_s.min() <= steps_s.max() < 0.1


@pytest.fixture
def piped(tmp_path):
    path = tmp_path / "video"
    os.mkfifo(path)

    def plug():
        try:
            return os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise

    with running(video_source(PipeSettings(kind="pipe", path=path))) as source:
        yield source, lambda: wait_until(plug)


def test_a_pipe_pulled_in_mid_frame_gives_no_torn_picture_and_can_be_replugged(piped):
    source, plug = piped
    with plug() as pipe:
        for byte in y4m.stream_header(48, 32, 30) + y4m.encode_frame(SCENE):
            pipe.write(bytes([byte]))
        np.testing.assert_array_equal(source.take(20).image, SCENE)
        pipe.write(y4m.encode_frame(SCENE)[:700])
    wait_until(lambda: "closed it" in source.status().reason)
    assert source.take(0) is None
    with plug() as pipe:
        pipe.write(y4m.stream_header(32, 48, 30) + y4m.encode_frame(SCENE.T, stamp_ns=5))
        np.testing.assert_array_equal(source.take(20).image, SCENE.T)


def test_a_pipe_as_ffmpeg_writes_colour(piped):
    source, plug = piped
    red = np.full((32, 48, 3), (0, 0, 200), np.uint8)
    with plug() as pipe:
        pipe.write(b"YUV4MPEG2 W48 H32 F30:1 Ip A1:1 C420jpeg XYSCSS=420JPEG XCOLORRANGE=LIMITED\n")
        pipe.write(b"FRAME\n" + cv2.cvtColor(red, cv2.COLOR_BGR2YUV_I420).tobytes())
        np.testing.assert_allclose(source.take(20).image, red, atol=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(2000), "does not carry YUV4MPEG2"),
        (b"YUV4MPEG2 W99999 H99999 Cmono\n", "8192 px"),
        (b"YUV4MPEG2 W48 H32 C420p10\n", "must carry gray"),
    ],
    ids=["raw", "huge", "deep"],
)
def test_a_pipe_with_something_else_says_so(piped, content, cause):
    source, plug = piped
    with plug() as pipe:
        pipe.write(content)
        wait_until(lambda: cause in source.status().reason)
