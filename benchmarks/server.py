"""nginx on loopback with the debuginfod layout, counting the bytes that it sends."""

from __future__ import annotations

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from benchmarks.programs import Program
from benchmarks.tools import BenchmarkError, tool

_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    log_format bytes $bytes_sent;
    access_log sent.log bytes;
    sendfile on;
    server {{
        listen 127.0.0.1:{port};
        {ranges}
        location = /ready {{ access_log off; return 204; }}
        location = /buildid/{build_id}/executable {{ alias "{executable}"; }}
        location = /buildid/{build_id}/debuginfo {{ alias "{debug}"; }}
        location / {{ return 404; }}
    }}
}}
"""


class Server(NamedTuple):
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def take_bytes_sent(self) -> int:
        """Headers and bodies, since the last call."""
        self.ask_if_ready()  # one process serves all, so by its reply the earlier ones are logged
        sent = sum(map(int, self.log.read_text().split()))
        self.log.write_text("")
        return sent

    def ask_if_ready(self) -> None:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", "/ready")
            connection.getresponse()
        finally:
            connection.close()


@contextmanager
def serving(program: Program, ranges: bool = True) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            server = Server(probe.getsockname()[1], Path(folder, "sent.log"))
        Path(folder, "nginx.conf").write_text(
            _CONFIGURATION.format(
                port=server.port, ranges="" if ranges else "max_ranges 0;", **program._asdict()
            )
        )
        command = [tool("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as process:
            try:
                _wait_for(server, process)
                yield server
            finally:
                process.terminate()


def _wait_for(server: Server, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        try:
            return server.ask_if_ready()
        except ConnectionError:
            time.sleep(0.02)
    raise BenchmarkError("nginx did not start")
