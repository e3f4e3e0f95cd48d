"""Serves one page to this machine's browser."""

from __future__ import annotations

import errno
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from symbolize_app.util.files import cause
from symbolize_app.util.problems import SymbolizeError

_ADDRESS = "127.0.0.1"
# Requests must name this machine, or a web page could read the report through DNS rebinding.
# Their port is not checked, as an SSH tunnel changes it.
_OWN_NAMES = (_ADDRESS, "localhost")


def claim_port(port: int) -> int:
    """Returns the port, or a free one for 0. Raises `SymbolizeError` if it is taken."""
    with socket.socket() as probe, socket.socket() as knock:
        # macOS lets 127.0.0.1 be bound beside a listener on all addresses, so try to connect first.
        if not port or knock.connect_ex((_ADDRESS, port)):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((_ADDRESS, port))
                return int(probe.getsockname()[1])
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise SymbolizeError(
                        f"cannot use port {port}: {cause(error)}; choose another with --port"
                    ) from error
    raise SymbolizeError(f"port {port} is taken; choose another with --port")


def serve(page: bytes, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves until interrupted, and gives `on_ready` the URL. Port 0 picks a free one."""
    with _Server((_ADDRESS, claim_port(port)), _Handler) as server:
        server.page = page
        on_ready(f"http://{_ADDRESS}:{server.server_address[1]}/")
        server.serve_forever()


class _Server(ThreadingTCPServer):
    """Stands in for `HTTPServer`, whose look-up of this machine's name can stall on macOS."""

    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use
    daemon_threads = True
    page: bytes


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def do_GET(self) -> None:
        if self.headers.get("Host", "").partition(":")[0].lower() not in _OWN_NAMES:
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open this page as {_ADDRESS}")
        elif self.path.partition("?")[0] != "/":
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(self.server.page)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(self.server.page)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the requests off the terminal."""
