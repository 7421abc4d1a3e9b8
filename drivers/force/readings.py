"""From what a decoder found to timed, checked samples."""

import math
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

from ..clocks import BurstClock
from ..samples import ForceSample, Missing, Wrench
from .settings import SensorSettings

SATURATED = "saturated: press less hard"
INT16_ENDS = frozenset((-32768, 32767))
# Handing over each sample by itself would cost more than decoding it.
BATCH_S = 0.005

_MAX_STEP_N = 2.0
_MAX_SLOPE_N_PER_S = 300.0


class Reading(NamedTuple):
    wrench: Wrench
    fault: str = ""


Decoded = list[Reading | Missing]
Readings = Generator[Decoded, None, None]
"""A `source.Stream` whose samples have no times yet."""


def status_fault(status: int, meanings: Mapping[int, str]) -> str:
    """Name the set bits of a status word; `meanings` is keyed by mask."""
    if not status:
        return ""
    named = [meaning for mask, meaning in meanings.items() if status & mask]
    return "; ".join(named) or f"the sensor reports status {status:#06x}"


class Sampler:
    """Where the checksum is weak, a jump counts only once the next reading agrees with it."""

    def __init__(self, settings: SensorSettings) -> None:
        self._clock = BurstClock(settings.rate_hz)
        self._range_n = settings.range_n or math.inf
        self._weak_checksum = settings.weak_checksum
        self._max_step_n = max(_MAX_STEP_N, _MAX_SLOPE_N_PER_S / settings.rate_hz)
        self._accepted: Wrench = (math.inf,) * 6
        self._previous: Wrench = self._accepted

    def stamp(
        self, decoded: Sequence[Reading | Missing], arrival_ns: int
    ) -> list[ForceSample | Missing]:
        times_ns = self._clock.spread(len(decoded), arrival_ns)
        return [
            item if isinstance(item, Missing) else self._checked(item, time_ns)
            for item, time_ns in zip(decoded, times_ns, strict=True)
        ]

    def _checked(self, reading: Reading, time_ns: int) -> ForceSample | Missing:
        wrench, fault = reading
        if not fault and not math.isfinite(sum(wrench)):
            return Missing("it sent a value that is not finite")
        if not fault and self._weak_checksum:
            previous, self._previous = self._previous, wrench
            steps = math.dist(wrench, self._accepted), math.dist(wrench, previous)
            if min(steps) > self._max_step_n:
                return Missing("its readings jump about; check the cable")
            self._accepted = wrench
        if not fault and max(map(abs, wrench[:3])) >= self._range_n:
            fault = SATURATED
        return ForceSample(time_ns, wrench, fault)
