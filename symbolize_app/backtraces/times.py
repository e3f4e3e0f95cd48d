"""The time at the start of a log's line."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?"
_ZONE = r"(?P<zone>Z| UTC|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d))?"
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:T| +){_CLOCK}{_ZONE}",
        rf"\b[IWEF](?P<year>\d{{4}}|\d\d)?(?P<month>\d\d)(?P<day>\d\d) {_CLOCK}",  # glog's
        rf"\b(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_CLOCK}",  # syslog's
    )
]
# abseil's, glog's, journald's in microseconds, zap's and CockroachDB's JSON
_UNIX = re.compile(
    r'(?:received at time=|Aborted at |"(?:__REALTIME_TIMESTAMP|ts|timestamp)" ?: ?"?)(\d{10})',
    re.ASCII,
)
_SEARCHED = 300  # characters at each end: Docker puts the time last
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class LogTime(NamedTuple):
    """Ordered by time. One without a zone counts as UTC, and one without a year as recent."""

    seconds: float  # since 1970
    text: str  # with no more than the log says, as `2026-03-01T12:00:05Z` or `Mar 1 12:00:05`
    is_precise: bool = False  # to a fraction of a second


def time_of(line: str, written: float) -> LogTime | None:
    """`written` is when the log was last changed, which supplies a missing year."""
    parts = [line[:_SEARCHED], line[-_SEARCHED:]] if line.endswith("}") else [line[:_SEARCHED]]
    for part in parts:
        found = filter(None, (pattern.search(part) for pattern in _DATES))
        if match := min(found, key=re.Match.start, default=None):
            with suppress(ValueError, OverflowError):
                return _moment(match.groupdict(), written)
        if match := _UNIX.search(part):
            time = _EPOCH + timedelta(seconds=int(match[1]))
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
