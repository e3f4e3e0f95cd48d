"""Routes and faults that the real servers in test_command.py cannot be made to show."""

import gzip
import json
import tempfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from symbolize_app.dump import collect as collecting
from symbolize_app.util import limits
from symbolize_app.util.progress import Progress
from tests.support.profiles import named_profile
from tests.support.readings import SAMPLES

HEAP = gzip.compress(named_profile({"main": 1}).SerializeToString())
CPU = gzip.compress(named_profile({"main": 1}, ("samples", "count")).SerializeToString())


@contextmanager
def serving(routes):
    """A route is a body, a (status, body) or a function of the handler. Yields URL and requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self)
            reply = routes.get(f"{self.command} {self.path}", (404, b"not found"))
            reply = reply(self) if callable(reply) else reply
            if reply is not None:
                status, body = reply if isinstance(reply, tuple) else (200, reply)
                self.send_response(status)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def failures(result):
    return [error.message for error in result.failures]


def collect(*urls, seconds=7, timeout=60, repeat=1, targets=None):
    """Returns the failures, and the files by their path below `nodes/`, or below the one node."""
    with tempfile.TemporaryDirectory() as folder:
        path, schedule = Path(folder, "d.zip"), collecting.Schedule(seconds, timeout, repeat, 1)
        collected = collecting.collect(path, targets or {"n": list(urls)}, schedule, Progress())
        with zipfile.ZipFile(path) as archive:
            depth = 2 if targets else 3
            files = {
                name.split("/", depth)[depth]: archive.read(name) for name in archive.namelist()
            }
    return SimpleNamespace(files=files, failures=collected.errors)


@pytest.mark.parametrize("prefix", ["/prof", ""], ids=["environmentd", "clusterd"])
def test_materializes_routes(prefix):
    page = {"GET /debug/pprof/heap?gc=1": b"<!DOCTYPE html>"}
    with serving({**page, f"GET {prefix}/heap": HEAP, f"POST {prefix}/cpu": CPU}) as (url, seen):
        result = collect(url)
    assert (result.files, failures(result)) == ({"heap.pprof": HEAP, "cpu.pprof": CPU}, [])
    assert json.loads(seen[-1].body) == {"seconds": 7, "hz": 99}
    assert seen[-1].headers["Content-Type"] == "application/json"


def test_a_gateway_that_forbids_other_paths_hides_no_route():
    with serving({"GET /debug/pprof/heap?gc=1": (403, b""), "GET /prof/heap": HEAP}) as (url, _):
        result = collect(url, seconds=0)
    assert (result.files, failures(result)) == ({"heap.pprof": HEAP}, [])


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ((403, b"heap profiling not activated\nmore"), "403; heap profiling not activated"),
        ((409, b""), "409; another capture is running, so try again later"),
        (HEAP[:-9], "at byte 65"),
        (lambda handler: None, "the connection was cut"),
    ],
    ids=["forbidden", "busy", "truncated", "hung up"],
)
def test_one_failed_profile_costs_no_other(reply, why):
    with serving({"GET /heap": reply, "POST /cpu": CPU}) as (url, _):
        result = collect(url)
    (failure,) = failures(result)
    assert failure.startswith("heap.pprof was not collected") and failure.endswith(why)
    assert result.files == {"cpu.pprof": CPU}


def test_full_urls_are_named_by_their_content():
    stacks = (SAMPLES / "goroutine-debug2.txt").read_bytes()
    jemalloc = (SAMPLES / "jemalloc.txt").read_bytes()
    routes = {"GET /a": HEAP, "GET /b": HEAP, "GET /c": stacks, "GET /d": jemalloc, "GET /e": b"{}"}
    with serving(routes) as (url, _):
        result = collect(*(f"{url}/{path}" for path in "abcde"))
    assert list(result.files) == ["heap.pprof", "heap.2.pprof", "stacks.txt", "heap.prof"]
    assert failures(result) == ["not a profile: it looks like JSON"]


def test_a_server_with_no_profiles_says_what_was_tried():
    with serving({"GET /heap": (302, b"")}) as (url, seen):
        (failure,) = failures(collect(url))
    assert "debug/pprof/, prof/ or the URL itself" in failure and "redirects (302)" in failure
    assert "/elsewhere" not in [request.path for request in seen]


def test_credentials_are_sent_and_never_recorded():
    def echo(handler):
        return 500, f"secret {handler.path} {handler.headers['Authorization']}".encode()

    with serving({"GET /a": echo, "GET /b?token=secret": echo}) as (url, seen):
        result = collect(url.replace("//", "//me:secret@") + "/a", f"{url}/b?token=secret")
    assert seen[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"
    assert failures(result) == ["a profile was not collected: it answered 500"] * 2


def stall(handler):
    handler.rfile.read(1)  # until the client hangs up


def trickle(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    with suppress(OSError):
        while not threading.Event().wait(0.02):
            handler.wfile.write(b"x")


@pytest.mark.parametrize("slow", [stall, trickle])
def test_a_slow_node_costs_one_timeout(slow):
    with serving({"GET /debug/pprof/heap?gc=1": slow}) as (url, seen):
        result = collect(url, f"{url}/other", timeout=0.5)
    assert [request.path for request in seen] == ["/debug/pprof/heap?gc=1"]
    assert failures(result) == ["no whole answer in 0.5 s; if it is only slow, raise --timeout"]


def test_an_endless_reply_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "PROFILE_BYTES", 10)
    with serving({"GET /a": trickle}) as (url, _):
        assert "the reply's size is over the limit" in failures(collect(f"{url}/a"))[0]


def test_nodes_go_in_parallel_up_to_the_bound(monkeypatch):
    monkeypatch.setattr(collecting, "NODES_AT_ONCE", 3)
    together, inside, counts = threading.Barrier(3, timeout=60), [], []

    def meet(handler):
        inside.append(handler)
        counts.append(len(inside))
        together.wait()
        inside.remove(handler)
        return HEAP

    with serving({"GET /a": meet}) as (url, _):
        result = collect(targets={str(n): [f"{url}/a"] for n in range(9)})
    assert result.files == {f"{n}/heap.pprof": HEAP for n in range(9)}
    assert max(counts) == 3


METRICS = b"""# TYPE queries_total counter
queries_total{user="ann@example.com"} 5
shop_build_info{version="1.2.3",user="ann@example.com"} 1
process_resident_memory_bytes 4.194304e+07
process_start_time_seconds 1.76732280025e+09
"""
FACTS = b"""process_resident_memory_bytes 41943040
process_start_time_seconds 1767322800.25
process_build_info{version="1.2.3"} 1
"""


@pytest.mark.parametrize(
    ("paths", "route"),
    [
        (["/a/prof"], "/a/metrics"),
        (["/a/debug/pprof/heap"], "/a/metrics"),
        (["/a/prof", "/other/metrics"], "/other/metrics"),
    ],
)
def test_of_the_metrics_only_the_facts_are_stored(paths, route):
    heaps = {"GET /a/prof/heap": HEAP, "GET /a/debug/pprof/heap?gc=1": HEAP}
    with serving({**heaps, f"GET {route}": METRICS}) as (url, _):
        result = collect(*(url + path for path in paths), seconds=0)
    assert (result.files, failures(result)) == ({"heap.pprof": HEAP, "metrics.txt": FACTS}, [])


@pytest.mark.parametrize("reply", [(500, b""), b"<html>", stall], ids=["error", "page", "slow"])
def test_metrics_that_nobody_asked_for_cost_nothing(reply):
    with serving({"GET /heap": HEAP, "GET /metrics": reply, "POST /cpu": CPU}) as (url, _):
        result = collect(url, timeout=1)
        asked = collect(f"{url}/metrics", timeout=1)
    assert (result.files, failures(result)) == ({"heap.pprof": HEAP, "cpu.pprof": CPU}, [])
    assert len(failures(asked)) == 1


def test_a_series_goes_on_after_a_failure_and_takes_one_cpu_profile():
    heaps = iter([HEAP, (503, b"restarting"), HEAP])
    with serving({"GET /heap": lambda _: next(heaps), "POST /cpu": CPU}) as (url, seen):
        result = collect(repeat=3, targets={"n": [url], "wrong": [f"{url}/wrong"]})
    (first, _), (last, _), (with_cpu, cpu) = (path.split("/")[1:] for path in result.files)
    assert first < last == with_cpu and cpu == "cpu.pprof"
    assert failures(result) == [
        "in 1 of 3 snapshots, heap.pprof was not collected: it answered 503; restarting",
        "no such route (404)",
    ]
    paths = [request.path for request in seen]
    assert (paths.count("/wrong"), paths.count("/prof/heap")) == (1, 1)
