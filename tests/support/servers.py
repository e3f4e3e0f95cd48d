"""Real servers on loopback, each stopped when its block ends."""

import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress

from tests.support.tools import require


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=120):
    """Poll until `condition` gives something true. An `OSError` means not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.03)
    raise TimeoutError(f"gave up waiting for {what}")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(argv, port, **options):
    """Yields the process once it listens on the port."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log, **options)
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port), argv[0])
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{argv[0]} ended: {log.read().decode(errors='replace')}")
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def get(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read()


@contextmanager
def debuginfod(folder):
    """Yields the URL of an elfutils server that has finished scanning the folder."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    done = (
        'thread_work_total{role="traverse"} 1',
        'thread_work_pending{role="scan"} 0',
        'thread_busy{role="scan"} 0',
    )

    def has_scanned():
        metrics = get(f"{url}/metrics").decode()
        return all(line in metrics for line in done)

    with tempfile.TemporaryDirectory() as state:
        command = [require("debuginfod"), "-F", folder, "-p", port, "-d", f"{state}/index"]
        with running([*command, "-t", 0, "-g", 0], port):
            wait_until(has_scanned, "debuginfod's scan")
            yield url
