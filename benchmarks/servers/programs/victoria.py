"""VictoriaMetrics, as single nodes."""

from __future__ import annotations

import json
import time
from urllib.parse import quote

from benchmarks.servers import plans
from benchmarks.servers.server import GoServer, incident


class VictoriaMetrics(GoServer):
    source, packages, executable = "Debian", "victoria-metrics", "usr/bin/victoria-metrics"
    has_admin_port, rate = False, 10

    def arguments(self) -> list[str]:
        limits = ["-memory.allowedBytes=256MB", "-maxConcurrentInserts=2000"]
        return [f"-httpListenAddr={self.address}", "-storageDataPath=data", *limits]

    def prepare(self) -> None:
        now = int(time.time())
        history = {
            "timestamps": [1000 * second for second in range(now - 3600, now)],
            "values": [second * 7919 % 977 for second in range(3600)],
        }
        names = [{"__name__": "latency", "shop": str(number)} for number in range(50)]
        lines = [json.dumps({"metric": name, **history}) for name in names]
        self.request("POST /api/v1/import", "\n".join(lines))
        self.request("GET /internal/force_flush")

    def work(self) -> None:
        samples = [f'cpu{{host="h{number}"}} {number}' for number in range(1000)]
        self.request("POST /api/v1/import/prometheus", "\n".join(samples))
        self.request(f"GET /api/v1/query?query={quote('avg(latency)')}")

    @incident(r"(?i)quantile|rollupConfig", plans.BUSY_OF_FOUR)
    def quantile(self) -> None:
        """A dashboard asks for a moving quantile of every series."""
        query = quote("max(quantile_over_time(0.99, latency[10m]))")
        self.request(f"GET /api/v1/query_range?query={query}&start=-1h&step=30&nocache=1")

    @incident(r"(?i)export", plans.BUSY_OF_TWO)
    def export(self) -> None:
        """A client exports an hour of samples."""
        self.request("GET /api/v1/export?match=latency")

    @incident(r"ReadLinesBlock|ParseStream|StreamContext", plans.GROWING, plans.TWO_OF_FOUR)
    def stalled_imports(self) -> None:
        """Clients begin imports and never finish their bodies."""
        self.stall(200, "POST /api/v1/import/prometheus", "Content-Length: 20000", "cpu")
