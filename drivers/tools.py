"""One sender's tools: their clock, their rigidity, and the probe relative to the patient."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..calibration.geometry.rigid import checked_rigid
from ..errors import InputError
from .clocks import NS_PER_MS, ForeignClock
from .samples import Missing, PoseSample

_MAX_LATE_NS = 500 * NS_PER_MS
_SAME_MOMENT_NS = 10 * NS_PER_MS


def checked_pose(tool: str, matrix: ArrayLike | None) -> Array | Missing:
    """None stands for a tool that the tracker cannot see."""
    if matrix is None:
        return Missing(f"{tool} is not tracked; check that its marker is in view")
    try:
        return checked_rigid(matrix, tool)
    except InputError as error:
        return Missing(str(error))


class Tools:
    def __init__(self, probe: str, reference: str | None, turn: Array | None = None) -> None:
        """`turn` is applied to each result, to change its axes."""
        self.names = [probe, reference] if reference else [probe]
        self._turn = np.eye(4) if turn is None else turn
        self._clock = ForeignClock()
        self._waiting: dict[str, tuple[int, Array | Missing]] = {}

    def add(
        self, poses: Mapping[str, Array | Missing], stamp_ns: int, arrival_ns: int
    ) -> list[PoseSample | Missing]:
        """Empty until every tool has come for one moment.

        A bad pose becomes a sample with a fault, so that nothing is interpolated across it.
        """
        self._waiting |= {tool: (stamp_ns or arrival_ns, pose) for tool, pose in poses.items()}
        if len(self._waiting) < len(self.names):
            return []
        probe_ns, probe = self._waiting[self.names[0]]
        reference_ns, reference = self._waiting[self.names[-1]]
        if abs(probe_ns - reference_ns) > _SAME_MOMENT_NS:
            return []
        self._waiting.clear()
        time_ns = self._clock.to_local(stamp_ns, arrival_ns)
        if isinstance(time_ns, Missing):
            return [time_ns]
        if arrival_ns - time_ns > _MAX_LATE_NS:
            return [Missing("poses are late by the sender's clock; check it and the network")]
        if isinstance(probe, Missing) or isinstance(reference, Missing):
            fault = next(pose.reason for pose in (probe, reference) if isinstance(pose, Missing))
            return [PoseSample(time_ns, np.full((4, 4), np.nan), fault)]
        if len(self.names) == 2:
            probe = np.linalg.inv(reference) @ probe
        return [PoseSample(time_ns, self._turn @ probe)]

    def absence(self) -> str:
        """Why `add` gives nothing."""
        if absent := [tool for tool in self.names if tool not in self._waiting]:
            return f"no {' or '.join(absent)} arrives; check its marker and its name"
        return f"{' and '.join(self.names)} are not stamped with the same time"
