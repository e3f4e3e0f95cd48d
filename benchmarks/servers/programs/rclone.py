"""rclone, serving a local folder over WebDAV."""

from __future__ import annotations

import time

from benchmarks.servers import plans
from benchmarks.servers.server import GoServer, incident


class Rclone(GoServer):
    packages, executable = "rclone=1.73.3", "bin/rclone"

    def arguments(self) -> list[str]:
        self.root = self.home / "served"
        (self.root / "archive").mkdir(parents=True)
        (self.root / "files").symlink_to(self.site.files)
        for number in range(5 * plans.STEPS):
            (self.root / "archive" / str(number)).symlink_to(self.site.files / "many")
        self.unvisited = list((self.root / "archive").iterdir())
        addresses = [f"--addr={self.address}", "--rc", f"--rc-addr={self.admin_address}"]
        return ["serve", "webdav", str(self.root), "--copy-links", *addresses]

    def work(self) -> None:
        self.request("GET /files/page.html")
        self.request("PROPFIND /files/", headers={"Depth": "1"})

    @incident(
        r"_readDir|vfs\.newFile|local\.\(\*Fs\)\.(List|newObject)", plans.GROWING, plans.SINGLE
    )
    def crawler(self) -> None:
        """A crawler lists folders of 4,000 files, which all stay in the directory cache."""
        for _ in range(5):
            self.request(f"GET /archive/{self.unvisited.pop().name}/")

    @incident(r"asyncreader", plans.TWO_OF_FOUR)
    def slow_downloads(self) -> None:
        """Clients stop reading downloads, and each keeps what was read ahead."""
        self.stall(3, "GET /files/export.html")

    @incident(r"handlePut|WriteFileHandle|[rR]cat|asyncreader", plans.ONE_OF_THREE)
    def stalled_uploads(self) -> None:
        """Clients begin uploads and never finish them."""
        for _ in range(100):
            self.stall(1, f"PUT /{time.time_ns()}", "Content-Length: 900000", "x" * 1000)

    @incident(r"handlePropfind|walkFS", plans.BUSY_OF_FOUR)
    def listing(self) -> None:
        """A client asks for the properties of 4,000 files."""
        self.request("PROPFIND /files/many/", headers={"Depth": "1"})
