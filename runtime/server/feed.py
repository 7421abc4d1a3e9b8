"""The newest update, for any number of readers. Publishing never waits for one."""

import threading
import time
from collections.abc import Callable

from ...proto import Update, encode_update, pb
from ...proto.subscription import MAX_AGE_S


class Publication:
    """An update, encoded by the first reader that wants it."""

    def __init__(self, update: Update) -> None:
        self.update = update
        self._published_s = time.monotonic()
        self._message: pb.Update | None = None
        self._encoding = threading.Lock()

    @property
    def is_current(self) -> bool:
        return time.monotonic() - self._published_s <= MAX_AGE_S

    def message(self, asked_s: float) -> pb.Update:
        """One reader's copy, with its age as of now."""
        with self._encoding:
            if self._message is None:
                self._message = encode_update(self.update)
        message = pb.Update()
        message.CopyFrom(self._message)
        now_s = time.monotonic()
        message.age_s += now_s - self._published_s
        message.held_s = now_s - asked_s
        return message


class Feed:
    def __init__(self) -> None:
        self.newest: Publication | None = None
        self._changed = threading.Condition()

    def publish(self, update: Update) -> None:
        with self._changed:
            self.newest = Publication(update)
            self._changed.notify_all()

    def wake(self) -> None:
        """Have the readers look again at whether they still want an update."""
        with self._changed:
            self._changed.notify_all()

    def after(self, last: Publication | None, wanted: Callable[[], bool]) -> Publication | None:
        """Wait for a current update other than `last`. None once it is no longer `wanted`."""
        with self._changed:
            while wanted():
                if self.newest is not last and self.newest is not None and self.newest.is_current:
                    return self.newest
                self._changed.wait()
        return None
