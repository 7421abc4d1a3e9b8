import gc
import itertools

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from livecbct.errors import DeviceError, InputError
from livecbct.proto import Pose, State, encode_update, pb
from livecbct.runtime.server import Server, ServerSettings, feed
from livecbct.runtime.server.limits import MAX_MAPPED_POINTS
from support.stand_in_daemon import first, picture
from support.waiting import wait_until

NAME = "livecbct.v1.Guidance"


def test_health_and_reflection(channel):
    for service in ("", NAME):
        request = health_pb2.HealthCheckRequest(service=service)
        reply = health_pb2_grpc.HealthStub(channel).Check(request)
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    assert NAME in database.get_services()
    assert database.FindFileContainingSymbol(NAME).package == "livecbct.v1"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_second_daemon_cannot_share_the_port(daemon, host):
    with pytest.raises(DeviceError, match="another daemon"):
        Server(ServerSettings(host=host, port=daemon.port), daemon)


def test_each_command_reaches_the_daemon(daemon, client):
    client.confirm_volume("v")
    client.set_keyframe()
    client.set_sweep(True)
    client.tare()
    client.set_target("path", [[1, 2, 3], [4, 5, 6]], "v")
    client.set_target("path", [], "v")
    assert not client.check_known_point([1, 2, 3], 4, 5).passed
    client.accept_lc2(client.run_lc2().result_id)
    client.undo_lc2()
    client.set_recording(True)
    client.end_case()
    expected = [
        ("confirm_volume", "v"),
        ("set_keyframe", pb.BREATHING_PHASE_UNKNOWN),
        ("set_sweep", True),
        ("tare",),
        ("set_target", "path", np.array([[1, 2, 3], [4, 5, 6]]), "v"),
        ("set_target", "path", np.empty((0, 3)), "v"),
        ("check_known_point", np.array([1, 2, 3]), 4, 5),
        ("accept_lc2", "lc2-1"),
        ("undo_lc2",),
        ("set_recording", True),
        ("end_case",),
    ]
    np.testing.assert_equal(daemon.calls, expected)


def test_a_refusal_keeps_its_reason(daemon, stub):
    daemon.refusal = "the probe is in contact" + "é" * 20_000
    with pytest.raises(grpc.RpcError) as refusal:
        stub.Tare(pb.TareRequest())
    assert refusal.value.code() is grpc.StatusCode.FAILED_PRECONDITION
    assert refusal.value.details().startswith("the probe is in contact")


def test_poses_keep_their_time_and_a_hidden_tool_does_not_end_the_stream(daemon, client):
    poses = [Pose(np.eye(4), 0.0), Pose(np.full((4, 4), np.nan)), Pose(None, 7.5, "reference")]
    assert client.push_poses(poses) == 3
    expected = [("", np.eye(4), 0.0), ("", None, None), ("reference", None, 7.5)]
    np.testing.assert_equal([call[1:] for call in daemon.calls], expected)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda client: client.push_poses([Pose(np.diag([1, 1, -1, 1]))]), "mirrored"),
        (lambda client: client.push_poses([Pose(np.eye(3))]), "has 9 numbers"),
        (lambda client: client.push_poses([Pose(np.eye(4), np.inf)]), "time"),
        (lambda client: client.to_now([0, np.nan, 0]), "not finite"),
        (lambda client: client.to_now(np.zeros((MAX_MAPPED_POINTS + 1, 3))), "limit"),
        (lambda client: client.set_target("", [0, 0, 0], "v"), "name"),
        (lambda client: client.set_target("a\nb", [0, 0, 0], "v"), "printable"),
        (lambda client: client.set_target("a", np.zeros((1001, 3)), "v"), "limit"),
        (lambda client: client.check_known_point([0, 0, 0], np.nan, 0), "column"),
    ],
)
def test_bad_requests_never_reach_the_daemon(daemon, client, call, cause):
    with pytest.raises(InputError, match=cause):
        call(client)
    assert not daemon.calls


@pytest.mark.parametrize(
    "fields", [{"points_mm": [1, 2, 3]}, {"points_mm": [1], "direction": "DIRECTION_NOW_FROM_CBCT"}]
)
def test_mapping_needs_a_direction_and_whole_points(stub, fields):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.MapPoints(pb.MapPointsRequest(**fields))
    assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_an_oversized_request_is_refused(stub):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.ConfirmVolume(pb.ConfirmVolumeRequest(volume_id="x" * (17 << 20)))
    assert refusal.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_hung_daemon_has_no_good_status_and_no_picture(daemon, client):
    status = wait_until(lambda: (now := client.status()).state == pb.STATE_DEFORMED and now)
    assert status.provenance.boot_id == "boot" and status.volume.volume_id == "volume"
    daemon.update = None
    wait_until(lambda: client.status().state == pb.STATE_INVALID)
    assert next(client.updates()).sequence == 0


def test_a_client_that_never_reads_holds_up_nobody(daemon, client, stub):
    daemon.update = picture(512)
    stalled = stub.Updates(itertools.repeat(pb.UpdateRequest(), 1000))
    updates = client.updates()
    for _ in range(40):  # More than the transport's buffers hold.
        published = daemon.sequence
        assert first(updates, State.DEFORMED).sequence >= published - 1
    stalled.cancel()


def test_clients_share_one_encoding_and_are_limited(daemon, client, monkeypatch):
    encoded = []

    def counting(update):
        encoded.append(update.sequence)
        return encode_update(update)

    monkeypatch.setattr(feed, "encode_update", counting)
    streams = [client.updates() for _ in range(8)]
    for updates in streams * 2:
        first(updates, State.DEFORMED)
    assert len(encoded) == len(set(encoded))
    ninth = client.updates()
    assert any("limit of 8 clients" in update.reason for update in itertools.islice(ninth, 20))
    assert client.status().clients == 8
    streams.pop().close()
    first(ninth, State.DEFORMED)


def test_departed_clients_leave_no_picture_for_the_garbage_collector(daemon, client):
    def pictures():
        held = gc.get_objects()
        held += gc.get_referents(*held)  # The collector does not list messages themselves.
        return len({id(item) for item in held if type(item) in (pb.Update, feed.Publication)})

    gc.collect()
    gc.disable()
    try:
        before = pictures()
        for _ in range(12):
            first(client.updates(), State.DEFORMED)
        wait_until(lambda: client.status().clients == 0)
        wait_until(lambda: pictures() <= before + 2, timeout_s=5)
    finally:
        gc.enable()


def test_a_client_that_leaves_while_waiting_frees_its_seat(daemon, client, stub):
    daemon.update = None
    waiting = stub.Updates(itertools.repeat(pb.UpdateRequest(), 1000))
    wait_until(lambda: client.status().clients == 1)
    waiting.cancel()
    wait_until(lambda: client.status().clients == 0)
