"""Poses from a tracker, a robot, PlusServer or 3D Slicer."""

import socket
import struct
import time
from collections.abc import Iterable

import numpy as np

from ...arrays import Array
from ...calibration.geometry.rigid import checked_rigid
from ...errors import DeviceError, InputError
from ..clocks import NS_PER_MS, ForeignClock
from ..pose_checks import checked_pose
from ..samples import Missing, PoseSample
from ..source import Stream
from .messages import LPS_FROM_RAS, NAME_BYTES, POSE_TYPES, Message, Parser, pack, poses_in
from .settings import InputSettings

_CONNECT_S = 0.5
_READ_S = 0.1
# A pulled cable closes nothing, and TCP would take minutes to notice it.
_SILENT_S = 1.2
_SAME_MOMENT_NS = 10 * NS_PER_MS
_ABSENT_NS = 300 * NS_PER_MS
_TDATA_PERIOD_MS = 10
_NAMES_SHOWN = 8


class PoseReader:
    """Messages to samples: picks the named tools, and relates the probe to the reference."""

    def __init__(self, settings: InputSettings, now_ns: int) -> None:
        self._settings = settings
        self._tools = [name for name in (settings.probe, settings.reference) if name]
        self._clock = ForeignClock()
        self._waiting: dict[str, tuple[int, Array | Missing]] = {}
        self._others: set[str] = set()
        self._reported_ns = now_ns

    def __call__(
        self, messages: Iterable[Message | Missing], arrival_ns: int
    ) -> list[PoseSample | Missing]:
        found: list[PoseSample | Missing] = []
        for message in messages:
            if isinstance(message, Missing):
                found.append(message)
                continue
            self._collect(message, message.stamp_ns or arrival_ns)
            if (matrix := self._pair()) is not None:
                name, stamp_ns = self._settings.probe, message.stamp_ns
                found.append(checked_pose(matrix, name, self._clock, stamp_ns, arrival_ns))
        if found:
            self._reported_ns = arrival_ns
        elif arrival_ns - self._reported_ns > _ABSENT_NS:
            self._reported_ns = arrival_ns
            found.append(self._absence())
        return found

    def _collect(self, message: Message, moment_ns: int) -> None:
        poses = poses_in(message)
        for tool in self._tools:
            if (matrix := poses.pop(tool[:NAME_BYTES], None)) is not None:
                self._waiting[tool] = moment_ns, _usable(tool, matrix, message)
        if len(self._others) < _NAMES_SHOWN:
            self._others.update(list(poses)[:_NAMES_SHOWN])

    def _pair(self) -> Array | Missing | None:
        if len(self._waiting) < len(self._tools):
            return None
        probe_ns, probe = self._waiting[self._tools[0]]
        reference_ns, reference = self._waiting[self._tools[-1]]
        if abs(probe_ns - reference_ns) > _SAME_MOMENT_NS:
            return None
        self._waiting.clear()
        if isinstance(probe, Missing):
            return probe
        if isinstance(reference, Missing):
            return reference
        if self._settings.reference:
            probe = np.linalg.inv(reference) @ probe
        return LPS_FROM_RAS @ probe if self._settings.axes == "RAS" else probe

    def _absence(self) -> Missing:
        absent = [tool for tool in self._tools if tool not in self._waiting]
        if not absent:
            return Missing(f"{' and '.join(self._tools)} are not stamped with the same time")
        others = f" (it sends {', '.join(sorted(self._others))})" if self._others else ""
        return Missing(f"no {' or '.join(absent)} arrives{others}; check its marker and its name")


def _usable(tool: str, matrix: Array, message: Message) -> Array | Missing:
    # In header version 1, an exact identity is PlusServer's only sign of a lost tool.
    status = message.metadata.get("TransformStatus")
    if status not in (None, "OK") or (status is None and np.array_equal(matrix, np.eye(4))):
        return Missing(f"{tool} is not tracked; check that its marker is in view")
    try:
        return checked_rigid(matrix, tool)
    except InputError as error:
        return Missing(str(error))


def read_poses(settings: InputSettings) -> Stream[PoseSample]:
    address = f"{settings.host}:{settings.port}"
    try:
        with socket.create_connection((settings.host, settings.port), _CONNECT_S) as peer:
            peer.settimeout(_READ_S)
            # PlusServer sends a tool's status only to clients that have spoken version 2.
            peer.sendall(pack(Message("GET_STATUS", "livecbct", 0, b""), version=2))
            if settings.request_tdata:
                request = struct.pack(">I32x", _TDATA_PERIOD_MS)
                peer.sendall(pack(Message("STT_TDATA", "livecbct", 0, request)))
            parser, reader = Parser(POSE_TYPES), PoseReader(settings, time.monotonic_ns())
            heard_s = time.monotonic()
            while time.monotonic() - heard_s < _SILENT_S:
                try:
                    received = peer.recv(1 << 18)
                except TimeoutError:
                    yield ()
                    continue
                if not received:
                    raise DeviceError(f"lost: {address} closed the connection")
                heard_s = time.monotonic()
                yield reader(parser(received), time.monotonic_ns())
            raise DeviceError(f"lost: {address} is silent; check the marker and the network")
    except OSError as error:
        raise DeviceError(f"lost: {address} cannot be reached: {error}") from error
