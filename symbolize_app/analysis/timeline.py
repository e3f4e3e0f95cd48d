"""A node's snapshots: picking one by time, and each place's weight over all of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from symbolize_app.analysis.places import Place, Places
from symbolize_app.analysis.top import flat_weights
from symbolize_app.profile.table import Capture, SampleType, Table
from symbolize_app.util.errors import UsageError

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_DAY = 86_400 * 10**9
_TIME = re.compile(
    r"(?:(\d{4})-(\d\d)-(\d\d)(?:[T ]|$))?(?:(\d\d?)[:_](\d\d)(?:[:_]([0-5]\d(?:\.\d+)?))?)?"
    r" ?(?:Z|UTC|([+-])(\d\d):?(\d\d))?"
)


class Moment(NamedTuple):
    """What --at names: a place in each node's series, or a time."""

    written: str
    position: int | None = None  # as a Python index
    nanos: int = 0  # since the epoch; since midnight UTC where there is no date
    has_date: bool = True

    def pick(self, series: Sequence[Capture]) -> Capture:
        """The nearest. Raises `UsageError` for a time where the snapshots have none."""
        if self.position is not None:
            return series[max(-len(series), min(self.position, len(series) - 1))]
        timed = [each for each in series if each.time_nanos]
        if not timed and len(series) > 1:
            raise UsageError(
                f"the snapshots of {series[0].node} have no times; "
                f"choose one as first, last or a number from 1 to {len(series)}"
            )
        return min(reversed(timed or series), key=self._distance)

    def _distance(self, capture: Capture) -> int:
        ahead = capture.time_nanos - self.nanos
        return abs(ahead) if self.has_date else min(ahead % _DAY, -ahead % _DAY)


class History(NamedTuple):
    """One node over time."""

    captures: list[Capture]
    totals: list[int]
    flat: dict[Place, list[int]]  # the largest change from first to last comes first


def parse_moment(written: str) -> Moment:
    """Raises `ValueError`."""
    if written in ("first", "last"):
        return Moment(written, 0 if written == "first" else -1)
    if re.fullmatch(r"-?[1-9][0-9]{0,5}", written):
        return Moment(written, int(written) - (int(written) > 0))
    match = _TIME.fullmatch(written)
    if not match or not (match[1] or match[4]):
        raise ValueError(
            f"{written!r} is not a time; write 2026-01-02T03:04, 03:04 (UTC), first, last or N"
        )
    year, month, day, hour, minute, second, sign, *zone = match.groups("")
    date = (int(year), int(month), int(day)) if year else (1970, 1, 1)
    time = datetime(*date, int(hour or 0), int(minute or 0), tzinfo=timezone.utc)
    offset = timedelta(hours=int(zone[0]), minutes=int(zone[1])) if sign else timedelta()
    seconds = (time - _EPOCH + (offset if sign == "-" else -offset)).total_seconds()
    return Moment(written, None, int(seconds) * 10**9 + int(float(second or 0) * 1e9), bool(year))


def history(table: Table, series: Sequence[Capture], sample_type: SampleType, by: str) -> History:
    """Of the stacks as they are. A capture that lacks the sample type is left out."""
    captures = [each for each in series if sample_type in each.values]
    places = Places(table, by)
    flats = [flat_weights(table, places, each.weights(sample_type)) for each in captures]
    rows = {
        places.found[index]: [flat.get(index, 0) for flat in flats]
        for index in set[int]().union(*flats)
    }
    ranked = sorted(rows, key=lambda at: (-abs(rows[at][-1] - rows[at][0]), -max(rows[at]), at))
    totals = [each.total(sample_type) for each in captures]
    return History(captures, totals, {place: rows[place] for place in ranked})
