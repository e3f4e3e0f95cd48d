"""What the nodes of a case share: ports, files to serve, and backends for the proxies."""

from __future__ import annotations

import random
import socket
import threading
from contextlib import ExitStack
from functools import cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "127.0.0.1"


class Site:
    def __init__(self, scratch: Path, cleanup: ExitStack) -> None:
        self.scratch, self._cleanup = scratch, cleanup
        self._ports: set[int] = set()

    def free_port(self) -> int:
        """Returns a port below those that the kernel gives to clients, which might take it."""
        while True:
            port = random.randrange(20_000, 30_000)
            with socket.socket() as probe:
                if port not in self._ports and probe.connect_ex((HOST, port)):
                    self._ports.add(port)
                    return port

    @cached_property
    def files(self) -> Path:
        """A folder with page.html (60 kB), export.html (24 MB) and 4,000 files in many/."""
        root, chance = self.scratch / "files", random.Random(0)
        (root / "many").mkdir(parents=True)
        for number in range(4000):
            (root / "many" / f"invoice-{number:05}.txt").touch()
        rows = [f"<p>Order {chance.getrandbits(64)} was sent.</p>\n" for _ in range(60_000)]
        (root / "page.html").write_text("".join(rows[:1500]))
        (root / "export.html").write_text("".join(rows) * 10)
        return root

    @cached_property
    def backend(self) -> str:
        """The address of an HTTP server for `files`."""
        server = ThreadingHTTPServer((HOST, 0), partial(_QuietHandler, directory=str(self.files)))
        self._cleanup.enter_context(server)
        threading.Thread(target=server.serve_forever).start()
        self._cleanup.callback(server.shutdown)
        return f"{HOST}:{server.server_port}"

    @cached_property
    def hung_backend(self) -> str:
        """An address that takes connections and never answers."""
        listener = self._cleanup.enter_context(socket.create_server((HOST, 0), backlog=4096))
        return f"{HOST}:{listener.getsockname()[1]}"


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass
