"""What the terminal, the report and the ticket all say of a run, in the same words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from symbolize_app.record import ProfileRecord, Status
from symbolize_app.run import Run
from symbolize_app.util.units import plural

DETAILS = {"inlines": "names, lines and inlined calls", "names": "function names only"}

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def tally(profiles: Sequence[ProfileRecord]) -> str:
    """Like `5 profiles: 4 OK, 1 FAILED`."""
    counts = Counter(each.status for each in profiles)
    parts = ", ".join(f"{counts[each]:,} {each.value}" for each in Status if counts[each])
    return f"{plural(len(profiles), 'profile')}: {parts}"


def overview(run: Run) -> str:
    """The tally, and when the newest profile was taken if any says."""
    seconds = max((each.time_nanos for each in run.profiles), default=0) // 10**9
    when = f"; taken {_EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M} UTC"
    return tally(run.record.profiles) + (when if seconds > 0 else "")


def kind_title(kind: str) -> str:
    return {"cpu": "CPU", "goroutine": "Goroutines"}.get(kind, kind.capitalize())
