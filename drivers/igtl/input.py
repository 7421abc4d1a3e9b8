"""Poses from a tracker, a robot, PlusServer or 3D Slicer."""

import socket
import struct
import time
from collections.abc import Iterable

import numpy as np

from ...arrays import Array
from ...errors import DeviceError
from ..clocks import NS_PER_MS
from ..samples import Missing, PoseSample
from ..source import Stream
from ..tools import Tools, checked_pose
from .messages import LPS_FROM_RAS, NAME_BYTES, POSE_TYPES, Message, Parser, pack, poses_in
from .settings import InputSettings

_CONNECT_S = 0.5
_READ_S = 0.1
# A pulled cable closes nothing, and TCP would take minutes to notice it.
_SILENT_S = 1.2
_ABSENT_NS = 300 * NS_PER_MS
_TDATA_PERIOD_MS = 10
_NAMES_SHOWN = 8


class PoseReader:
    """Messages to samples of the named tools. Traffic without them is reported, now and then."""

    def __init__(self, settings: InputSettings, now_ns: int) -> None:
        turn = LPS_FROM_RAS if settings.axes == "RAS" else None
        self._tools = Tools(settings.probe, settings.reference, turn)
        self._others: set[str] = set()
        self._reported_ns = now_ns

    def __call__(
        self, messages: Iterable[Message | Missing], arrival_ns: int
    ) -> list[PoseSample | Missing]:
        found: list[PoseSample | Missing] = []
        for message in messages:
            if isinstance(message, Missing):
                found.append(message)
            else:
                found += self._tools.add(self._pick(message), message.stamp_ns, arrival_ns)
        if not found and arrival_ns - self._reported_ns > _ABSENT_NS:
            others = f" (it sends {', '.join(sorted(self._others))})" if self._others else ""
            found.append(Missing(self._tools.absence() + others))
        if found:
            self._reported_ns = arrival_ns
        return found

    def _pick(self, message: Message) -> dict[str, Array | Missing]:
        poses, picked = poses_in(message), {}
        status = message.metadata.get("TransformStatus")
        for tool in self._tools.names:
            if (matrix := poses.pop(tool[:NAME_BYTES], None)) is not None:
                # Without a status, an exact identity is PlusServer's only sign of a lost tool.
                seen = status == "OK" if status else not np.array_equal(matrix, np.eye(4))
                picked[tool] = checked_pose(tool, matrix if seen else None)
        if len(self._others) < _NAMES_SHOWN:
            self._others.update(list(poses)[:_NAMES_SHOWN])
        return picked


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
