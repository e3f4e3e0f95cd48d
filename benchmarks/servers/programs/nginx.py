"""nginx, in one process. Its build has symbols, but no lines and no frame pointers."""

from __future__ import annotations

from benchmarks.servers import plans
from benchmarks.servers.server import NativeServer, incident


class Nginx(NativeServer):
    packages, executable = "nginx=1.31.1", "sbin/nginx"
    rate, heap_interval = 100, 23

    def arguments(self) -> list[str]:
        (self.home / "var/tmp/nginx").mkdir(parents=True)
        config = f"""
            user root; daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{ worker_connections 4096; }}
            http {{ server {{
                listen {self.address} sndbuf=64k;
                root {self.site.files}; access_log off; ssi on;
                client_body_buffer_size 256k;
                location /zipped/ {{ alias {self.site.files}/; ssi off; gzip on; }}
                location /branded/ {{
                    alias {self.site.files}/; ssi off;
                    sub_filter Order Parcel; sub_filter_once off;
                }}
                location /upload {{ proxy_pass http://{self.site.hung_backend}; }}
            }} }}
        """
        return ["-p", str(self.home), "-e", "stderr", "-c", self.write("nginx.conf", config)]

    def work(self) -> None:
        self.request("GET /page.html")

    @incident(r"ngx_http_gzip_|deflateInit", plans.TWO_OF_FOUR, plans.SINGLE)
    def slow_downloads(self) -> None:
        """Clients stop reading compressed downloads, and each keeps its compressor."""
        self.stall(30, "GET /zipped/export.html", "Accept-Encoding: gzip")

    @incident(r"ngx_http_read_client_request_body", plans.GROWING)
    def stalled_uploads(self) -> None:
        """Clients begin uploads and never finish them, and each keeps its buffer."""
        self.stall(80, "POST /upload", "Content-Length: 900000", "x" * 1000)

    @incident(r"deflate|longest_match|ngx_http_gzip_", plans.BUSY_OF_FOUR)
    def compression(self) -> None:
        """A client downloads 24 MB, which are compressed each time."""
        self.request("GET /zipped/export.html", headers={"Accept-Encoding": "gzip"})

    @incident(r"ngx_http_sub_", plans.BUSY_OF_TWO)
    def substitution(self) -> None:
        """A client downloads 24 MB, in which words are replaced each time."""
        self.request("GET /branded/export.html")
