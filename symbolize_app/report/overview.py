"""The phrases and the units that the terminal, the report and the ticket share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from symbolize_app.analysis.cluster import Cluster, cores
from symbolize_app.binary.frames import Detail
from symbolize_app.pipeline.run import Logs, ProfileRecord, Run
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.util.problems import Status
from symbolize_app.util.units import plural

_LADDERS = {
    "bytes": ((1, "B"), (1 << 10, "KiB"), (1 << 20, "MiB"), (1 << 30, "GiB"), (1 << 40, "TiB")),
    "nanoseconds": ((1, "ns"), (10**3, "us"), (10**6, "ms"), (10**9, "s")),
}


def format_weight(weight: int, unit: str) -> str:
    """Memory is in powers of 1024, as in pprof. A count, or an unknown unit, is a bare number."""
    ladder = _LADDERS.get(unit)
    if ladder is None or weight == 0:
        return f"{weight:,}"
    scale, name = max(step for step in ladder if step[0] <= abs(weight))
    return f"{weight} {name}" if scale == 1 else f"{weight / scale:,.1f} {name}"


def format_change(weight: int, unit: str) -> str:
    return f"{'+' if weight > 0 else ''}{format_weight(weight, unit)}"


def format_cores(cores: float) -> str:
    return f"{cores:,.2f} cores" if cores >= 0.01 or not cores else f"{cores:.3f} cores"


DETAILS = {Detail.INLINES: "names, lines and inlined calls", Detail.NAMES: "function names only"}

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_EVENTS = {"crash": ("crash", "crashes"), "stall": ("stall", "stalls")}
_TITLES = {
    "stall": "Reactor stalls",
    "cpu": "CPU",
    "goroutine": "Goroutines",
    "goroutineleak": "Leaked goroutines",
}


def tally(profiles: Sequence[ProfileRecord]) -> str:
    """Returns text like `5 profiles: 4 OK, 1 FAILED`."""
    counts = Counter(each.status for each in profiles)
    parts = ", ".join(f"{counts[each]:,} {each.value}" for each in Status if counts[each])
    return f"{plural(len(profiles), 'profile')}: {parts}" if profiles else "No profiles"


def logs_tally(logs: Logs) -> list[str]:
    """Returns text like `3 logs: 2 crashes, 40 stalls`, or nothing where there is no log."""
    counts = Counter[str]()
    for each in logs.backtraces:
        counts[each.event] += each.count if each.line else 0  # a pod's state is no log
    parts = ", ".join(plural(counts[key], *words) for key, words in _EVENTS.items() if counts[key])
    return [f"{plural(logs.searched, 'log')}: {parts or 'no crash'}"] if logs.searched else []


def overview(run: Run) -> str:
    """Returns the tally, and when the newest profile was taken if that is known."""
    newest = max((each.time_nanos for each in run.captures), default=0)
    when = f"; taken {utc_time(newest):%Y-%m-%d %H:%M} UTC" if newest >= 10**9 else ""
    return tally(run.profiles) + when


def utc_time(nanos: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanos // 1000)


def kind_title(kind: str) -> str:
    return _TITLES.get(kind, kind.capitalize())


def node_title(name: str) -> str:
    """Puts the word `node` before a name that is only a number."""
    return f"node {name}" if name.isdigit() else name


def coverage(cluster: Cluster) -> str:
    """Returns text like `14 of 16 nodes`."""
    return f"{len(cluster.nodes):,} of {plural(len(cluster.nodes) + len(cluster.absent), 'node')}"


def subject(cluster: Cluster, sample_type: SampleType) -> str:
    """Returns text like `heap (inuse_space) with job=7`."""
    name, unit = sample_type
    measure = name if unit in ("bytes", "nanoseconds", "count", "") else f"{name} in {unit}"
    measured = measure if measure == cluster.kind else f"{cluster.kind} ({measure})"
    if cluster.kind == measure.removesuffix("s") and measure.startswith("goroutine"):
        measured = kind_title(cluster.kind).lower()
    return f"{measured} with {' and '.join(cluster.filters)}" if cluster.filters else measured


def capture_length(captures: Sequence[Capture]) -> str:
    """Returns text like `captured for 10.0 s, 1.25 cores in use`, for CPU profiles."""
    lengths = sorted(each.duration_nanos for each in captures)
    if not (lengths and lengths[0] and captures[0].kind == "cpu"):
        return ""
    ends = dict.fromkeys(format_weight(each, "nanoseconds") for each in (lengths[0], lengths[-1]))
    busy = list(map(cores, captures))
    used = "" if None in busy else f", {sum(filter(None, busy)):,.2f} cores in use"
    return f"captured for {' to '.join(ends)}{used}"
