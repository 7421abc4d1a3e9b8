"""The gRPC service."""

from .backend import Backend
from .server import Server
from .settings import ServerSettings

__all__ = ["Backend", "Server", "ServerSettings"]
