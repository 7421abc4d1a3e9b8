"""The real daemon in this process, fed by the phantom, with a real client on loopback.

Force and pose are stamped with each frame's own time, so a loaded machine only slows things down.
"""

import threading
import time
from contextlib import ExitStack, closing
from functools import cache

import numpy as np

from livecbct.drivers.phantom import Moment, Phantom, abdomen
from livecbct.drivers.samples import ForceSample, PoseSample, VideoFrame
from livecbct.drivers.source import BufferedSource
from livecbct.drivers.video.source import VideoSource
from livecbct.errors import InputError
from livecbct.proto import Client, State
from livecbct.runtime.config import Config
from livecbct.runtime.daemon.daemon import Daemon

IDENTITY = np.eye(4).tolist()
PATIENCE_S = 60


@cache
def phantom():
    return Phantom(abdomen())


def tables(**changes):
    """A configuration for the phantom's scanner. None leaves a table out."""
    fan = phantom().fan
    document = {
        "version": 1,
        "probe": {
            "screen_size_px": [800, 600],
            "crop": fan.crop.model_dump(),
            "sector": fan.sector.model_dump(),
            "probe_from_pixel": phantom().probe_from_pixel.tolist(),
        },
        "alignment": {
            "lps_from_reference": IDENTITY,
            "press_axis": [0, 0, -1],
            "force_bias_n": [0, 0, 0],
        },
        "case": {"require_known_point": False},
        "inference": {"threads": 1},
        "tracking": {"slice_size_px": 128},
        "server": {"port": 0},
    }
    return {name: table for name, table in (document | changes).items() if table is not None}


def insist(command):
    """Repeat a command while it is refused only because this machine is busy."""
    deadline_s = time.monotonic() + PATIENCE_S
    while True:
        try:
            return command()
        except InputError as error:
            passing = ("no fresh picture", "video: ", "too few force", "nothing recent")
            if time.monotonic() > deadline_s or not any(text in str(error) for text in passing):
                raise
            time.sleep(0.05)


def update_where(client, condition):
    deadline_s = time.monotonic() + PATIENCE_S
    with closing(client.updates()) as updates:
        for update in updates:
            if condition(update):
                return update
            assert time.monotonic() < deadline_s, f"still {update.state}: {update.reason}"
    raise AssertionError("the stream ended")


class Theatre:
    def __init__(self, has_force=True, asked_hz=0, **changes):
        self.moment = Moment()
        self.sensor_bias_n = 0.0
        self.overlay = lambda screen: screen
        self.flowing = threading.Event()
        """While it is clear, the video's read blocks."""
        self.flowing.set()
        self.force = BufferedSource("force sensor", None, 1.0) if has_force else None
        self.pose = BufferedSource("tracker", None, 1.0)
        self.video = VideoSource(self._film, asked_hz)
        self.config = Config.model_validate(tables(**changes))
        pose = None if self.config.pose else self.pose
        if pose is None:
            video = {"kind": "pipe", "path": "replaced"}
            self.config = Config.model_validate(tables(video=video, **changes))
        self.daemon = Daemon(self.config, self.video, self.force, pose)

    def __enter__(self):
        self._stack = ExitStack()
        self._stack.enter_context(self.daemon)
        self.client = self._stack.enter_context(Client(self.daemon.address))
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self._stack.close()

    def begin(self, volume=None):
        """Confirm a volume and take its keyframe. Returns the volume's id."""
        volume_id = self.daemon.backend.offer_volume(volume or phantom().volume)
        self.client.confirm_volume(volume_id)
        insist(self.client.set_keyframe)
        return volume_id

    def until(self, state, reason=""):
        return self.where(lambda update: update.state is state and reason in update.reason)

    def where(self, condition):
        return update_where(self.client, condition)

    def press(self, depth_mm):
        """Returns a DEFORMED update of the held press."""
        self.moment = Moment(press_mm=depth_mm)
        force_n = phantom().at(self.moment).force_n
        return self.where(
            lambda update: update.state is State.DEFORMED and abs(update.force_n - force_n) < 0.01
        )

    def _film(self):
        rng = np.random.default_rng(0)
        while True:
            self.flowing.wait()
            truth = phantom().at(self.moment)
            screen = phantom().screen(truth, rng)
            now_ns = time.monotonic_ns()
            self.pose.deliver([PoseSample(now_ns, truth.lps_from_probe)])
            if self.force:
                wrench = (0, 0, self.sensor_bias_n - truth.force_n, 0, 0, 0)
                self.force.deliver(
                    [ForceSample(now_ns - 1000 * n, wrench) for n in range(4, -1, -1)]
                )
            yield [VideoFrame(now_ns, self.overlay(screen))]
            time.sleep(1 / 15)
