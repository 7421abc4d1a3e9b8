"""The client's end of the update stream: pulling, ageing and reconnecting."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from . import guidance_pb2 as pb
from .transport import explain
from .update import State, Update
from .wire import decode_update

# Leaves a display 50 ms to blank within half a second.
MAX_AGE_S = 0.45
# A reader that was itself slow still gives the daemon this long to answer.
_LEAST_WAIT_S = 0.2
_RETRY_S = 0.1

Call = Callable[[Iterator[pb.UpdateRequest]], Any]


def aged(update: Update, by_s: float, max_age_s: float) -> Update:
    """The update as it stands `by_s` later: INVALID, and without its images, once too old."""
    age_s = update.age_s + by_s
    if age_s <= max_age_s or (update.state is State.INVALID and update.ultrasound is None):
        return replace(update, age_s=age_s)
    reason = f"the picture is {age_s:.1f} s old; the daemon or the network is overloaded"
    return _withdrawn(update, reason, age_s)


def subscribe(
    call: Call, address: str, max_age_s: float, closed: threading.Event
) -> Generator[Update, None, None]:
    """Yield fresh updates until `closed`, and INVALID ones for as long as there are none."""
    last, captured_s = Update(state=State.INVALID), time.monotonic()
    stream = None
    try:
        while not closed.is_set():
            try:
                stream = stream or _Stream(call)
            except ValueError:  # Another thread has just closed the channel.
                return
            answer = stream.pull(max(captured_s + max_age_s - time.monotonic(), _LEAST_WAIT_S))
            if closed.is_set():
                return
            if isinstance(answer, pb.Update):
                update = decode_update(answer)
                now_s = time.monotonic()
                # All of the round trip that the daemon does not account for counts as age.
                last = aged(update, max(now_s - stream.asked_s - answer.held_s, 0), max_age_s)
                captured_s = now_s - last.age_s
                yield last
                continue
            age_s = time.monotonic() - captured_s
            if answer is None:
                yield _withdrawn(last, f"the daemon at {address} is silent", age_s)
                continue
            stream.close()
            stream = None
            yield _withdrawn(last, str(explain(answer, address)), age_s)
            closed.wait(_RETRY_S)
    finally:
        if stream is not None:
            stream.close()


def _withdrawn(update: Update, reason: str, age_s: float) -> Update:
    return Update(
        state=State.INVALID,
        reason=reason,
        sequence=update.sequence,
        age_s=age_s,
        boot_id=update.boot_id,
        case_id=update.case_id,
        volume_id=update.volume_id,
    )


class _Stream:
    """One Updates call. gRPC's own reads cannot time out, so a thread does them."""

    def __init__(self, call: Call) -> None:
        self.asked_s = 0.0
        self._waiting = False
        self._requests: SimpleQueue[pb.UpdateRequest | None] = SimpleQueue()
        self._answers: SimpleQueue[pb.Update | grpc.RpcError] = SimpleQueue()
        self._call = call(iter(self._requests.get, None))
        threading.Thread(target=self._read, name="updates", daemon=True).start()

    def pull(self, timeout_s: float) -> pb.Update | grpc.RpcError | None:
        """Ask, unless an earlier request still stands, and wait. None is silence."""
        if not self._waiting:
            self.asked_s, self._waiting = time.monotonic(), True
            self._requests.put(pb.UpdateRequest())
        with suppress(Empty):
            answer = self._answers.get(timeout=timeout_s)
            self._waiting = False
            return answer
        return None

    def close(self) -> None:
        self._call.cancel()
        self._requests.put(None)

    def _read(self) -> None:
        try:
            for message in self._call:
                self._answers.put(message)
        except grpc.RpcError as error:
            error.__traceback__ = None  # It would keep the last message alive in a cycle.
        self._answers.put(self._call)  # A finished call is its own error.
