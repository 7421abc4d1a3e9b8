"""Every driver against its emulator, over a pty."""

import os
import socket
import struct
import threading
import time

import pytest
from can.interfaces.socketcan import socketcan

from livecbct.drivers.emulators.force import KINDS, ForceEmulator
from livecbct.drivers.emulators.sensors import NetCanOem
from livecbct.drivers.emulators.wires import Packet, Pty
from livecbct.drivers.force import text
from livecbct.drivers.force.source import force_source
from livecbct.drivers.samples import Missing
from support.devices import MS, force_settings, running
from support.waiting import wait_until

WRENCH = (1.25, -2.5, -10, 0.015, -0.12, 0.003)


@pytest.fixture(scope="module", params=KINDS)
def rig(request, tmp_path_factory):
    port = tmp_path_factory.mktemp(request.param) / "force"
    with (
        ForceEmulator(request.param, lambda: WRENCH, port) as sensor,
        running(force_source(force_settings(**sensor.settings))) as source,
    ):
        yield sensor, source


@pytest.fixture
def source(rig):
    """Each test starts from a live source, and must leave one that has made no wrong force."""
    sensor, source = rig
    wait_until(lambda: source.status().live)
    yield source
    sensor.noise, sensor.saturated, sensor.silent = 0, False, False
    sensor.plug()
    since_ns = time.monotonic_ns()
    wait_until(lambda: source.status().live and source.buffer.newest().time_ns > since_ns)
    expected = (0, 0, -10, 0, 0, 0) if sensor.settings["kind"] == "text" else WRENCH
    for wrench in {s.wrench for s in source.buffer.between(0, 2**63) if not s.fault}:
        assert wrench[:3] == pytest.approx(expected[:3], abs=0.01)
        assert wrench[3:] == pytest.approx(expected[3:], abs=0.001)


def test_noise_is_counted_and_never_becomes_a_force(rig, source):
    before = source.status()
    rig[0].noise = 0.3
    wait_until(lambda: source.status().rejected > before.rejected + 4)
    wait_until(lambda: source.status().received > before.received + 4)


def test_overload_is_flagged(rig, source):
    rig[0].saturated = True
    wait_until(lambda: "saturated" in source.status().reason)
    assert "saturated" in source.at(source.buffer.newest().time_ns).reason


def test_silence_is_stale_within_100_ms_and_the_port_is_reopened(rig, source):
    failures = source.status().failures
    rig[0].silent = True
    wait_until(lambda: source.status().failures > failures)
    later_ns = source.buffer.newest().time_ns + 100 * MS
    assert not source.status(later_ns).live
    assert isinstance(source.at(later_ns), Missing)


def test_unplugging_names_the_port(rig, source):
    rig[0].unplug()
    settings = rig[0].settings
    wait_until(lambda: settings.get("port", settings.get("channel")) in source.status().reason)


def test_a_sensor_that_is_already_streaming_is_taken_over_but_never_shared(tmp_path):
    with ForceEmulator("robotiq", lambda: WRENCH, tmp_path / "force") as sensor:
        first, second = (force_source(force_settings(**sensor.settings)) for _ in range(2))
        with running(first):
            wait_until(lambda: first.status().live)
            with running(second):
                wait_until(lambda: "in use by another program" in second.status().reason)
                first.stop()
                wait_until(lambda: second.status().live)


def test_an_emulator_on_an_existing_serial_port(tmp_path):
    """A null-modem cable, made of two ptys."""
    ends = [Pty(tmp_path / name) for name in ("rig", "jetson")]
    with ForceEmulator("bota", lambda: WRENCH, tmp_path / "rig", real=True) as sensor:
        settings = force_settings(**sensor.settings | {"port": tmp_path / "jetson"})
        with running(force_source(settings)) as source:

            def relayed():
                for near, far in (ends, ends[::-1]):
                    far.write(near.read(0))
                return source.buffer.newest()

            assert wait_until(relayed).wrench == pytest.approx(WRENCH)
    for end in ends:
        end.close()


def test_python_cans_socketcan_backend_with_an_error_frame_on_the_sensors_id(monkeypatch):
    """A datagram pair stands in for the kernel's CAN socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)

    class CanSocket(socket.socket):
        def setsockopt(self, level, *option):
            if level == socket.SOL_SOCKET:
                super().setsockopt(level, *option)

        def bind(self, address):
            assert address == ("can0",)

    monkeypatch.setattr(
        socketcan, "create_socket", lambda: CanSocket(fileno=os.dup(theirs.fileno()))
    )
    board, frame = NetCanOem(lambda: WRENCH, 100), struct.Struct("=IB3x8s")
    with ours, theirs, running(force_source(force_settings(kind="netcanoem"))) as source:
        while not source.buffer.newest():
            can_id, length, data = frame.unpack(ours.recv(frame.size))
            for answer in board.hear(Packet(data[:length], can_id)):
                ours.send(frame.pack(answer.can_id, len(answer.data), answer.data))
                ours.send(frame.pack(socket.CAN_ERR_FLAG | 0x200, 8, bytes(8)))
    assert source.buffer.newest().wrench == pytest.approx(WRENCH, abs=0.01)


def test_a_line_that_was_under_way_when_the_port_opened_is_not_a_force(tmp_path):
    wire = Pty(tmp_path / "cell")
    table = {"port": tmp_path / "cell", "baud": 9600, "rate_hz": 5, "range_n": 50, "unit": "N"}

    def sent_and_read():
        wire.write([Packet(b"2.5\n12.5\n")])
        time.sleep(0.05)
        return found

    found, readings = [], text.read(force_settings(kind="text", **table))
    reader = threading.Thread(target=lambda: found.extend(next(filter(None, readings))))
    reader.start()
    wait_until(sent_and_read)
    reader.join()
    readings.close()
    wire.close()
    assert found[0].wrench[2] == 12.5
