"""Takes profiles from running processes into a zip, which is laid out as CockroachDB's are.

One snapshot is stored as `TOP/nodes/NAME/FILE`, and a series as `TOP/nodes/NAME/TIME/FILE`.
Each node has a thread and a clock of its own, so a slow node delays no other node's snapshots.
No message holds a credential. A failed request's holds no URL either, as it is stored in the dump.
"""

from __future__ import annotations

import json
import re
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from symbolize_app.dump.manifest import ListedError, Manifest
from symbolize_app.dump.pack.zipapp import new_entry
from symbolize_app.dump.paths import MANIFEST
from symbolize_app.dump.state.producers import as_metrics, read_metrics
from symbolize_app.profile import formats
from symbolize_app.profile.formats.lines import Lines
from symbolize_app.profile.formats.problems import FormatError
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util import http, limits, utf8
from symbolize_app.util.files import cause
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.problems import SymbolizeError, UsageError
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural
from symbolize_app.util.urls import is_url, without_credentials
from symbolize_app.util.workers import in_background

NODES_AT_ONCE = 32  # enough that most clusters' CPU profiles cover the same seconds
_TIME = "%Y%m%dT%H%M%SZ"
HEAP, CPU, METRICS = "heap.pprof", "cpu.pprof", "metrics.txt"
LABELLED_STACKS, STACKS = "stacks_with_labels.txt", "stacks.txt"  # as CockroachDB names them

_GO = "/debug/pprof"
_MATERIALIZE = "/prof"  # on environmentd; clusterd has the same routes under /
_HERTZ = 99
_GO_DEFAULT_SECONDS = 30
_OPTIONAL_TIMEOUT = 5
_QUOTED_BYTES = 200
_ADVICE = {
    401: "put user:password@ in its URL",
    409: "another capture is running, so try again later",
}

Targets = dict[str, list[str]]  # each node's URLs, in the order given
_EXAMPLE = "as in web-1=http://10.0.0.7:6060"
_TARGET = re.compile(r"([^=\s]*)\s*[=\s]\s*(\S+)")
# A name becomes a folder, on any system: no separator, and no dot at either end.
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9_-])?")
_COMMENT = re.compile(r"(?:^|\s)#.*")


class Schedule(NamedTuple):
    seconds: int  # of the CPU profile
    timeout: float  # for each profile, besides its length
    repeat: int = 1
    every: float = 0  # at least 1 in a series, as a snapshot's folder is named for its second


class Collected:
    """Stores each file in a zip as it arrives, so that the profiles are never all in memory.

    Only the nodes' threads write. Ctrl-C reaches the main thread, so it never cuts a file short.
    """

    def __init__(self, path: Path) -> None:
        self.top = time.strftime(f"dump-{_TIME}", time.gmtime())  # the folder that holds it all
        self.profiles: Counter[str] = Counter()  # by node
        self.errors: list[ListedError] = []
        self.is_interrupted = self.is_closed = False
        self._zip, self._lock = zipfile.ZipFile(path, "w"), threading.Lock()

    def add(self, node: str, folder: str, name: str, data: bytes) -> None:
        start = f"{self.top}/nodes/{node}/{folder}"
        stem, _, extension = name.partition(".")
        with self._lock:
            if self.is_closed:
                return
            path, number = start + name, 1
            while path in self._zip.NameToInfo:
                number += 1
                path = f"{start}{stem}.{number}.{extension}"
            self._zip.writestr(new_entry(path, 0o644, time.localtime()[:6]), data)
            if name != METRICS:
                self.profiles[node] += 1

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._zip.close()


def collect(path: Path, targets: Targets, schedule: Schedule, progress: Progress) -> Collected:
    """Fetches profiles into a zip, and records each failure. Ctrl-C ends a series early."""
    turns = threading.Semaphore(NODES_AT_ONCE)
    with closing(http.Network()) as network, closing(Collected(path)) as collected:
        nodes = [_Node(name, urls, schedule, network, collected) for name, urls in targets.items()]
        tasks = [partial(node.take_snapshots, turns, progress) for node in nodes]
        try:
            for wait in list(map(in_background, tasks)):
                wait()
        except KeyboardInterrupt:
            if schedule.repeat == 1:
                raise
            collected.is_interrupted = True
    for node in sorted(nodes, key=lambda node: natural_order(node.name)):
        errors = node.errors()
        if not (errors or collected.profiles[node.name]) and collected.is_interrupted:
            errors = [ListedError(node.name, "the collection was interrupted before it answered")]
        collected.errors += errors
    return collected


def record_errors(path: Path, collected: Collected) -> None:
    """Stores the collection's errors in a zip's manifest, so that a later `pack` keeps them."""
    with zipfile.ZipFile(path, "a") as archive:
        manifest = Manifest(errors=tuple(collected.errors))
        archive.writestr(f"{collected.top}/{MANIFEST}", manifest.to_bytes())


class _Node:
    """Takes one node's snapshots, one profile at a time."""

    def __init__(
        self, name: str, urls: list[str], schedule: Schedule, web: http.Network, archive: Collected
    ) -> None:
        self.name, self._schedule, self._network, self._archive = name, schedule, web, archive
        self._plans = [plans_for(url, schedule.seconds) for url in urls]
        self._failures: list[tuple[int, ListedError]] = []  # each with its snapshot's number
        self._number, self._folder, self._taken = 0, "", 0  # of the current snapshot

    def take_snapshots(self, turns: threading.Semaphore, progress: Progress) -> None:
        """Takes the scheduled snapshots. It stops early if the first one brought no profile."""
        repeat, due = self._schedule.repeat, 0.0
        for number in range(1, repeat + 1):
            time.sleep(max(0, due - time.monotonic()))
            with turns:
                self._number, self._taken = number, 0
                self._folder = time.strftime(f"{_TIME}/", time.gmtime()) if repeat > 1 else ""
                due = time.monotonic() + self._schedule.every
                if not self._archive.is_closed:
                    self._take_snapshot()
            if self._archive.is_closed:
                return
            which = f"snapshot {number} of {repeat}, " if repeat > 1 else ""
            progress.step(f"{self.name}: {which}{plural(self._taken, 'profile')}")
            if not self._archive.profiles[self.name]:
                return

    def errors(self) -> list[ListedError]:
        """Lists each failure once. In a series, it says how many snapshots it concerns."""
        failures = self._failures[:]
        if self._number <= 1:
            return [error for _, error in failures]
        counts = Counter(error for _, error in dict.fromkeys(failures))
        return [
            replace(error, message=f"in {count} of {self._number} snapshots, {error.message}")
            for error, count in counts.items()
        ]

    def _take_snapshot(self) -> None:
        is_last = self._number == self._schedule.repeat
        try:
            for plans in self._plans:
                for request in self._start(plans):
                    if request.is_repeated or is_last:
                        self._try(request)
        except NodeDown as error:
            self._fail(f"the rest was not collected: {error}" if self._taken else str(error))

    def _start(self, plans: list[Plan]) -> Plan:
        """Finds out what kind of server a URL is, and returns the remaining requests for it.

        Each plan lists the requests for one kind. The first plan whose first request works is kept,
        and the others are dropped. If none works, the first whose route exists is followed. If no
        route exists, it records the failure and returns an empty list.
        """
        errors = []
        for plan in plans:
            try:
                self._take(plan[0])
                plans[:] = [plan]
                return plan[1:]
            except NotServed as error:
                errors.append(error)
        for plan, refusal in zip(plans, errors):
            if not isinstance(refusal, NoRoute):
                self._fail_at(plan[0], refusal)
                return plan[1:]
        why = "; ".join(dict.fromkeys(map(str, errors)))
        if len(plans) > 1:
            why = f"no profiles under debug/pprof/, prof/ or the URL itself: {why}; check the port"
        self._fail(why)
        return []

    def _try(self, request: Fetch) -> None:
        try:
            self._take(request)
        except NotServed as error:
            if not request.is_optional:
                self._fail_at(request, error)
        except NodeDown:
            if not request.is_optional:
                raise

    def _take(self, request: Fetch) -> None:
        name, data = _download(self._network, request, self._schedule.timeout)
        self._archive.add(self.name, self._folder, name, data)
        self._taken += name != METRICS

    def _fail_at(self, request: Fetch, why: NotServed) -> None:
        message = f"{request.file or 'a profile'} was not collected: {why}"
        self._fail(message, kind_by_name(request.file))

    def _fail(self, message: str, kind: str | None = None) -> None:
        self._failures.append((self._number, ListedError(self.name, message, kind)))


def read_targets(typed: Sequence[str], file: Path | None) -> Targets:
    """Reads NAME=URL from the command line and from a file. Raises `UsageError`."""
    given = [(f"target {number}", text) for number, text in enumerate(typed, 1)]
    targets: Targets = {}
    spellings: dict[str, str] = {}
    for where, text in [*given, *(_listed(file) if file else ())]:
        name, url = _parse(where, text)
        if spellings.setdefault(name.lower(), name) != name:
            other = spellings[name.lower()]
            raise UsageError(f"{where}: {name} and {other} are one folder on macOS; rename one")
        if url not in targets.setdefault(name, []):
            targets[name].append(url)
    if not targets:
        raise UsageError(f"no targets; give NAME=URL, {_EXAMPLE}, or list them in --targets FILE")
    return targets


def _listed(file: Path) -> Iterator[tuple[str, str]]:
    try:
        lines = Lines(file.read_bytes())
        for line in lines:
            if text := _COMMENT.sub("", line).strip():
                yield f"{file}, line {lines.number}", text
    except OSError as error:
        raise UsageError(f"{file}: {cause(error)}; --targets takes a file of NAME=URL") from error
    except SymbolizeError as error:
        raise UsageError(f"{file}: {error}") from error


def _parse(where: str, text: str) -> tuple[str, str]:
    match = _TARGET.fullmatch(text)
    if not match or re.search("[:@?]", match[1]):
        raise UsageError(f"{where} is not NAME=URL; write it {_EXAMPLE}")
    name, url = match.groups()
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{where}: {name!r} cannot name a folder; use up to 128 letters, digits, '.', '_' "
            "and '-', starting with a letter or digit"
        )
    if not is_url(url):
        shown = without_credentials(url)
        raise UsageError(f"{where}: {shown} is not an http or https URL; write it {_EXAMPLE}")
    return name, url


class Fetch(NamedTuple):
    file: str  # empty where the reply's content decides
    url: str
    seconds: int = 0  # how long the server samples before it answers
    json_body: bytes | None = None  # makes it a POST
    is_optional: bool = False  # the user did not ask for it, so a failure is not reported
    is_repeated: bool = True  # False for what is costly, and is taken with the last snapshot only


Plan = list[Fetch]  # for one kind of server; the first request shows whether it is that kind


def plans_for(url: str, seconds: int) -> list[Plan]:
    """Returns a list of requests for each kind of server that the URL may be, likeliest first.

    No CPU profile is requested if `seconds` is 0.
    """
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    base = parts._replace(path=path, fragment="").geturl()
    if path.endswith(("/metrics", "/_status/vars")):
        return [[Fetch(METRICS, url)]]
    if parts.query:
        return [[_single(url)]]
    if path.endswith(_GO):
        return [_go(base, seconds)]
    if path.endswith(_MATERIALIZE):
        return [_materialize(base, seconds)]
    if path.endswith(f"{_GO}/heap"):
        return [[_go(base.removesuffix("/heap"), 0)[0], _metrics(base.rpartition(_GO)[0])]]
    if path and not parts.path.endswith("/"):
        return [[_single(url)]]
    return [
        _go(base + _GO, seconds),
        _materialize(base + _MATERIALIZE, seconds),
        _materialize(base, seconds),
    ]


def _file_for(reading: formats.Reading) -> str:
    """Returns the file name for a profile that came from a URL which the user gave in full."""
    stacks = {"goroutine-debug1": LABELLED_STACKS, "goroutine-debug2": STACKS}
    extension = reading.format if reading.format in ("pprof", "mzfg") else "prof"
    return stacks.get(reading.format, f"{reading.kind}.{extension}")


def _go(base: str, seconds: int) -> Plan:
    """Returns the requests for Go's net/http/pprof.

    Without `gc=1`, the heap may be minutes old, and hold the buffers of our own earlier requests.
    """
    snapshots = [
        Fetch(HEAP, f"{base}/heap?gc=1"),
        _metrics(base.removesuffix(_GO)),
        Fetch(LABELLED_STACKS, f"{base}/goroutine?debug=1"),
        Fetch(STACKS, f"{base}/goroutine?debug=2", is_repeated=False),  # it stops the world
    ]
    cpu = Fetch(CPU, f"{base}/profile?seconds={seconds}", seconds, is_repeated=False)
    return [*snapshots, cpu] if seconds else snapshots


def _materialize(base: str, seconds: int) -> Plan:
    """Returns Materialize's requests, heap first, as a CPU capture suspends heap profiling."""
    snapshots = [Fetch(HEAP, f"{base}/heap"), _metrics(base.removesuffix(_MATERIALIZE))]
    body = json.dumps({"seconds": seconds, "hz": _HERTZ}).encode()
    cpu = Fetch(CPU, f"{base}/cpu", seconds, body, is_repeated=False)
    return [*snapshots, cpu] if seconds else snapshots


def _metrics(root: str) -> Fetch:
    return Fetch(METRICS, f"{root}/metrics", is_optional=True)


def _single(url: str) -> Fetch:
    parts = urlsplit(url)
    asked = parse_qs(parts.query).get("seconds", [""])[0]
    if re.fullmatch("[0-9]{1,6}", asked):
        return Fetch("", url, int(asked))
    return Fetch("", url, _GO_DEFAULT_SECONDS if parts.path.endswith("/profile") else 0)


class NotServed(SymbolizeError):
    """The node answers, but not with this profile."""


class NoRoute(NotServed):
    """The server has no profiles at the requested path."""


class NodeDown(SymbolizeError):
    """The node is unreachable or too slow, so the rest of this snapshot is skipped."""


def _download(connections: http.Network, request: Fetch, timeout: float) -> tuple[str, bytes]:
    """Returns a file's name and its whole, valid content. Raises `NotServed` or `NodeDown`."""
    allowed = min(timeout, _OPTIONAL_TIMEOUT) if request.is_optional else timeout + request.seconds
    try:
        data = _fetch(connections, request, allowed)
        if request.file == METRICS:
            return METRICS, _facts_in(data)
        reading = formats.read(data)
    except (http.Stalled, TimeoutError) as error:
        why = f"no whole answer in {allowed:g} s; if it is only slow, raise --timeout"
        raise NodeDown(why) from error
    except http.RequestError as error:
        if http.is_cut(error) or isinstance(error, http.Undecodable):  # as by a handler's panic
            raise NotServed(http.describe(error)) from error
        raise NodeDown(f"cannot reach it: {http.describe(error)}") from error
    except formats.NotAProfile as error:
        raise NoRoute(str(error)) from error
    except (FormatError, limits.OverLimit) as error:
        raise NotServed(str(error)) from error
    return request.file or _file_for(reading), data


def _facts_in(metrics: bytes) -> bytes:
    """Keeps only the resident size, start time and version, as other metrics hold users' data."""
    facts = as_metrics(read_metrics(utf8.decode(metrics)))
    if not facts:
        raise NotServed("its metrics have no resident size, start time or version")
    return facts.encode()


def _fetch(connections: http.Network, request: Fetch, allowed: float) -> bytes:
    deadline = time.monotonic() + allowed
    response = connections.request(
        "POST" if request.json_body else "GET",
        request.url,
        timeout=allowed,
        headers={"Content-Type": "application/json"} if request.json_body else None,
        body=request.json_body,
    )
    with closing(response):
        if response.status != 200:
            raise _refusal(response, request)
        data = bytearray()
        for chunk in limits.bounded(http.body(response), limits.PROFILE_BYTES, "the reply's size"):
            data += chunk
            if time.monotonic() > deadline:  # a trickle never trips the socket's timeout
                raise TimeoutError
        return bytes(data)


def _refusal(response: http.Response, request: Fetch) -> NotServed:
    status = response.status
    if status in (404, 405):
        advice = "; --seconds 0 leaves CPU profiles out" if request.json_body else ""
        return NoRoute(f"no such route ({status}){advice}")
    if 300 <= status < 400:  # not followed, so that credentials go only where the user sent them
        return NoRoute(f"it redirects ({status}); give the URL that it leads to")
    why = _ADVICE.get(status) or _quoted_reply(response, request)
    return NotServed(f"it answered {status}; {why}" if why else f"it answered {status}")


def _quoted_reply(response: http.Response, request: Fetch) -> str:
    """Returns a reply's first line, or "" if it is not plain text or could echo a credential."""
    parts = urlsplit(request.url)
    is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
    has_users_query = bool(parts.query) and request.file in ("", METRICS)
    if not is_plain or "@" in parts.netloc or has_users_query:
        return ""
    return utf8.first_line(next(http.body(response), b"")[:_QUOTED_BYTES])
