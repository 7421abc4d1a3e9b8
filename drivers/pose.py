"""The probe's pose: fixed, pushed over gRPC, or read from an OpenIGTLink server."""

import threading
import time
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from ..calibration.geometry.rigid import checked_rigid
from ..errors import InputError
from ..settings import Settings
from .igtl.input import read_poses
from .igtl.settings import InputSettings, MaxPoseGap
from .samples import Missing, PoseSample
from .source import BufferedSource, PoseSource, SourceStatus
from .tools import Tools, checked_pose

_PROBE = "probe"

Rows = tuple[tuple[float, float, float, float], ...]


class FixedPoseSettings(Settings):
    """A probe in a holder."""

    kind: Literal["fixed"]
    reference_from_probe_mm: Rows = ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))
    """By default the probe is its own reference, and the registration alone places it."""

    @field_validator("reference_from_probe_mm")
    @classmethod
    def _is_rigid(cls, rows: Rows) -> Rows:
        checked_rigid(rows, "the pose")
        return rows


class PushedPoseSettings(Settings):
    kind: Literal["grpc"]
    reference: str | None = Field(default=None, min_length=1)
    """The tool name of a marker on the patient. The probe's pose is then relative to it."""
    max_gap_s: MaxPoseGap = 0.1


PoseSettings = Annotated[
    FixedPoseSettings | PushedPoseSettings | InputSettings, Field(discriminator="kind")
]


class FixedPose(BufferedSource[PoseSample]):
    def __init__(self, settings: FixedPoseSettings) -> None:
        super().__init__("fixed pose", None, 0.0)
        self._reference_from_probe = np.array(settings.reference_from_probe_mm)

    def at(self, time_ns: int, wait_s: float = 0.0) -> PoseSample:
        return PoseSample(time_ns, self._reference_from_probe)

    def status(self, now_ns: int | None = None) -> SourceStatus:
        return SourceStatus(self.name, True, "", "", 0.0, 0, 0, 0)


class PushedPoses(BufferedSource[PoseSample]):
    def __init__(self, settings: PushedPoseSettings) -> None:
        super().__init__("probe pose", None, settings.max_gap_s)
        self._tools = Tools(_PROBE, settings.reference)
        self._pushing = threading.Lock()

    def push(
        self,
        matrix: ArrayLike | None,
        stamp_ns: int = 0,
        arrival_ns: int | None = None,
        tool: str = "",
    ) -> None:
        """Add a pose, or None for a lost tool, stamped on the sender's clock.

        No `tool` means the probe. A matrix that is not rigid raises, and leaves a hole.
        """
        tool = tool or _PROBE
        if tool not in self._tools.names:
            raise InputError("the tool is neither the probe, which has no name, nor the reference")
        pose = checked_pose(tool, matrix)
        with self._pushing:
            arrival_ns = time.monotonic_ns() if arrival_ns is None else arrival_ns
            found = self._tools.add({tool: pose}, stamp_ns, arrival_ns)
            if not found and not self.status(arrival_ns).live:
                found = [Missing(self._tools.absence())]
            self.deliver(found)
        if matrix is not None and isinstance(pose, Missing):
            raise InputError(pose.reason)


def pose_source(settings: PoseSettings) -> PoseSource:
    if isinstance(settings, FixedPoseSettings):
        return FixedPose(settings)
    if isinstance(settings, PushedPoseSettings):
        return PushedPoses(settings)
    stream = partial(read_poses, settings)
    return BufferedSource(f"pose {settings.probe}", stream, settings.max_gap_s)
