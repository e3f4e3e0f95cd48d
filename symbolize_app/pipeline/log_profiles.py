"""The profiles that backtraces make: Seastar's stalls, and Go's goroutines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symbolize_app.backtraces.scan import LogScan
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.dump.discover import Log
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.run import Backtrace, ProfileRecord
from symbolize_app.profile.formats.goroutines import from_goroutines
from symbolize_app.profile.formats.problems import as_problem
from symbolize_app.profile.formats.reading import FormatError
from symbolize_app.profile.kinds import STALL
from symbolize_app.profile.reader import TableReader, take_columns
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.util import limits
from symbolize_app.util.problems import Status

_REPORTS, _STALLED = SampleType("stalls", "count"), SampleType("stalled", "nanoseconds")


def stall_profiles(backtraces: Sequence[Backtrace], loaded: Loaded) -> Iterator[ProfileRecord]:
    """Yields one profile for each node, over all of its logs."""
    table = loaded.table
    by_node = defaultdict(list)
    for each in backtraces:
        if each.event == TraceEvent.STALL.value:
            by_node[each.node].append(each)
    for node, stalls in by_node.items():
        stacks = [tuple(table.stacks[each.stack][each.handler_frames :]) for each in stalls]
        values = {
            _REPORTS: [each.count for each in stalls],
            _STALLED: [min(each.milliseconds * 10**6, 1 << 48) for each in stalls],
        }
        capture = Capture(list(map(table.stacks.add, stacks)), [0] * len(stalls), {**values})
        capture = replace(capture, format="seastar-stalls", default_type=_STALLED)
        record = _record(stalls[-1].path, node, STALL, capture)
        pairs = zip(stalls, stacks)
        weights = [(one.milliseconds, table.locations[at]) for one, stack in pairs for at in stack]
        total = sum(weight for weight, _ in weights)
        record.named_share = sum(w for w, each in weights if each.lines) / total if total else 1.0
        record.problems = list({why.code: why for s in stalls for why in s.problems}.values())
        record.doubts = list({doubt.code: doubt for s in stalls for doubt in s.doubts}.values())
        yield record


def goroutine_profile(log: Log, scan: LogScan, loaded: Loaded) -> ProfileRecord:
    """Makes the profile of the log's last Go dump."""
    try:
        reading = from_goroutines(scan.goroutines)
    except (FormatError, limits.OverLimit) as error:
        problems = [as_problem(error).about(log.node, "goroutine", log.path)]
        where = log.path, log.node, "goroutine"
        return ProfileRecord(*where, Status.SKIPPED, problems, is_from_log=True)
    capture, _ = TableReader(loaded.table).add(take_columns(reading.profile))
    seconds = scan.goroutines_time.seconds if scan.goroutines_time else 0
    nanos = int(seconds * 10**9) if 0 < seconds < 1 << 33 else 0
    # A group of its own, so that it is never compared with other nodes.
    capture = replace(capture, format=reading.format, time_nanos=nanos, peers=log.path)
    return _record(log.path, log.node, "goroutine", capture)


def _record(path: str, node: str, kind: str, capture: Capture) -> ProfileRecord:
    """OK whatever is unnamed, as a log never changes the exit code."""
    capture = replace(capture, node=node, kind=kind, path=path, is_from_log=True)
    return ProfileRecord(
        path, node, kind, Status.OK, named_share=1.0, captures=[capture], is_from_log=True
    )
