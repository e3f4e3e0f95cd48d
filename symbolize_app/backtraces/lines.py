"""What a program wrote, from a line as loggers, containers and journald wrapped it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_UNIT = r" \S+ [\w.@/-]+(?:\[\d+\])?:"  # syslog's host and program
_PREFIXES = (
    r"\[pod/\S+\]",  # kubectl logs --prefix
    r"[\w.-]+ +\|",  # docker compose logs
    r">+",  # quoted in a mail or a ticket
    rf"[A-Z][a-z][a-z] +\d\d? {_CLOCK}{_UNIT}",
    rf"\d{{4}}[-/]\d\d[-/]\d\d(?:T| +){_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
    rf"(?: std(?:out|err) [FP]| \S+ [\w.@/-]+\[\d+\]:)?",
    rf"(?:\[\d{{4}}-\d\d-\d\d[T ]{_CLOCK}Z?\])(?: ?\[[^\]]*\](?=[ \[]))*",  # spdlog's, as in Envoy
    rf"[IWEF]\d{{4,8}} {_CLOCK} +\d+ \S+:\d+\]",  # glog
)
# CockroachDB's: the last character says that the line continues an entry, and no space follows.
_COCKROACH = (
    rf"[IWEF]\d{{6}} {_CLOCK}(?:[+-]\d{{6}})? \d+ \S+:\d+ ⋮? ?(?:\[.*?\] )?(?:\d* [ +!|=])?"
)
_PREFIX = re.compile(rf"(?:(?:{'|'.join(_PREFIXES)})(?: |$)|{_COCKROACH}){{1,4}}", re.ASCII)
_SOURCE = re.compile(
    r"\[pod/\S+\]|(?<!\S)[\w.-]+(?= +\|)|(?<= )std(?:out|err)(?= [FP])"
    r"|(?<=[\dZ] )\S+ [\w.@/-]+(?:\[\d+\])?(?=:(?: |$))"
)
# Docker's, journald's and the log shippers'. A program's own JSON has none of these.
_SOURCE_KEYS = ("stream", "_HOSTNAME", "_SYSTEMD_UNIT", "_PID", "pod_name", "container_name")
_PREFIX_CHARACTERS = 1000
_NOISE = re.compile(r"\x1b\[[0-9;]{0,20}m|[\u2039\u203a\ufeff\r\0]")  # also CockroachDB's quotes
_TEXT_KEYS = re.compile(
    r"log|line|textpayload|(?:\w+[._])?(?:msg|message|err|error|panic|stacks?|(?:stack|back)_?trace)"
)
_MONGODB = re.compile(r'"backtrace" ?: ?\[ ?\{')  # that form is JSON itself
_DEEPEST = 4  # JSON within JSON


class LogLine(NamedTuple):
    text: str  # without the prefixes that are known. Others may remain
    raw: str  # the log's line, which may hold several of these
    number: int
    source: str = ""  # the container, process or stream that wrote it, where the log says


def unwrap(data: bytes, number: int) -> list[LogLine]:
    """Never empty."""
    raw, sources = data.decode("utf-8", "replace").rstrip(), list[str]()
    texts = list(_texts(raw, _DEEPEST, sources))
    source = " ".join(sources)
    return [LogLine(text, raw, number, source) for text in texts or [""]]


def _texts(text: str, depth: int, sources: list[str] | None) -> Iterator[str]:
    """Adds to `sources` what the outermost wrapping says of the writer."""
    if not (text.isascii() and text.isprintable()):
        text = _NOISE.sub("", text).replace("\xa0", " ")
    if prefix := _PREFIX.match(text, 0, _PREFIX_CHARACTERS):
        text = text[prefix.end() :]
        if sources is not None:
            sources += _SOURCE.findall(prefix[0])
    entry = _json_entry(text) if depth and text.startswith('{"') else {}
    if values := list(_values(entry, "", _DEEPEST)):
        if sources is not None:
            sources += _json_sources(entry)
        for value in values:
            for each in value.removesuffix("\n").split("\n"):
                yield from _texts(each.rstrip(), depth - 1, None)
    else:  # rsyslog writes a tab and a newline in octal
        yield from text.replace("#011", "\t").split("#012")


def _json_entry(text: str) -> dict[str, object]:
    try:
        return {} if _MONGODB.search(text) else dict(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _json_sources(entry: dict[str, object]) -> list[str]:
    pod = entry.get("kubernetes")  # Fluentd's and Fluent Bit's
    fields = {**entry, **pod} if isinstance(pod, dict) else entry
    return [str(fields[key])[:200] for key in _SOURCE_KEYS if key in fields]


def _values(value: object, key: str, depth: int) -> Iterator[str]:
    """The messages first, then the stacks, as a program would have printed them."""
    if isinstance(value, str):
        if _TEXT_KEYS.fullmatch(key.lower()):
            yield value
    elif depth and isinstance(value, list):
        for each in value:
            yield from _values(each, key, depth - 1)
    elif depth and isinstance(value, dict):
        for name in sorted(value, key=lambda each: "stack" in each or "trace" in each):
            yield from _values(value[name], name, depth - 1)
