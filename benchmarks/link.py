"""A slow link on loopback: a relay whose connections all share one rate.

nginx's `limit_rate` would not do. It counts for each request, and sends the first second at once.
"""

from __future__ import annotations

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from benchmarks.server import Server

_CHUNK_BYTES = 1 << 16
_SLACK_SECONDS = 0.005  # that a late wake-up may make up for


class _Pace:
    def __init__(self, bits_per_second: float) -> None:
        self._seconds_per_byte = 8 / bits_per_second
        self._free_at = 0.0
        self._lock = threading.Lock()

    def wait_for(self, size: int) -> None:
        """Returns when that many more bytes would have crossed the link."""
        with self._lock:
            start = max(self._free_at, time.monotonic() - _SLACK_SECONDS)
            self._free_at = due = start + size * self._seconds_per_byte
        time.sleep(max(due - time.monotonic(), 0))


@contextmanager
def held_to(bits_per_second: float, server: Server) -> Iterator[Server]:
    """The same server, with its replies held to that rate."""
    pace = _Pace(bits_per_second)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                requests = (self.request, upstream, lambda size: None)
                threading.Thread(target=_copy, args=requests, daemon=True).start()
                _copy(upstream, self.request, pace.wait_for)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server._replace(port=relay.server_address[1])
        finally:
            relay.shutdown()


def _copy(source: socket.socket, target: socket.socket, wait_for: Callable[[int], None]) -> None:
    with suppress(OSError):  # a client may hang up
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(_CHUNK_BYTES):
            wait_for(len(chunk))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
