"""What describes a program. A subclass of `Server` is a program, and an instance is one node."""

from __future__ import annotations

import http.client
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from benchmarks.servers.plans import Plan
from benchmarks.servers.site import HOST, Site
from benchmarks.tools import BenchmarkError, output

CPU_SECONDS = 6
TIMEOUT = 60


class Incident(NamedTuple):
    step: Callable[[Any], None]  # one step of a leak, or one costly request
    place: str
    plans: tuple[Plan, ...]


def incident(place: str, *plans: Plan) -> Callable[[Callable[[Any], None]], Incident]:
    """Makes a method the cause of one case for each plan. Its docstring says what the client does.

    `place` is a pattern for the code that does the work or holds the memory, by the source.
    """
    return lambda step: Incident(step, place, plans)


class Server(ABC):
    source: ClassVar[Literal["conda-forge", "Debian"]] = "conda-forge"
    packages: ClassVar[str]
    executable: ClassVar[str]  # relative to where the packages are installed
    rate: ClassVar[float] = 30  # calls of `work` in a second, under ordinary load

    def __init__(self, name: str, prefix: Path, site: Site, cleanup: ExitStack) -> None:
        self.name, self.prefix, self.site, self.cleanup = name, prefix, site, cleanup
        self.home = site.scratch / name
        self.home.mkdir()
        self.log = self.home / "server.log"
        self.port, self.admin_port = site.free_port(), site.free_port()
        self.address, self.admin_address = f"{HOST}:{self.port}", f"{HOST}:{self.admin_port}"

    @abstractmethod
    def arguments(self) -> list[str]:
        """Writes the configuration, and returns the command line after the executable.

        Every listener must be on loopback, and telemetry and update checks must be off.
        """

    @abstractmethod
    def work(self) -> None:
        """Does a little of what an ordinary client does."""

    def prepare(self) -> None:  # noqa: B027
        """Gives the node the data that every node starts with."""

    @abstractmethod
    def profile(self, kind: str) -> bytes:
        """Returns a profile of the kind "cpu", "heap" or "goroutine"."""

    def environment(self) -> dict[str, str]:
        return {"HOME": str(self.home)}

    def start(self) -> None:
        with self.log.open("wb") as log:
            self.process = self.spawn(
                [str(self.prefix / self.executable), *self.arguments()],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Linux then shares CPU time as it would for a service.
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.5)
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
        raise BenchmarkError(f"{self.name} did not start: {self.log.read_text()[-500:]}")

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Starts a process that is killed at the end of the case."""
        process = self.cleanup.enter_context(subprocess.Popen(command, cwd=self.home, **options))
        self.cleanup.callback(process.kill)
        return process

    def write(self, name: str, text: str) -> str:
        (self.home / name).write_text(text)
        return str(self.home / name)

    def request(
        self,
        line: str,
        body: str | None = None,
        headers: Mapping[str, str] | None = None,
        port: int | None = None,
    ) -> bytes:
        """Sends an HTTP request such as "GET /", and returns the answer's body."""
        method, path = line.split()
        connection = http.client.HTTPConnection(HOST, port or self.port, timeout=TIMEOUT)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise BenchmarkError(f"{self.name}: {line}: {response.status} {answer[:200]!r}")
        return answer

    def hold(self, data: str) -> socket.socket:
        """Sends `data` on a new connection, which stays open until the end of the case."""
        connection = socket.create_connection((HOST, self.port), TIMEOUT)
        self.cleanup.enter_context(connection).sendall(data.encode())
        return connection

    def stall(self, count: int, line: str, header: str = "Accept: */*", body: str = "") -> None:
        """Sends `count` HTTP requests, and reads none of the answers."""
        for _ in range(count):
            self.hold(f"{line} HTTP/1.1\r\nHost: {self.address}\r\n{header}\r\n\r\n{body}")


class GoServer(Server):
    """A server with Go's pprof endpoints."""

    has_admin_port: ClassVar[bool] = True  # Without one, the endpoints are on the clients' port.

    def profile(self, kind: str) -> bytes:
        query = {"cpu": f"profile?seconds={CPU_SECONDS}", "heap": "heap?gc=1"}.get(kind, kind)
        port = self.admin_port if self.has_admin_port else self.port
        return self.request(f"GET /debug/pprof/{query}", port=port)


class NativeServer(Server):
    """A server whose CPU is profiled by perf, and whose heap by jemalloc."""

    # jemalloc cannot be asked for a profile from outside. It writes one whenever 2**N more bytes
    # have been allocated, so N is chosen for ordinary work to reach that within a second or two.
    heap_interval: ClassVar[int]
    profiles_heap = True

    def environment(self) -> dict[str, str]:
        options = f"prof:true,lg_prof_interval:{self.heap_interval},prof_prefix:{self.home}/jeprof"
        profiler = {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": options}
        return {**super().environment(), **(profiler if self.profiles_heap else {})}

    def profile(self, kind: str) -> bytes:
        return self._cpu() if kind == "cpu" else self._heap()

    def _cpu(self) -> bytes:
        file = self.home / "perf.data"
        options = f"-e cpu-clock -F 499 -g --no-buildid-cache -p {self.process.pid}".split()
        output("perf", "record", *options, "-o", file, "--", "sleep", str(CPU_SECONDS))
        return file.read_bytes()

    def _heap(self) -> bytes:
        """Does ordinary work until jemalloc has written its next profile."""
        older, deadline = set(self.home.glob("*.heap")), time.monotonic() + TIMEOUT / 2
        while time.monotonic() < deadline:
            self.work()
            if newer := set(self.home.glob("*.heap")) - older:
                time.sleep(0.5)  # The file may not be whole yet.
                return newer.pop().read_bytes()
        raise BenchmarkError(f"jemalloc wrote no profile of {self.name}")
