import asyncio
import inspect
import socket
import threading
import time

import numpy as np
import pytest

from livecbct.errors import DeviceError, InputError
from livecbct.proto import AsyncClient, Client, Pose, State, Support, encode_update, pb
from livecbct.proto.subscription import subscribe
from support.stand_in_daemon import SHIFT_MM, first, picture, serving


@pytest.fixture
def daemon():
    with serving() as daemon:
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.address) as client:
        yield client


def test_updates_are_arrays_in_order(daemon, client):
    updates = client.updates()
    one, two = first(updates, State.DEFORMED), first(updates, State.DEFORMED)
    assert two.sequence > one.sequence
    assert np.array_equal(two.slice_hu, daemon.update.slice_hu)
    assert np.allclose(two.field_mm, -SHIFT_MM)
    assert 0 < two.age_s <= client.max_age_s


def test_silence_becomes_invalid_and_the_stream_resumes(daemon, client):
    updates = client.updates()
    first(updates, State.DEFORMED)
    daemon.update = None
    silent = first(updates, State.INVALID)
    assert "silent" in silent.reason
    assert silent.slice_hu is None and silent.ultrasound is None and not silent.targets
    daemon.update = picture()
    first(updates, State.DEFORMED)


def test_an_old_frame_becomes_invalid(daemon, client):
    daemon.update = picture(age_s=0.6)
    time.sleep(0.1)
    old = next(update for update in client.updates() if "old" in update.reason)
    assert old.state is State.INVALID and old.slice_hu is None and old.age_s >= 0.6


@pytest.mark.parametrize("held_s, state", [(0.0, State.INVALID), (0.6, State.DEFORMED)])
def test_time_on_the_network_is_age_and_time_held_is_not(held_s, state):
    class LateCall:
        def __init__(self, requests):
            self.requests, self.cancel = requests, lambda: None

        def __iter__(self):
            for _ in self.requests:
                time.sleep(0.6)
                message = encode_update(picture(sequence=1))
                message.held_s = held_s
                yield message

    updates = subscribe(LateCall, "far", 0.45, threading.Event())
    assert next(update for update in updates if update.sequence).state is state


def test_a_slow_reader_gets_the_newest_frame(daemon, client):
    updates = client.updates()
    first(updates, State.DEFORMED)
    time.sleep(0.7)
    published = daemon.sequence
    assert first(updates, State.DEFORMED, limit=3).sequence >= published - 1


def test_the_client_outlives_a_restart():
    with serving() as daemon:
        client = Client(daemon.address)
        updates = client.updates()
        first(updates, State.DEFORMED)
    with client:
        assert first(updates, State.INVALID).slice_hu is None
        with pytest.raises(DeviceError, match=f"no connection to the daemon at {daemon.address}"):
            client.tare()
        with serving(port=daemon.port) as restarted:
            restarted.update = picture(boot_id="second")
            assert first(updates, State.DEFORMED).boot_id == "second"
            assert not restarted.calls


def test_a_port_that_never_answers_is_invalid():
    mute = socket.create_server(("127.0.0.1", 0))
    with mute, Client(f"127.0.0.1:{mute.getsockname()[1]}") as client:
        assert next(client.updates()).state is State.INVALID


def test_closing_ends_an_iteration_on_another_thread(client):
    started = threading.Event()
    reader = threading.Thread(target=lambda: [started.set() for _ in client.updates()])
    reader.start()
    assert started.wait(20)
    client.close()
    reader.join(20)
    assert not reader.is_alive()


def test_an_update_over_4_mib_reaches_a_default_client(daemon):
    daemon.update = picture(1536)
    assert encode_update(daemon.update).ByteSize() > 4 << 20
    with Client(daemon.address) as client:
        # The small picture that the stand-in starts with may still be the newest at first.
        shapes = (u.slice_hu.shape for u in client.updates() if u.state is State.DEFORMED)
        assert next(shape for shape in shapes if shape != (128, 128)) == (1536, 1536)


def test_points_map_both_ways(client):
    now_mm, support = client.to_now([[1, 2, 3], [4, 5, 6]])
    assert now_mm.tolist() == [[1, 5, 3], [4, 8, 6]]
    assert support.tolist() == [Support.MEASURED] * 2
    assert client.to_cbct([1, 5, 3])[0].tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match="shape"):
        client.to_now([[1, 2], [3, 4], [5, 6]])


def test_an_error_in_the_callers_poses_reaches_the_caller(client):
    def poses():
        yield Pose(np.eye(4))
        raise KeyError("robot")

    with pytest.raises(KeyError, match="robot"):
        client.push_poses(poses())


@pytest.mark.parametrize("address", ["", "http://localhost:1", "localhost:port", "::1", "a:1/b"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        Client(address)


def test_the_asyncio_client_streams_commands_and_cancels(daemon):
    async def main():
        async with AsyncClient(daemon.address) as client:
            async for update in client.updates():
                if update.state is State.DEFORMED:
                    break
            assert (await client.set_sweep(True)).state == pb.STATE_DEFORMED
            daemon.update, daemon.refusal = None, "in contact"
            with pytest.raises(InputError, match="in contact"):
                await client.tare()
            await asyncio.sleep(0.5)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(client.updates()), 0.01)

    asyncio.run(main())
    assert daemon.calls == [("set_sweep", True)]


def test_the_asyncio_client_has_every_method():
    names = [name for name in vars(Client) if not name.startswith("_") and name != "updates"]
    assert all(inspect.iscoroutinefunction(getattr(AsyncClient, name)) for name in names)
