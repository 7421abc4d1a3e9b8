"""Putting samples on our monotonic clock. Nothing here reads a clock."""

from .samples import Missing

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000

# Twice the fastest slew of NTP.
_MAX_DRIFT = 1e-3
_PAUSE_NS = 250 * NS_PER_MS


class ForeignClock:
    """Maps one sender's stamps, of any epoch, to our clock.

    The offset is the smallest delay seen, and may grow only as fast as clocks drift. So network
    jitter is removed, and a backlog shows as old samples. The constant part of the delay is
    left to temporal calibration.
    """

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._stamp_ns = 0
        self._earlier_stamp_ns: int | None = None

    def to_local(self, stamp_ns: int, arrival_ns: int) -> int | Missing:
        """A stamp of zero means that the sender has no clock: the arrival stands in."""
        if stamp_ns == 0:
            return arrival_ns
        step_ns = stamp_ns - self._stamp_ns
        if self._offset_ns is not None and step_ns <= 0:
            # One early stamp is a straggler. A second that follows on from it is a clock step.
            earlier_ns, self._earlier_stamp_ns = self._earlier_stamp_ns, stamp_ns
            if step_ns == 0 or earlier_ns is None or stamp_ns <= earlier_ns:
                return Missing("the sender's clock stands still or runs backwards")
        delay_ns = arrival_ns - stamp_ns
        # A pause in the stamps can hide a step back, so it starts afresh too.
        if self._offset_ns is None or not 0 < step_ns < _PAUSE_NS:
            self._offset_ns = delay_ns
        else:
            self._offset_ns = min(delay_ns, self._offset_ns + round(step_ns * _MAX_DRIFT))
        self._stamp_ns, self._earlier_stamp_ns = stamp_ns, None
        return stamp_ns + self._offset_ns


class BurstClock:
    """Times for samples without stamps, which USB adapters hand over in bursts."""

    def __init__(self, rate_hz: float) -> None:
        self._period_ns = round(NS_PER_S / rate_hz)
        self._last_ns = 0

    def spread(self, count: int, arrival_ns: int) -> range:
        """Even steps that end at the arrival, and start after the previous burst."""
        if count == 0:
            return range(0)
        step_ns = max(1, min(self._period_ns, (arrival_ns - self._last_ns) // count))
        self._last_ns = arrival_ns
        return range(arrival_ns - (count - 1) * step_ns, arrival_ns + 1, step_ns)
