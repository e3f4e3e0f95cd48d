"""Traefik, as a reverse proxy with middlewares."""

from __future__ import annotations

import time

from benchmarks.servers import plans
from benchmarks.servers.server import GoServer, incident


class Traefik(GoServer):
    packages, executable = "traefik=3.7.1", "bin/traefik"

    def arguments(self) -> list[str]:
        routes = f"""
            [http.routers]
            site = {{ rule = "PathRegexp(`html$`)", service = "site", middlewares = ["compress"] }}
            api = {{ rule = "Path(`/api`)", service = "hung" }}
            upload = {{ rule = "Path(`/upload`)", service = "hung", middlewares = ["buffer"] }}
            [http.middlewares]
            compress.compress.encodings = ["gzip", "br"]
            buffer.buffering.memRequestBodyBytes = 8000000
            [http.services]
            site.loadBalancer.servers = [{{ url = "http://{self.site.backend}" }}]
            hung.loadBalancer.servers = [{{ url = "http://{self.site.hung_backend}" }}]
        """
        return [
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            f"--entryPoints.web.address={self.address}",
            f"--entryPoints.traefik.address={self.admin_address}",
            "--api.insecure",
            "--api.debug",
            f"--providers.file.filename={self.write('routes.toml', routes)}",
        ]

    def prepare(self) -> None:
        time.sleep(1)  # The routes are loaded after the port is opened.

    def work(self) -> None:
        self.request("GET /page.html", headers={"Accept-Encoding": "gzip"})

    @incident(r"RoundTrip|ReverseProxy|proxy/httputil|dialConn", plans.GROWING, plans.TWO_OF_FOUR)
    def hung_backend(self) -> None:
        """Requests pile up for a backend that never answers."""
        self.stall(150, "GET /api")

    @incident(r"multibuf|buffer\.\(\*Buffer\)|buffering\.", plans.GROWING_ALONE, plans.SINGLE)
    def buffered_uploads(self) -> None:
        """Uploads of 3 MB are buffered for a backend that never reads them."""
        self.stall(6, "POST /upload", "Content-Length: 3000000", "x" * 3_000_000)

    @incident(r"brotli|middlewares/compress", plans.BUSY_OF_TWO)
    def brotli(self) -> None:
        """A client downloads 24 MB, which are compressed with Brotli each time."""
        self.request("GET /export.html", headers={"Accept-Encoding": "br"})
