"""Why a frame is not DEFORMED, and how states follow each other without flicker."""

from ...arrays import Array
from ...proto.update import State
from .saved import Saved, packed, scalar

_SETTLE_NS = 250_000_000
_SEVERITY = (State.DEFORMED, State.RIGID_ONLY, State.NO_CONTACT, State.FROZEN, State.INVALID)


class Refusal(Exception):
    """Raised by a check. The reason says what a person can do about it."""

    def __init__(self, state: State, reason: str) -> None:
        super().__init__(reason)
        self.state, self.reason = state, reason


class Debounce:
    """A worse state shows at once. A better one shows only after it has lasted."""

    def __init__(self) -> None:
        self._shown: Refusal | None = None
        self._better_since_ns: int | None = None

    def save(self) -> dict[str, Array]:
        shown = (self._shown.state.name, self._shown.reason) if self._shown else None
        return packed("state", shown=shown, better_since_ns=self._better_since_ns)

    def load(self, saved: Saved) -> None:
        shown = saved.get("state.shown")
        self._shown = None if shown is None else Refusal(State[shown[0]], str(shown[1]))
        self._better_since_ns = scalar(saved, "state.better_since_ns")

    def settle(self, refusal: Refusal | None, time_ns: int) -> Refusal | None:
        """None stands for DEFORMED, going in and coming out."""
        if refusal is not None and refusal.state is State.NOT_READY:
            self._shown = self._better_since_ns = None
            return refusal
        if _severity(refusal) < _severity(self._shown):
            if self._better_since_ns is None:
                self._better_since_ns = time_ns
            if time_ns - self._better_since_ns < _SETTLE_NS:
                return self._shown
        # A copy, as the raised one holds every array of its stack frames.
        self._shown = Refusal(refusal.state, refusal.reason) if refusal else None
        self._better_since_ns = None
        return self._shown


def _severity(refusal: Refusal | None) -> int:
    return _SEVERITY.index(refusal.state if refusal else State.DEFORMED)
