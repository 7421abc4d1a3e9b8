"""What every sender's poses go through: the sender's clock, and a test for rigidity."""

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.geometry.rigid import checked_rigid
from ..errors import InputError
from .clocks import NS_PER_MS, ForeignClock
from .samples import Missing, PoseSample

_MAX_LATE_NS = 500 * NS_PER_MS


def checked_pose(
    matrix: ArrayLike | Missing, name: str, clock: ForeignClock, stamp_ns: int, arrival_ns: int
) -> PoseSample | Missing:
    """A bad pose becomes a sample with a fault, so that nothing is interpolated across it."""
    time_ns = clock.to_local(stamp_ns, arrival_ns)
    if isinstance(time_ns, Missing):
        return time_ns
    if arrival_ns - time_ns > _MAX_LATE_NS:
        return Missing("poses arrive late by the sender's clock; check that clock and the network")
    try:
        if not isinstance(matrix, Missing):
            return PoseSample(time_ns, checked_rigid(matrix, name))
        fault = matrix.reason
    except InputError as error:
        fault = str(error)
    return PoseSample(time_ns, np.full((4, 4), np.nan), fault)
