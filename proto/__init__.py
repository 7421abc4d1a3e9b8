"""The gRPC contract and its Python client."""

from . import guidance_pb2 as pb
from .async_client import AsyncClient
from .client import Client, Pose
from .update import State, Support, Target, Update
from .wire import decode_update, encode_update

__all__ = [
    "AsyncClient",
    "Client",
    "Pose",
    "State",
    "Support",
    "Target",
    "Update",
    "decode_update",
    "encode_update",
    "pb",
]
