"""Writes a recording on its own thread. Nothing that the disk does can hold up the caller."""

import logging
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ...errors import DeviceError
from .recording_pb2 import Gap, Header
from .schema import Event
from .writer import EventWriter

log = logging.getLogger(__name__)

_SYNC_EVERY_S = 0.4
# About a second of frames, samples and updates.
_MAX_BACKLOG = 96
_GAP_WARNING_S = 5.0


class Recorder:
    """Never replaces a file. When the disk fills or fails, it stops, and `problem` says so."""

    def __init__(self, path: Path, min_free_mb: int, make_header: Callable[[], Header]) -> None:
        self._path, self._min_free_mb = path, min_free_mb
        self._backlog: deque[tuple[int, Callable[[], Event]]] = deque()
        self._backlog.append((time.monotonic_ns(), make_header))
        self._changed = threading.Condition()
        self._closing = False
        self._missed = 0
        self._missed_s = -_GAP_WARNING_S
        self._low_disk = self._failure = ""
        self._opened = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    @property
    def active(self) -> bool:
        return not self._closing

    @property
    def problem(self) -> str:
        is_slow = time.monotonic() - self._missed_s < _GAP_WARNING_S
        slow = "the disk is too slow: the recording has gaps" if is_slow else ""
        return self._failure or slow or self._low_disk

    def wait_until_open(self, timeout_s: float) -> None:
        if not self._opened.wait(timeout_s):
            raise DeviceError("the recording's disk does not answer")
        if self._failure:
            raise DeviceError(self._failure)

    def add(self, make: Callable[[], Event], essential: bool = False) -> None:
        """`make` runs on the recorder's thread. Under a backlog, only the essential is kept."""
        with self._changed:
            if self._closing:
                return
            if len(self._backlog) >= _MAX_BACKLOG and not essential:
                self._missed += 1
                self._missed_s = time.monotonic()
                return
            self._mark_gap()
            self._backlog.append((time.monotonic_ns(), make))
            self._changed.notify()

    def close(self) -> None:
        """Returns at once. The backlog is still written."""
        with self._changed:
            self._mark_gap()
            self._closing = True
            self._changed.notify()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _mark_gap(self) -> None:
        if self._missed:
            gap, self._missed = Gap(messages=self._missed), 0
            self._backlog.append((time.monotonic_ns(), lambda: gap))

    def _run(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._has_room():
                descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640)
                with os.fdopen(descriptor, "wb") as file:
                    self._opened.set()
                    self._write(file)
        except OSError as error:
            self._fail(error.strerror or type(error).__name__)
        except Exception as error:
            log.exception("the recorder failed")
            self._fail(f"internal error ({type(error).__name__})")
        finally:
            self._opened.set()

    def _write(self, file: IO[bytes]) -> None:
        writer = EventWriter(file)
        sync_s = 0.0
        while True:
            with self._changed:
                due_in_s = sync_s - time.monotonic()
                self._changed.wait_for(lambda: self._backlog or self._closing, due_in_s)
                if self._closing and not self._backlog:
                    break
                entry = self._backlog.popleft() if self._backlog else None
            if entry:
                writer.write(entry[0], entry[1]())
            if time.monotonic() >= sync_s:
                writer.flush()
                os.fsync(file.fileno())
                sync_s = time.monotonic() + _SYNC_EVERY_S
                self._has_room()
        writer.finish()
        file.flush()
        os.fsync(file.fileno())

    def _has_room(self) -> bool:
        free_mb = shutil.disk_usage(self._path.parent).free / 1e6
        is_low = free_mb < 2 * self._min_free_mb
        self._low_disk = "the recording's disk is nearly full" if is_low else ""
        if free_mb < self._min_free_mb:
            self._fail(f"the disk is full, with under {self._min_free_mb} MB free")
        return not self._failure

    def _fail(self, cause: str) -> None:
        with self._changed:
            self._failure = f"not recording: {cause}"
            self._closing = True
            self._backlog.clear()
        log.warning("%s", self._failure)
