"""Servers of debug files on loopback, and a short way to ask them."""

import re
import shutil
import tempfile
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Locator, Search
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.debuginfo.sources.given import GivenFiles
from symbolize_app.util.problems import describe
from tests.support.servers import free_port, running
from tests.support.tools import require


class Recorder:
    """A `Progress` that keeps what it is told."""

    def __init__(self):
        self.steps, self.details, self.warnings, self.transfers = [], [], [], []
        self.step, self.detail = self.steps.append, self.details.append
        self.warn = self.notice = self.warnings.append

    @contextmanager
    def transfer(self, label, total, done=0, verbs=None):
        transfer = {"label": label, "total": total, "resumed_at": done, "done": done}
        self.transfers.append(transfer)
        yield lambda count: transfer.update(done=transfer["done"] + count)


def wanted(binary, system=False):
    return Wanted(binary.build_id, binary.path.name, system)


def locator(*servers, progress=None, symbols=(), **settings):
    return Locator(
        Settings(servers, **settings), GivenFiles(symbols), Cache(None), progress or Recorder()
    )


def find(binary, *servers, detail=Detail.INLINES, **options):
    """One whole run."""
    with locator(*servers, **options) as run:
        return Search(run, wanted(binary), detail).debug_file()


def why_not(binary, *servers, **options):
    try:
        found = find(binary, *servers, **options)
    except Unavailable as error:
        return describe(error.problem)
    raise AssertionError(f"found {found}")


@contextmanager
def unavailable(words):
    with pytest.raises(Unavailable) as caught:
        yield
    assert re.search(words, describe(caught.value.problem))


def cached(pattern="*.elf"):
    return sorted(Cache(None).root.rglob(pattern))


def publish(root, build_id, **artifacts):
    """Lay files out as a debuginfod server's paths."""
    folder = root / "buildid" / build_id
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in artifacts.items():
        shutil.copy(path, folder / name)
    return root


@contextmanager
def nginx(root, directives="", listen=""):
    """Yields the port of a static server that honours Range."""
    port = free_port()
    program = require("nginx", "/usr/sbin/nginx")
    with tempfile.TemporaryDirectory() as state:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config = Path(state, "nginx.conf")
        config.write_text(
            f"daemon off; master_process off; pid {state}/pid; events {{}}"
            f"http {{ access_log off; {''.join(f'{kind}_temp_path {state};' for kind in kinds)}"
            f"server {{ listen 127.0.0.1:{port} {listen}; root {root}; {directives} }} }}"
        )
        with running([program, "-e", "stderr", "-c", config], port):
            yield port


class Request(NamedTuple):
    path: str
    headers: object


class ScriptedServer(ThreadingHTTPServer):
    """A file server that misbehaves on demand.

    `script` maps a request's number, or "rest", to a function of the handler that answers it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.script, self.requests = {}, {}, []
        self.ranges = self.validators = True
        self.sent = 0
        self.stalling, self.closing = threading.Event(), threading.Event()
        self.lock = threading.Lock()

    def offer(self, binary, **artifacts):
        for name, content in artifacts.items():
            data = content if isinstance(content, bytes) else content.read_bytes()
            self.files[f"/buildid/{binary.build_id}/{name}"] = data

    @property
    def asked(self):
        return [request.path.split("/", 3)[-1] for request in self.requests]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append(Request(self.path, self.headers))
            number = len(server.requests)
        server.script.get(number, server.script.get("rest", _Handler.serve))(self)

    def serve(self, cut_after=None, stall=False):
        server = self.server
        data = server.files.get(self.path.partition("?")[0])
        if data is None:
            return self.answer(404, b"not found")
        tag = f'"{zlib.crc32(data)}"'
        status, headers = 200, {"ETag": tag} if server.validators else {}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span and server.ranges and self.headers.get("If-Range", tag) == tag:
            start, end = int(span[1]), min(int(span[2]) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            status, data = 206, data[start:end]
        self.answer(status, data[:cut_after], {"Content-Length": len(data), **headers})
        if len(data[:cut_after]) < len(data):
            self.close_connection = True
            if stall:
                self.stall()
        return None

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.server.sent += len(body)
        with suppress(ConnectionError):
            self.wfile.write(body)

    def stall(self):
        self.close_connection = True
        self.server.stalling.set()
        self.server.closing.wait()

    def log_message(self, *_):
        pass


def answer(status, body=b"", **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler: handler.answer(status, body, named)


def cut(after, stall=False):
    return lambda handler: handler.serve(cut_after=after, stall=stall)


def never_answer(handler):
    handler.stall()


@contextmanager
def scripted_server():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
