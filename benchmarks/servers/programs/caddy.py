"""Caddy, as a file server and a reverse proxy."""

from __future__ import annotations

from benchmarks.servers import plans
from benchmarks.servers.server import GoServer, incident
from benchmarks.servers.site import HOST


class Caddy(GoServer):
    packages, executable = "caddy=2.11.2", "bin/caddy"

    def arguments(self) -> list[str]:
        config = f"""{{
            admin {self.admin_address}
            auto_https off
        }}
        http://{self.address} {{
            bind {HOST}
            root * {self.site.files}
            encode gzip
            file_server browse
            reverse_proxy /api {self.site.hung_backend}
            reverse_proxy /upload {self.site.hung_backend} {{
                request_buffers 8MB
            }}
        }}
        """
        return ["run", "--config", self.write("Caddyfile", config)]

    def work(self) -> None:
        self.request("GET /page.html", headers={"Accept-Encoding": "gzip"})

    @incident(r"reverseproxy\.", plans.GROWING, plans.ONE_OF_THREE)
    def hung_backend(self) -> None:
        """Requests pile up for a backend that never answers."""
        self.stall(150, "GET /api")

    @incident(r"bufferedBody|prepareRequest", plans.TWO_OF_FOUR, plans.SINGLE)
    def buffered_uploads(self) -> None:
        """Uploads of 7 MB are buffered for a backend that never reads them."""
        self.stall(3, "POST /upload", "Content-Length: 7000000", "x" * 7_000_000)

    @incident(r"serveBrowse|directoryListing|loadDirectoryContents", plans.BUSY_OF_FOUR)
    def listing(self) -> None:
        """A client browses a folder of 4,000 files."""
        self.request("GET /many/")
