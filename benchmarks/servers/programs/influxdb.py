"""InfluxDB 1, with its index in memory."""

from __future__ import annotations

import time
from urllib.parse import quote

from benchmarks.servers import plans
from benchmarks.servers.server import GoServer, incident


class InfluxDB(GoServer):
    source, packages, executable = "Debian", "influxdb", "usr/bin/influxd"
    has_admin_port, rate = False, 10

    def arguments(self) -> list[str]:
        config = f"""
            reporting-enabled = false
            bind-address = "{self.admin_address}"
            [http]
            bind-address = "{self.address}"
            log-enabled = false
            [meta]
            dir = "meta"
            [data]
            dir = "data"
            wal-dir = "wal"
            query-log-enabled = false
        """
        return ["-config", self.write("influxdb.conf", config)]

    def prepare(self) -> None:
        self._query("CREATE DATABASE shop")
        self._write([f"orders,shop=s{n % 20} value={n % 977} {n}000000" for n in range(100_000)])

    def work(self) -> None:
        self._write([f"cpu,host=h{number} value={number}" for number in range(300)])
        self._query("SELECT mean(value) FROM cpu WHERE host = 'h7' AND time > now() - 5s")

    def _write(self, points: list[str]) -> None:
        self.request("POST /write?db=shop", "\n".join(points))

    def _query(self, text: str) -> None:
        self.request(f"POST /query?db=shop&q={quote(text)}")

    @incident(r"(?i)CreateSeries|inmem\.", plans.GROWING, plans.SINGLE)
    def cardinality(self) -> None:
        """A client puts a request's ID in a tag, so that each point is a new series."""
        first = time.time_ns()
        self._write([f"requests,id={first + number} value=1" for number in range(15_000)])

    @incident(r"serveWrite", plans.TWO_OF_FOUR)
    def stalled_writes(self) -> None:
        """Clients begin writes and never finish their bodies."""
        self.stall(250, "POST /write?db=shop", "Content-Length: 20000", "cpu,host=h1 ")

    @incident(r"Percentile|floatReduceFloatIterator", plans.BUSY_OF_FOUR)
    def percentile(self) -> None:
        """A dashboard asks for a percentile of 100,000 points."""
        self._query("SELECT percentile(value, 99) FROM orders")
