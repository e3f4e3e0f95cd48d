"""Strips the prefixes or JSON around a log's line, and reads its stream, level and time there.

A line has up to two layers. A carrier, such as kubectl or journald, wraps all that a process
writes. The program's logger wraps only what goes through it, and a crash report often does not.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from enum import IntEnum
from typing import NamedTuple

from symbolize_app.backtraces.trace import LogTime


class Level(IntEnum):
    NONE = 0
    INFO = 1  # and everything below it
    ERROR = 2  # from a warning to a critical error, which programs all survive
    FATAL = 3


class Entry(NamedTuple):
    """Holds one line that a program logged, less its prefixes. A JSON record may give several."""

    text: str  # a prefix of an unknown form may remain
    number: int  # of the log's line
    head: str = ""  # what was taken off, with the time and the caller
    stream: str = ""  # the container or process that wrote it, where the log says
    pod: str = ""
    level: Level = Level.NONE
    is_logged: bool = False  # a logger started an entry here


_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_CARRIER = re.compile(
    rf"""(?: (?P<container> \[pod/(?P<pod>[^\s/]+)/\S+\] | [\w.-]+(?=[ ]+\|) ) (?:[ ]+\|)?
      | >+  # quoted in a mail or a ticket
      | (?: (?:{_MONTH})[ ]+\d\d?[ ]{_CLOCK}(?=[ ]\S+[ ][\w.@/-]+(?:\[\d+\])?:)
          | \d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d) )
        (?:[ ](?P<pipe>stdout|stderr)[ ][FP]
          |[ ](?P<unit>(?![A-Z]+[ ])[\w.-]+[ ](?:[\w.@/-]+\[\d+\]|kernel)
                      |(?<=[ ]\d\d:\d\d:\d\d[ ])\S+[ ][\w.@/-]+):)?
    )(?:[ ]|$)""",
    re.ASCII | re.VERBOSE,
)
_POD_AND_CONTAINER = re.compile(r"([a-z][a-z0-9-]*-[a-z0-9]+) [a-z][a-z0-9-]*(?: |$)")

_LEVELS = {
    Level.INFO: "i d d1 d2 trace debug dbg info inf notice note log system detail statement",
    Level.ERROR: "w e warn warning wrn error erro err crit critical alert emerg severe dpanic",
    Level.FATAL: "f fatal fata ftl panic pnc",
}
_LEVEL_OF = {word: level for level, words in _LEVELS.items() for word in words.split()}
_WORD = "|".join(sorted((word for word in _LEVEL_OF if word[2:]), key=len, reverse=True))
_LEVEL = re.compile(
    rf"(?<![\w./-])({_WORD.upper()}|(?:{_WORD.title()})(?=:))\b(?![./-])"
    rf"|(?:[\[<\t:]|level=\"?)((?i:{_WORD}))(?=[\]>\t \"]|$)"
)
_SITE = r"[\w./@-]+\.[a-z]+:\d+"
# The last character of CockroachDB's says whether the line continues an entry.
_GLOG = re.compile(
    rf"([IWEF])\d{{4,8}} {_CLOCK}(?:[+-]\d{{6}})? +\d+ \S+:\d+"
    r"(?:\] ?| ⋮? ?(?:\[.*?\] )?(?:\d* (?:([+!|])|[ =]))?)"
)
_FIELD = rf"""(?:\d{{4}}[-/.]\d\d[-/.]\d\d|\d\d?[ -](?:{_MONTH})[ -]\d{{4}}|\d{{6}}
        |(?:{_MONTH})[ ]+\d\d?)(?:T|[ ]+){_CLOCK}(?:Z|[ ]?[+-]\d\d:?\d\d|[ ][A-Z]{{2}}[TC]\b)?[|:]?
    | (?<=\d[ ])\S{{1,80}}[|:][ ](?:{_WORD.upper()}|{_WORD.title()}):  # the writer, after the time
    | (?:\[(?!0x)[^\]"]{{0,200}}\])+:? | <\w+> | \{{[\w:-]*\}}
    | \(\d+\)[ ]: | \d+:[A-Z] | \d+\#\d+: | \d+(?=[ ]\[)
    | (?:{_WORD.upper()})(?::|\[\w+\])? | (?<=\t)(?:{_WORD})(?:\t[^\t]*{_SITE})?
    | (?:time|ts|t|level|lvl|caller|source)=(?:"[^"]*"|\S+) | (?<=\d[ ])[*\#.-](?=[ ])"""
_LOGGER = re.compile(rf"(?:(?:{_FIELD})(?:[ ]+|\t|$)){{1,12}}", re.ASCII | re.VERBOSE)
_HAS_CLOCK = re.compile(_CLOCK)
_PREFIX_CHARACTERS = 1000
_NOISE = re.compile(r"\x1b\[[0-9;]{0,20}m|[\u2039\u203a\ufeff\r\0]|\tthread=\d+$")

# These are the keys of JSON lines. Only a log collector adds the pod and stream keys.
_POD_KEYS = ("pod_name", "podName")
_STREAM_KEYS = (*_POD_KEYS, "container_name", "containerName", "stream", "_HOSTNAME", "_PID")
_LEVEL_KEYS = ("level", "lvl", "severity", "s", "@level", "log.level")
_HEAD_KEYS = re.compile(r"@?t(?:s|ime|imestamp)?|\$date|__realtime_timestamp|caller")
_TEXT_KEYS = re.compile(
    r"log|line|textpayload|@message|(?:\w+[._])?(?:msg|message|err|error|panic)"
    r"|panic\.(?:payload|location)"
)
_STACK_KEYS = re.compile(r"(?:\w+[._])?(?:stacks?|(?:stack|back)_?trace)")
FRAMES_AS_JSON = re.compile(r'\{ ?"backtrace" ?: ?\[ ?\{')
_DEEPEST = 4  # JSON within JSON


def has_pods(head: bytes) -> bool:
    """Tells whether every line starts with a pod and a container, as the tool stern prints them."""
    lines = _NOISE.sub("", head.decode(errors="replace")).split("\n")[:-1]
    lines = [line for line in lines if not line.startswith(("+ ", "- "))]  # stern's own
    return len(lines) > 2 and all(map(_POD_AND_CONTAINER.match, lines))


def unwrap(data: bytes, number: int, has_pod: bool = False) -> list[Entry]:
    """Returns the entries in one line of a log. `has_pod` is what `has_pods` said of that log."""
    entry = Entry(data.decode("utf-8", "replace").rstrip(), number)
    if has_pod and (pod := _POD_AND_CONTAINER.match(text := _NOISE.sub("", entry.text))):
        entry = Entry(text[pod.end() :], number, stream=pod[0].strip(), pod=pod[1])
    return list(_unwrapped(entry, _DEEPEST))


def _unwrapped(entry: Entry, depth: int) -> Iterator[Entry]:
    text, number, head, stream, pod, level, is_logged = entry
    text = _NOISE.sub("", text).replace("\xa0", " ")
    for _ in range(_DEEPEST):
        if not (carrier := _CARRIER.match(text, 0, _PREFIX_CHARACTERS)):
            break
        text, head, pod = text[carrier.end() :], head + carrier[0], carrier["pod"] or pod
        stream += carrier["container"] or carrier["pipe"] or carrier["unit"] or ""
    if glog := _GLOG.match(text, 0, _PREFIX_CHARACTERS):
        text, head, is_logged = text[glog.end() :], head + glog[0], not glog[2]
        level = _LEVEL_OF[glog[1].lower()] if is_logged else Level.NONE
    elif not is_logged and (logger := _LOGGER.match(text, 0, _PREFIX_CHARACTERS)):
        level = _level_in(logger[0])
        if level or _HAS_CLOCK.search(logger[0]):
            text, head, is_logged = text[logger.end() :], head + logger[0], True
    if depth and text.startswith('{"') and (fields := _json_fields(text)):
        outer = Entry(text, number, head, stream, pod, level, is_logged)
        yield from _from_json(outer, fields, depth)
        return
    if text.count("\\n") > 1 and not FRAMES_AS_JSON.search(text):  # a quoted field, as in logfmt
        text = re.sub(r'="(?=[^"]*\\n)|"$|\\n', "#012", text).replace("\\t", "\t")
    first, *rest = text.replace("#011", "\t").split("#012")  # rsyslog's tab and newline
    yield Entry(first, number, head, stream, pod, level, is_logged)
    yield from (Entry(line, number, head, stream, pod) for line in rest)


def _level_in(header: str) -> Level:
    if re.search(r"(FATAL: |\d\] FATAL:) $", header):  # in PostgreSQL, it ends one connection
        return Level.ERROR
    word = _LEVEL.search(header)
    return _LEVEL_OF[(word[1] or word[2]).lower()] if word else Level.NONE


def _json_fields(text: str) -> list[tuple[str, str]]:
    try:
        return list(_flattened(json.loads(text), "", _DEEPEST))
    except (ValueError, RecursionError):
        return []


def _flattened(value: object, key: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, (str, int, float)):
        yield key, str(value)
    elif isinstance(value, dict) and str(value.get("backtrace")).startswith("[{"):
        yield "stack", json.dumps({"backtrace": None, **value})  # with that key first
    elif depth and isinstance(value, (list, dict)):
        pairs = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for name, item in pairs:
            yield from _flattened(item, name, depth - 1)


def _from_json(outer: Entry, fields: list[tuple[str, str]], depth: int) -> Iterator[Entry]:
    """Yields the lines of a JSON log record's message, and then those of its stack fields."""

    def values(keys: re.Pattern[str]) -> list[str]:
        return [value.removesuffix("\n") for key, value in fields if keys.fullmatch(key.lower())]

    known = dict(reversed(fields))
    stream = " ".join(known[key][:200] for key in _STREAM_KEYS if key in known)
    word = next((known[key] for key in _LEVEL_KEYS if key in known and not stream), "")
    messages = list(filter(None, values(_TEXT_KEYS)))
    message = ": ".join(messages[:1] if stream else messages)
    entry = outer._replace(
        head=" ".join([*values(_HEAD_KEYS), outer.head])[:_PREFIX_CHARACTERS],
        stream=outer.stream + stream,
        pod=next((known[key] for key in _POD_KEYS if key in known), outer.pod),
        level=_LEVEL_OF.get(word.lower(), outer.level),
        is_logged=bool(word) or outer.is_logged,
    )
    for line in "\n".join([message, *values(_STACK_KEYS)]).split("\n"):
        for inner in _unwrapped(entry._replace(text=line.rstrip()), depth - 1):
            yield inner._replace(stream=entry.stream)
        entry = entry._replace(level=Level.NONE, is_logged=False)


_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?"
_ZONE = r"(?P<zone>Z| UTC| ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d))?"
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)(?:T| +){_TIME}{_ZONE}",
        rf"\b(?:[IWEF]|(?=\d{{6}} ))(?P<year>\d{{4}}|\d\d)?(?P<month>\d\d)(?P<day>\d\d) +{_TIME}",
        rf"\b(?P<day>\d\d?)[ -](?P<month>{_MONTH})[ -](?P<year>\d{{4}}) {_TIME}",
        rf"\b(?P<month>{_MONTH}) +(?P<day>\d\d?) {_TIME}(?: (?P<year>\d{{4}})\])?",
    )
]
_UNIX = re.compile(r"(?:^|time=|Aborted at )(1\d{9})(?:\d{3}|\d{6}|\d{9})?\b", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def time_in(head: str, written: float) -> LogTime | None:
    """Returns a prefix's first time, or None. A missing year comes from the Unix time `written`."""
    found = filter(None, (pattern.search(head, 0, _PREFIX_CHARACTERS) for pattern in _DATES))
    if date := min(found, key=re.Match.start, default=None):
        with suppress(ValueError, OverflowError):
            return _moment(date.groupdict(), written)
    if unix := _UNIX.search(head):
        time = _EPOCH + timedelta(seconds=int(unix[1]))
        return LogTime(time.timestamp(), f"{time:%Y-%m-%dT%H:%M:%S}Z")
    return None


def _moment(parts: dict[str, str], written: float) -> LogTime:
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"]) + 1
    day, hour, minute, second = (int(parts[key]) for key in ("day", "hour", "minute", "second"))
    if stated := parts.get("year"):
        year = int(stated.rjust(4, "0")) + (2000 if len(stated) == 2 else 0)
    else:
        last = _EPOCH + timedelta(seconds=written, days=1)  # the zones may differ
        year = last.year - ((month, day) > (last.month, last.day))
    time = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
    if parts.get("sign"):
        ahead = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"]))
        time -= ahead if parts["sign"] == "+" else -ahead
    date = f"{time:%Y-%m-%d}T" if stated else f"{_MONTHS[month - 1]} {day} "
    text = f"{date}{time:%H:%M:%S}{'Z' if parts.get('zone') else ''}"
    fraction = parts["fraction"]
    return LogTime(time.timestamp() + float(f".{(fraction or '.0')[1:]}"), text, bool(fraction))
