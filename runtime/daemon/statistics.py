"""What the daemon measures of itself, for its status, its metrics and the benchmark."""

import time
from collections import defaultdict, deque
from collections.abc import Callable

from ...proto import State

_RECENT = 1000
_RATE_WINDOW_S = 2.0


class Statistics:
    def __init__(self) -> None:
        self.recent_ms: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT))
        """By stage. "frame" is their sum, and "latency" runs from a frame's stamp to its update."""
        self.listeners: list[Callable[[str, float], None]] = []
        """Called with each stage and its seconds."""
        self.updates = dict.fromkeys(State, 0)
        self.frames = self.errors = 0
        self._started_s = self._lap_s = 0.0
        self._finished_s: deque[float] = deque(maxlen=_RECENT)

    @property
    def processed_hz(self) -> float:
        since_s = time.monotonic() - _RATE_WINDOW_S
        times_s = [time_s for time_s in self._finished_s.copy() if time_s > since_s]
        return (len(times_s) - 1) / (times_s[-1] - times_s[0]) if len(times_s) > 1 else 0.0

    def start_frame(self) -> None:
        self._started_s = self._lap_s = time.perf_counter()

    def lap(self, stage: str) -> None:
        before_s, self._lap_s = self._lap_s, time.perf_counter()
        self._observe(stage, self._lap_s - before_s)

    def finish_frame(self, stamp_ns: int) -> None:
        now_s = time.monotonic()
        self.frames += 1
        self._finished_s.append(now_s)
        self._observe("frame", self._lap_s - self._started_s)
        self._observe("latency", now_s - stamp_ns / 1e9)

    def _observe(self, stage: str, seconds: float) -> None:
        self.recent_ms[stage].append(1000 * seconds)
        for listener in self.listeners:
            listener(stage, seconds)
