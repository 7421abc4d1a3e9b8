"""A TCP server that only sends, with a thread for each peer."""

import logging
import socket
import struct
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from ...errors import DeviceError

log = logging.getLogger(__name__)

MAX_PEERS = 8

_ACCEPT_S = 0.1
_SEND_S = 0.5
_SEND_BUFFER_BYTES = 1 << 17


class PeerServer:
    """Each admitted peer is sent what its own `feed` yields, until that ends or the peer stalls."""

    def __init__(
        self,
        host: str,
        port: int,
        admits: Callable[[IPv4Address | IPv6Address], bool],
        feed: Callable[[], Generator[bytes, None, None]],
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise DeviceError(f"OpenIGTLink cannot listen on {host}:{port}: {error}") from error
        self._listener.settimeout(_ACCEPT_S)
        self.port: int = self._listener.getsockname()[1]
        self._admits, self._feed = admits, feed
        self._closing = threading.Event()
        self._peers: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, name="igtl", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """The caller must first have made every feed end."""
        self._closing.set()
        self._acceptor.join()
        self._listener.close()
        for peer in self._peers:
            peer.join(2 * _SEND_S)

    def _accept(self) -> None:
        refused = None
        while not self._closing.is_set():
            try:
                peer, (host, *_) = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:  # Out of descriptors, or the peer has already gone.
                self._closing.wait(_ACCEPT_S)
                continue
            self._peers = [thread for thread in self._peers if thread.is_alive()]
            if self._admits(ip_address(host.partition("%")[0])) and len(self._peers) < MAX_PEERS:
                self._peers.append(threading.Thread(target=self._serve, args=(peer,), daemon=True))
                self._peers[-1].start()
                continue
            peer.close()
            if host != refused:
                log.warning("OpenIGTLink: refused %s: not in peers, or too many peers", host)
                refused = host

    def _serve(self, peer: socket.socket) -> None:
        with peer, closing(self._feed()) as packets:
            try:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Whatever waits in a buffer is old when it arrives.
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
                for packet in packets:
                    peer.settimeout(_SEND_S)
                    peer.sendall(packet)
                    peer.setblocking(False)
                    with suppress(BlockingIOError):
                        peer.recv(1 << 16)  # Left unread, it would make our close a reset.
            except OSError:
                with suppress(OSError):  # Reset, so that the backlog is never delivered.
                    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
