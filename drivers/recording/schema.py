"""The recording's topics, and their protobuf schemas as MCAP stores them."""

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from .recording_pb2 import DESCRIPTOR, Command, Frame, Gap, Header, Samples, Sent

VERSION = 1

Event = Header | Frame | Samples | Command | Sent | Gap

TOPICS: dict[str, type[Event]] = {
    "/header": Header,
    "/frame": Frame,
    "/samples": Samples,
    "/command": Command,
    "/sent": Sent,
    "/gap": Gap,
}


def file_descriptor_set() -> bytes:
    """With it, a tool that has never seen our .proto files decodes every message."""
    files: list[FileDescriptor] = [*DESCRIPTOR.dependencies, DESCRIPTOR]
    described = FileDescriptorSet()
    for file in files:
        file.CopyToProto(described.file.add())
    return described.SerializeToString()
