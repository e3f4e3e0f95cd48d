"""Where each kind of server offers its profiles."""

from __future__ import annotations

import json
import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from symbolize_app.profile.formats import Reading

HEAP, CPU = "heap.pprof", "cpu.pprof"
# CockroachDB's names, which every other command knows.
LABELLED_STACKS, STACKS = "stacks_with_labels.txt", "stacks.txt"

_GO = "/debug/pprof"
_MATERIALIZE = "/prof"  # on environmentd; clusterd has the same routes under /
_HERTZ = 99
_GO_DEFAULT_SECONDS = 30


class Request(NamedTuple):
    file: str  # empty where the reply's content decides
    url: str
    seconds: int = 0  # how long the server samples before it answers
    json_body: bytes | None = None  # makes it a POST


Plan = list[Request]
"""One server's requests, in order. The first shows whether it is that kind of server."""


def plans_for(url: str, seconds: int) -> list[Plan]:
    """What the URL may be, most likely first. No CPU profile where `seconds` is 0."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    base = parts._replace(path=path, fragment="").geturl()
    if parts.query:
        return [[_single(url)]]
    if path.endswith(_GO):
        return [_go(base, seconds)]
    if path.endswith(_MATERIALIZE):
        return [_materialize(base, seconds)]
    if path and not parts.path.endswith("/"):
        return [[_single(url)]]
    return [
        _go(base + _GO, seconds),
        _materialize(base + _MATERIALIZE, seconds),
        _materialize(base, seconds),
    ]


def file_for(reading: Reading) -> str:
    """The name for what a full URL returned."""
    stacks = {"goroutine-debug1": LABELLED_STACKS, "goroutine-debug2": STACKS}
    extension = reading.format if reading.format in ("pprof", "mzfg") else "prof"
    return stacks.get(reading.format, f"{reading.kind}.{extension}")


def _go(base: str, seconds: int) -> Plan:
    snapshots = [
        Request(HEAP, f"{base}/heap"),
        Request(LABELLED_STACKS, f"{base}/goroutine?debug=1"),
        Request(STACKS, f"{base}/goroutine?debug=2"),
    ]
    cpu = Request(CPU, f"{base}/profile?seconds={seconds}", seconds)
    return [*snapshots, cpu] if seconds else snapshots


def _materialize(base: str, seconds: int) -> Plan:
    """The heap comes first, because a CPU capture suspends heap profiling."""
    heap = Request(HEAP, f"{base}/heap")
    body = json.dumps({"seconds": seconds, "hz": _HERTZ}).encode()
    return [heap, Request(CPU, f"{base}/cpu", seconds, body)] if seconds else [heap]


def _single(url: str) -> Request:
    parts = urlsplit(url)
    asked = parse_qs(parts.query).get("seconds", [""])[0]
    if re.fullmatch("[0-9]{1,6}", asked):
        return Request("", url, int(asked))
    return Request("", url, _GO_DEFAULT_SECONDS if parts.path.endswith("/profile") else 0)
