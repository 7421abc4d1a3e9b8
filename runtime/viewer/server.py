"""The viewer's web server: static files and WebSockets, for its own page on loopback only."""

import logging
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from ...errors import DeviceError
from ...proto import Client
from ...proto.upload import CHUNK_BYTES
from . import bridge

_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_SOCKETS = {"/updates": bridge.stream, "/call": bridge.call, "/upload": bridge.upload}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The library logs each spare connection that a browser opens and drops as an error.
_LOGGER = logging.getLogger(__name__)
_LOGGER.addFilter(lambda record: record.msg == "connection handler failed")


class Viewer:
    """Serves `url` within a `with` block. It asks nothing of the daemon until a page is open."""

    def __init__(self, address: str, port: int = 0, certificates: Path | None = None) -> None:
        self._client = Client(address, certificates)
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            self._client.close()
            raise DeviceError(f"the viewer cannot have port {port}: {error.strerror}") from None
        port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/"
        self._hosts = [[f"127.0.0.1:{port}"], [f"localhost:{port}"]]
        self._files = {f"/{file.name}": file for file in _STATIC.iterdir()}
        self._files["/"] = self._files["/index.html"]
        self._server = serve(
            self._converse,
            sock=listener,
            process_request=self._answer,
            compression=None,
            max_size=CHUNK_BYTES,
            close_timeout=1,
            logger=_LOGGER,
        )
        self._thread = threading.Thread(
            target=self._server.serve_forever, name="viewer", daemon=True
        )

    def __enter__(self) -> "Viewer":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
        self._server.shutdown()
        self._thread.join()

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """A file or a refusal; None lets a WebSocket open."""
        host, origin = request.headers.get_all("Host"), request.headers.get_all("Origin")
        path = request.path.partition("?")[0]
        # Another site's page gives itself away by Origin, or by Host if its name points here.
        if host not in self._hosts or (
            (origin or path in _SOCKETS) and origin != [f"http://{host[0]}"]
        ):
            return connection.respond(HTTPStatus.FORBIDDEN, f"Open {self.url}\n")
        if path in _SOCKETS:
            return None
        if path not in self._files:
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found\n")
        file = self._files[path]
        response = connection.respond(HTTPStatus.OK, file.read_text("utf-8"))
        del response.headers["Content-Type"]
        response.headers.update({"Content-Type": _CONTENT_TYPES[file.suffix], **_HEADERS})
        return response

    def _converse(self, page: ServerConnection) -> None:
        assert page.request is not None
        with suppress(ConnectionClosed):
            _SOCKETS[page.request.path.partition("?")[0]](page, self._client)
