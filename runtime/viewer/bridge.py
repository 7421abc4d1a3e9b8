"""The page's three conversations, each passed on to the daemon."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from websockets.sync.server import ServerConnection

from ...errors import LiveCbctError
from ...proto import Client, Update, pb

_CALLS: dict[str, Callable[..., Message]] = {
    method.__name__: method
    for method in (
        Client.status,
        Client.confirm_volume,
        Client.set_keyframe,
        Client.set_sweep,
        Client.tare,
        Client.set_target,
        Client.check_known_point,
        Client.run_lc2,
        Client.accept_lc2,
        Client.undo_lc2,
        Client.set_recording,
        Client.end_case,
    )
}
# Widest items first, so that each array starts on a multiple of its item size.
_IMAGES = ("field_grid_mm", "stiffness_grid", "slice_hu", "rigid_slice_hu", "ultrasound", "support")


def stream(page: ServerConnection, client: Client) -> None:
    """Answer each message with an update: the page pulls, as any client does."""
    updates = client.updates()
    for _ in page:
        asked_s = time.monotonic()
        update = next(updates, None)
        if update is None:
            return
        page.send(_packed(update, time.monotonic() - asked_s, client.max_age_s))


def call(page: ServerConnection, client: Client) -> None:
    name, *arguments = json.loads(page.recv())
    _reply(page, lambda: _CALLS[name](client, *arguments))


def upload(page: ServerConnection, client: Client) -> None:
    """Pass files on as they come. The page sends a chunk for each request, and so sees progress."""
    sizes, series = json.loads(page.recv())

    def chunks() -> Iterator[pb.VolumeChunk]:
        yield pb.VolumeChunk(header=pb.VolumeHeader(total_bytes=sum(sizes), series=series))
        for index, size in enumerate(sizes):
            offset = 0
            while offset < size:
                page.send(json.dumps({"send": [index, offset]}))
                data = page.recv(decode=False)
                if not data:  # The file has shrunk; the daemon refuses a short upload.
                    return
                offset += len(data)
                yield pb.VolumeChunk(file_index=index, data=data)

    _reply(page, lambda: client.upload(chunks()))


def _reply(page: ServerConnection, command: Callable[[], Message]) -> None:
    try:
        reply = MessageToDict(
            command(), always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    except LiveCbctError as error:
        page.send(json.dumps({"error": str(error)}))
    else:
        page.send(json.dumps({"reply": reply}))


def _packed(update: Update, held_s: float, max_age_s: float) -> bytes:
    """The length of a JSON header, the header, and the raw images that it lists."""
    header: dict[str, Any] = dict(vars(update), state=update.state.name)
    images = {name: image for name in _IMAGES if (image := header.pop(name)) is not None}
    header.update(
        held_s=held_s,
        max_age_s=max_age_s,
        targets=[vars(target) for target in update.targets],
        images=[(name, image.dtype.name, image.shape) for name, image in images.items()],
    )
    text = json.dumps(header, default=np.ndarray.tolist).encode()
    text += b" " * (-len(text) % 4)
    parts = (image.data for image in images.values())
    return b"".join((len(text).to_bytes(4, "little"), text, *parts))
