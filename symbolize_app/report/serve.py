"""Serves one page to this machine's browser."""

from __future__ import annotations

import errno
import sys
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import cause

_ADDRESS = "127.0.0.1"
# A web page can point a name of its own at this address, and then read what is served here.
# Any port will do, as an SSH tunnel changes it.
_OWN_NAMES = (_ADDRESS, "localhost")


def serve(page: bytes, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves until interrupted, and gives `on_ready` the URL. Port 0 picks a free one."""
    try:
        server = _Server((_ADDRESS, port), _Handler)
    except OverflowError:
        raise SymbolizeError(f"{port} is not a port; give --port a number up to 65535") from None
    except OSError as error:
        why = "it is in use" if error.errno == errno.EADDRINUSE else cause(error)
        message = f"cannot serve on port {port}: {why}; choose another with --port"
        raise SymbolizeError(message) from error
    with server:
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
