"""A CAN bus, as every CAN sensor uses it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import can

from ...errors import DeviceError
from ..samples import Missing
from .readings import Reading, Readings
from .settings import CanSettings

_BUS_OFF = 0x40
_POLL_ANSWER_S = 0.04


class CanLink:
    def __init__(self, bus: can.BusABC) -> None:
        self._bus = bus

    def send(self, can_id: int, data: bytes = b"") -> None:
        self._bus.send(can.Message(arbitration_id=can_id, data=data, is_extended_id=False), 0.1)

    def receive(self, timeout_s: float) -> Iterator[can.Message]:
        """Data frames until the time is up, and then those that are already waiting."""
        deadline_s = time.monotonic() + timeout_s
        # Bounded, so that a flooded bus cannot hold the reader here.
        for _ in range(1024):
            message = self._bus.recv(max(0.0, deadline_s - time.monotonic()))
            if message is None:
                return
            # An error frame's id is a set of flags, which can equal a sensor's id.
            if message.is_error_frame:
                if message.arbitration_id & _BUS_OFF:
                    raise DeviceError("the bus is off; check its bit rate and termination")
            elif not message.is_remote_frame:
                yield message

    def ask(
        self, can_id: int, data: bytes, reply_sizes: Mapping[int, int], timeout_s: float
    ) -> bytes | None:
        """The replies joined, if they all come, in the order and sizes given by id."""
        for _ in self.receive(0):
            pass  # Late answers to an earlier request.
        self.send(can_id, data)
        order, parts = list(reply_sizes), list[bytes]()
        for message in self.receive(timeout_s):
            reply_id = message.arbitration_id
            if message.is_extended_id or reply_id not in reply_sizes:
                continue
            if reply_id == order[0]:
                parts.clear()
            if reply_id != order[len(parts)] or len(message.data) != reply_sizes[reply_id]:
                parts.clear()
                continue
            parts.append(bytes(message.data))
            if len(parts) == len(order):
                return b"".join(parts)
        return None

    def poll(
        self,
        can_id: int,
        data: bytes,
        reply_sizes: Mapping[int, int],
        decode: Callable[[bytes], Reading],
        rate_hz: float,
    ) -> Readings:
        """One request is outstanding at a time: replies do not say which they answer."""
        due_s = time.monotonic()
        while True:
            reply = self.ask(can_id, data, reply_sizes, _POLL_ANSWER_S)
            if reply is None:
                yield [Missing("lost: it does not answer; check the cable and base_id")]
            else:
                yield [decode(reply)]
            now_s = time.monotonic()
            due_s = max(due_s + 1 / rate_hz, now_s)
            time.sleep(due_s - now_s)


@contextmanager
def open_can(settings: CanSettings) -> Iterator[CanLink]:
    try:
        if settings.interface == "slcan":
            bus = can.Bus(
                settings.channel, "slcan", ignore_config=True,
                bitrate=settings.bitrate_bps, sleep_after_open=0,
            )  # fmt: skip
        else:
            bus = can.Bus(settings.channel, "socketcan", ignore_config=True)
    except (can.CanError, OSError) as error:
        raise DeviceError(f"{settings.channel} cannot be opened: {error}") from error
    try:
        yield CanLink(bus)
    except (can.CanError, OSError) as error:
        raise DeviceError(f"{settings.channel} was lost; check that it is up: {error}") from error
    finally:
        with suppress(can.CanError, OSError):  # An adapter that is gone cannot be told to close.
            bus.shutdown()
