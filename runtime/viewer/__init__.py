"""A local web page that shows a daemon's stream and runs a case."""

from .server import Viewer

__all__ = ["Viewer"]
