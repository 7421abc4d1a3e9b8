import socket
import time
from contextlib import ExitStack

import numpy as np
import pyigtl
import pytest
from pydantic import ValidationError

from livecbct.calibration.geometry.rigid import rigid
from livecbct.drivers.igtl.output import BLANK_HU, SLICE_NAME, STATE_NAME, SliceOutput
from livecbct.drivers.igtl.server import MAX_PEERS
from livecbct.drivers.igtl.settings import OutputSettings
from support.devices import running
from support.waiting import wait_until

SLICE = np.random.default_rng(0).integers(-1000, 2000, (300, 400), np.int16)
LPS_FROM_PIXEL = rigid((0.4, -0.7, 0.2), (12, -34, 56)) @ np.diag([0.3, 0.5, 1, 1])


@pytest.fixture
def output():
    with running(SliceOutput(OutputSettings(peers=["127.0.0.1"], port=0))) as output:
        yield output


def connect(output, **options):
    return socket.create_connection(("127.0.0.1", output.port), 20, **options)


class Viewer:
    """Keeps the last message of each name, as 3D Slicer does. pyigtl decodes them."""

    def __init__(self, output):
        self.file, self.shown = connect(output).makefile("rb"), {}

    def until(self, state, before=lambda: None):
        def seen():
            before()
            for _ in range(2):
                fields = pyigtl.MessageBase.parse_header(raw := self.file.read(58))
                body = self.file.read(fields["body_size"])
                assert pyigtl.messages.CRC64(body) == int.from_bytes(raw[50:], "big")
                message = pyigtl.MessageBase.create_message(fields["message_type"])
                message.unpack(fields, body)
                self.shown[message.device_name] = message
            return self.shown[STATE_NAME].string.startswith(state)

        wait_until(seen)
        return self.shown[SLICE_NAME].image


def deformed(output):
    return lambda: output.publish("DEFORMED", "", SLICE, LPS_FROM_PIXEL)


def test_a_pyigtl_client_gets_each_pixel_at_its_place_in_ras(output):
    client = pyigtl.OpenIGTLinkClient("127.0.0.1", output.port)

    def received():
        deformed(output)()
        message = client.wait_for_message(SLICE_NAME, 0.05)
        return message if message and message.image.size > 4 else None

    try:
        message = wait_until(received)
    finally:
        client.stop()
    np.testing.assert_array_equal(message.image, SLICE[None])
    assert message.world_coordinate_system == "ras"
    corners = np.array([[0, 0, 0, 1], [399, 0, 0, 1], [0, 299, 0, 1]]).T
    expected = np.diag([-1, -1, 1, 1]) @ LPS_FROM_PIXEL @ corners
    np.testing.assert_allclose(message.ijk_to_world_matrix @ corners, expected, atol=1e-3)


def test_another_state_silence_and_stopping_each_blank_the_slice(output):
    viewer = Viewer(output)
    assert (viewer.until("INVALID") == BLANK_HU).all()
    for state, event in [
        ("RIGID_ONLY: tilted", lambda: output.publish("RIGID_ONLY", "tilted", SLICE, np.eye(4))),
        ("INVALID: the daemon has produced nothing recent", lambda: None),
        ("INVALID: the daemon has stopped", output.stop),
    ]:
        assert viewer.until("DEFORMED", deformed(output)).size == SLICE.size
        assert (viewer.until(state, event) == BLANK_HU).all()


def test_a_late_joiner_is_not_shown_an_old_slice(output):
    deformed(output)()
    time.sleep(0.45)
    assert (Viewer(output).until("") == BLANK_HU).all()


def test_a_stalled_peer_is_cut_off_and_delays_nobody(output):
    with connect(output) as stalled:
        viewer = Viewer(output)

        def cut_off():
            viewer.until("DEFORMED", deformed(output))
            return stalled.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

        assert wait_until(cut_off)


def test_only_named_peers_get_anything():
    with pytest.raises(ValidationError, match="peers"):
        OutputSettings(peers=[])
    with running(SliceOutput(OutputSettings(peers=["127.0.0.2"], port=0))) as output:
        with connect(output) as stranger:
            assert stranger.recv(1) == b""
        with connect(output, source_address=("127.0.0.2", 0)) as named:
            assert named.recv(1)


def test_peers_are_limited(output):
    with ExitStack() as stack:
        peers = [stack.enter_context(connect(output)) for _ in range(MAX_PEERS + 1)]
        assert [bool(peer.recv(1)) for peer in peers] == [True] * MAX_PEERS + [False]
