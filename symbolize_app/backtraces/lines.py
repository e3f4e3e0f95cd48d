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


def unwrap(data: bytes, number: int) -> list[LogLine]:
    """Never empty."""
    raw = data.decode("utf-8", "replace").rstrip()
    return [LogLine(text, raw, number) for text in _texts(raw, _DEEPEST)] or [
        LogLine("", raw, number)
    ]


def _texts(text: str, depth: int) -> Iterator[str]:
    if not (text.isascii() and text.isprintable()):
        text = _NOISE.sub("", text).replace("\xa0", " ")
    if prefix := _PREFIX.match(text, 0, _PREFIX_CHARACTERS):
        text = text[prefix.end() :]
    if depth and text.startswith('{"') and (values := _json_texts(text)):
        for value in values:
            for each in value.removesuffix("\n").split("\n"):
                yield from _texts(each.rstrip(), depth - 1)
    else:  # rsyslog writes a tab and a newline in octal
        yield from text.replace("#011", "\t").split("#012")


def _json_texts(text: str) -> list[str]:
    if _MONGODB.search(text):
        return []
    try:
        return list(_values(json.loads(text), "", _DEEPEST))
    except (ValueError, RecursionError):
        return []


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
