import signal
import socket
import time

import numpy as np
import pyigtl
import pytest

from livecbct.calibration.geometry.rigid import rigid
from livecbct.drivers.emulators.pose import PoseEmulator
from livecbct.drivers.igtl.input import PoseReader
from livecbct.drivers.igtl.messages import Message, Parser, transform_content
from livecbct.drivers.igtl.settings import InputSettings
from livecbct.drivers.pose import pose_source
from support.devices import MS, running
from support.waiting import wait_until

PROBE, MARKER = rigid((0.3, 0, 1), (10, 20, 30)), rigid((0, 1, 0), (5, 0, 0))


def settings_of(**table):
    usual = {"kind": "openigtlink", "host": "127.0.0.1", "probe": "Probe", "axes": "LPS"}
    return InputSettings(**usual | table)


def transform(name, matrix, stamp_ms=0, **metadata):
    return Message("TRANSFORM", name, stamp_ms * MS, transform_content(matrix), metadata)


def test_ras_is_turned_to_lps_and_a_long_name_is_matched_as_plus_cuts_it():
    reader = PoseReader(settings_of(axes="RAS", probe="TransducerToReference"), 0)
    (sample,) = reader([transform("TransducerToReferenc", PROBE)], 1)
    assert sample.reference_from_probe[:3, 3] == pytest.approx([-10, -20, 30])


def test_a_patient_marker_cancels_motion_of_the_table_or_the_camera():
    reader, bump = PoseReader(settings_of(reference="Marker"), 0), rigid((0, 0.2, 0), (9, 9, 9))
    messages = [transform("Marker", MARKER, 1)]  # Its partner came before we connected.
    messages += [transform("Probe", bump @ PROBE, 21), transform("Marker", bump @ MARKER, 21)]
    (sample,) = reader(messages, MS)
    expected = np.linalg.inv(MARKER) @ PROBE
    np.testing.assert_allclose(sample.reference_from_probe, expected, atol=1e-4)
    assert "no Marker arrives" in reader([transform("Probe", PROBE, 41)], 900 * MS)[0].reason


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (transform("Probe", np.eye(4)), "Probe is not tracked"),
        (transform("Probe", PROBE, TransformStatus="MISSING"), "Probe is not tracked"),
        (transform("Probe", PROBE * np.nan), "not finite"),
        (transform("Probe", PROBE * 0.1), "scales"),
        (transform("Stylus", PROBE), "(it sends Stylus)"),
        (Message("STATUS", "PlusServer", 0, b""), "no Probe arrives"),
    ],
)
def test_invalid_poses_and_keep_alives_are_not_a_pose_and_the_tool_is_named(message, cause):
    source, reader = pose_source(settings_of()), PoseReader(settings_of(), 0)
    for time_ns in range(0, 1000 * MS, 50 * MS):
        source.deliver(reader([message], time_ns))
        assert not source.status(time_ns).live
    assert cause in source.at(900 * MS).reason


def test_poses_from_a_pyigtl_server(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pyigtl would take over SIGINT.
    server = pyigtl.OpenIGTLinkServer(port=0)
    try:
        with running(pose_source(settings_of(port=server.server_address[1]))) as source:

            def arrived():
                server.send_message(pyigtl.TransformMessage(PROBE, device_name="Probe"), wait=False)
                return source.buffer.newest()

            np.testing.assert_allclose(wait_until(arrived).reference_from_probe, PROBE, atol=1e-6)
    finally:
        server.stop()


def test_it_speaks_version_2_and_asks_for_tdata():
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = settings_of(port=server.getsockname()[1], request_tdata=True)
        with running(pose_source(settings)), server.accept()[0] as peer:
            heard = peer.recv(58 + 14 + 58 + 36, socket.MSG_WAITALL)
    assert heard[:2] == b"\0\2"
    assert Parser({"STT_TDATA"})(heard)[1].content == b"\0\0\0\x0a" + bytes(32)


def test_a_hidden_marker_a_clock_step_silence_and_a_pulled_cable_are_survived():
    pose = [PROBE]
    with (
        PoseEmulator(lambda: pose[0]) as tracker,
        running(pose_source(InputSettings(**tracker.settings))) as source,
    ):

        def resumes():
            since_ns = time.monotonic_ns()
            wait_until(lambda: source.status().live and source.buffer.newest().time_ns > since_ns)
            assert source.buffer.newest().time_ns <= time.monotonic_ns()

        resumes()
        pose[0] = None
        wait_until(lambda: "is not tracked" in source.status().reason)
        pose[0] = PROBE
        for tracker.clock_offset_s in (3600, -3600):
            resumes()
            resumes()
        tracker.silent = True
        wait_until(lambda: "is silent" in source.status().reason)
        tracker.silent = False
        resumes()
        tracker.unplug()
        wait_until(lambda: "cannot be reached" in source.status().reason)
        tracker.plug()
        resumes()
