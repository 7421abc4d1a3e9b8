"""The gRPC service."""

from .backend import Backend
from .settings import ServerSettings

__all__ = ["Backend", "ServerSettings"]
