"""NATS, as a cluster that routes messages between its nodes."""

from __future__ import annotations

import socket
import threading
import time
from contextlib import suppress

from benchmarks.servers import plans
from benchmarks.servers.server import TIMEOUT, GoServer, incident
from benchmarks.servers.site import HOST
from benchmarks.tools import BenchmarkError

_CONNECT = 'CONNECT {"verbose": false}\r\n'


class Nats(GoServer):
    source, packages, executable = "Debian", "nats-server", "usr/sbin/nats-server"
    rate = 20

    def arguments(self) -> list[str]:
        self.monitor_port, route = self.site.free_port(), f"{HOST}:{self.site.free_port()}"
        seed = self.site.scratch / "seed"  # The other nodes join the first one.
        if not seed.exists():
            seed.write_text(route)
        config = f"""
            listen: "{self.address}"
            http: "{HOST}:{self.monitor_port}"
            prof_port: {self.admin_port}  # It is bound to the host of "listen".
            write_deadline: "120s"
            max_pending: 512MB
            cluster {{ name: shop, listen: "{route}", routes: ["nats://{seed.read_text()}"] }}
        """
        return ["--config", self.write("nats.conf", config)]

    def prepare(self) -> None:
        self._subscribe([f"{self.name}.device.{number}" for number in range(3000)])
        consumer = self.hold(_CONNECT + "SUB orders.* 1\r\n")
        threading.Thread(target=_drain, args=[consumer], daemon=True).start()

    def work(self) -> None:
        self._publish("orders.new", 32, 200)

    def _subscribe(self, subjects: list[str]) -> None:
        lines = (f"SUB {subject} {number}\r\n" for number, subject in enumerate(subjects))
        _flush(self.hold(_CONNECT + "".join(lines)))

    def _publish(self, subject: str, size: int, count: int) -> None:
        with socket.create_connection((HOST, self.port), TIMEOUT) as connection:
            message = f"PUB {subject} {size}\r\n{'x' * size}\r\n"
            connection.sendall((_CONNECT + message * count).encode())
            _flush(connection)

    @incident(r"client\)\.(readLoop|writeLoop)|createClient", plans.ONE_OF_THREE, plans.GROWING)
    def connections(self) -> None:
        """An application connects for each request, and never closes."""
        for _ in range(300):
            self.hold(_CONNECT)

    @incident(r"processSub|Sublist\)\.Insert", plans.GROWING_ALONE, plans.SINGLE)
    def subscriptions(self) -> None:
        """An application subscribes to an inbox for each request, and never unsubscribes."""
        first = time.time_ns()
        self._subscribe([f"_INBOX.{first + number}" for number in range(25_000)])

    @incident(r"queueOutbound|deliverMsg", plans.TWO_OF_FOUR)
    def slow_consumers(self) -> None:
        """Subscribers stop reading, and their messages queue up."""
        subject = f"video.{time.time_ns()}"
        self._subscribe([subject])
        self._publish(subject, 20_000, 1000)

    @incident(r"Connz", plans.BUSY_OF_TWO)
    def monitoring(self) -> None:
        """A monitor lists every connection with its subscriptions."""
        self.request("GET /connz?subs=detail", port=self.monitor_port)


def _flush(connection: socket.socket) -> None:
    """Waits until the server has handled all that was sent."""
    connection.sendall(b"PING\r\n")
    with connection.makefile("rb") as lines:
        if b"PONG\r\n" not in lines:
            raise BenchmarkError("NATS closed a connection")


def _drain(connection: socket.socket) -> None:
    with suppress(OSError):  # The connection is closed at the end of the case.
        while connection.recv(1 << 16):
            pass
