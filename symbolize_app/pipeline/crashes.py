"""From a dump's logs to its named backtraces, and to the profiles that they make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from symbolize_app.backtraces.forms.go import Goroutines
from symbolize_app.backtraces.naming import NamedFrame, NamedTrace, Surroundings, name_traces
from symbolize_app.backtraces.problems import ASIDE, TraceProblem
from symbolize_app.backtraces.scan import LogScan
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.dump.discover import Inputs, Log
from symbolize_app.dump.members import Unreadable
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.run import Backtrace, Logs, ProfileRecord
from symbolize_app.profile import formats
from symbolize_app.profile.formats.problems import as_problem
from symbolize_app.profile.formats.reading import FormatError
from symbolize_app.profile.kinds import STALL
from symbolize_app.profile.reader import TableReader
from symbolize_app.profile.table import NO_MAPPING, Capture, Location, Mapping, SampleType
from symbolize_app.symbolizer.module import Module, is_system
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress

_WORTH_SHOWING = 64 * limits.MIB
_REPORTS, _STALLED = SampleType("stalls", "count"), SampleType("stalled", "nanoseconds")
_NOT_GIVEN = (TraceProblem.NO_BINARY, TraceProblem.NO_NAMESAKE)
_FAULTS = (FormatError, limits.OverLimit)

Select = Callable[[ProfileRecord], bool]


def read_logs(
    wanted: Sequence[Log],
    inputs: Inputs,
    loaded: Loaded,
    symbolizer: Symbolizer,
    progress: Progress,
    select: Select | None,
) -> Logs:
    """Adds the profiles to `loaded.records`. Under `select`, only those are looked for."""
    logs = Logs(len(wanted))
    with _progress(wanted, progress) as advance:
        scans = [(log, _scan(log, advance, logs.problems)) for log in wanted]
    found = [(log, scan) for log, scan in scans if scan.traces or scan.goroutines]
    profiles = {each.path for each in loaded.records if each.status is Status.OK}
    paths = {log.path for log, _ in found} - profiles
    loaded.records[:] = [each for each in loaded.records if each.path not in paths or each.captures]

    def is_wanted(log: Log, kind: str) -> bool:
        return select is None or select(ProfileRecord(log.path, log.node, kind, Status.OK))

    surroundings = {log.node: _surroundings(log.node, inputs, loaded) for log, _ in found}
    traces = [
        (log, trace)
        for log, scan in found
        for trace in scan.traces
        if select is None or (trace.event is TraceEvent.STALL and is_wanted(log, STALL))
    ]
    named = name_traces([(trace, surroundings[log.node]) for log, trace in traces], symbolizer)
    stacks = _Stacks(loaded)
    logs.backtraces += [stacks.backtrace(log, each) for (log, _), each in zip(traces, named)]
    loaded.records += _stall_profiles(logs.backtraces, loaded)
    for log, scan in found:
        if scan.goroutines and log.path not in profiles and is_wanted(log, "goroutine"):
            loaded.records.append(_goroutine_profile(log, scan.goroutines, loaded))
    return logs


def _progress(
    logs: Sequence[Log], progress: Progress
) -> AbstractContextManager[Callable[[int], None]]:
    total = sum(each.member.size for each in logs)
    if total < _WORTH_SHOWING:
        return nullcontext(lambda count: None)
    return progress.transfer(
        "the logs (--no-logs skips them)", total, verbs=("searching", "searched")
    )


def _scan(log: Log, advance: Callable[[int], None], problems: list[Problem]) -> LogScan:
    def counted() -> Iterator[bytes]:
        for chunk in log.member.chunks():
            advance(len(chunk))
            yield chunk

    def until_fault() -> Iterator[bytes]:
        """A log that was cut while it was written has its crash just before the cut."""
        try:
            yield from formats.Content(counted()).chunks(limits.LOG_BYTES)
        except (Unreadable, *_FAULTS) as error:
            cause = error.problem if isinstance(error, Unreadable) else as_problem(error)
            problems.append(Problem(TraceProblem.LOG_UNREADABLE, path=log.path, causes=(cause,)))

    scan = LogScan(log.member.modified)
    scan.read(until_fault())
    if scan.left_out:
        problems.append(
            Problem(TraceProblem.TOO_MANY, path=log.path, details={"count": scan.left_out})
        )
    return scan


def _surroundings(node: str, inputs: Inputs, loaded: Loaded) -> Surroundings:
    own: dict[Module, None] = {}
    others: dict[tuple[str, str], Module] = {}
    for record, mappings in loaded.mappings_of.items():
        for module in map(loaded.modules.__getitem__, mappings):
            if record.node == node:
                own[module] = None
            else:
                others.setdefault((module.path, module.build_id), module)
    servers = tuple(dict.fromkeys(url for each in inputs.manifests for url in each.servers))
    for listed in (each for manifest in inputs.manifests for each in manifest.binaries):
        if listed.build_id:
            module = Module(listed.path, listed.build_id, servers=servers)
            others.setdefault((module.path, module.build_id), module)
    return Surroundings(tuple(own), tuple(others.values()), servers)


class _Stacks:
    """Puts traces in the sample table, so that what works on a profile's stack works on them."""

    def __init__(self, loaded: Loaded) -> None:
        self._table = loaded.table
        self._mappings = {Module("", ""): NO_MAPPING}

    def backtrace(self, log: Log, named: NamedTrace) -> Backtrace:
        trace, table = named.trace, self._table
        stack = table.stacks.add(tuple(map(self._location, named.frames)))
        reasons = _reasons(each for each in named.frames if not each.resolved.lines)
        # Names from the log lack line numbers. Warn of that only if a binary was refused.
        as_logged = (e for e in named.frames if e.resolved.lines and not e.resolved.lines[0].line)
        refusals = [e for e in _reasons(as_logged) if e not in reasons and e.code not in _NOT_GIVEN]
        if trace.form == "rust" and not any(each.address or each.name for each in trace.frames):
            reasons.append(Problem(TraceProblem.NO_FRAMES))
        return Backtrace(
            log.node,
            log.path,
            trace.line,
            trace.form,
            trace.event.value,
            trace.message,
            stack,
            named.handler_frames,
            trace.count,
            trace.time.seconds if trace.time else 0,
            trace.time.text if trace.time else "",
            trace.milliseconds,
            reasons,
            [*refusals, *named.doubts],
        )

    def _location(self, frame: NamedFrame) -> int:
        module, table = frame.module, self._table
        if module not in self._mappings:
            self._mappings[module] = len(table.mappings)
            table.mappings.append(
                Mapping(module.path, module.build_id, is_system=is_system(module))
            )
        lines, is_folded = frame.resolved
        problem = None if lines else frame.problem
        address = frame.address % (1 << 64)
        return table.add_location(
            Location(lines, self._mappings[module], address, is_folded, problem)
        )


def _reasons(frames: Iterable[NamedFrame]) -> list[Problem]:
    """Not for libc, which every trace ends in and few forms identify."""
    found = (each.problem for each in frames if each.problem and not is_system(each.module))
    return [each for each in dict.fromkeys(found) if each.code not in ASIDE]


def _stall_profiles(backtraces: Sequence[Backtrace], loaded: Loaded) -> Iterator[ProfileRecord]:
    """One for each node, over all of its logs."""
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
        weights = [
            (s.milliseconds, table.locations[i]) for s, its in zip(stalls, stacks) for i in its
        ]
        total = sum(weight for weight, _ in weights)
        record.named_share = sum(w for w, each in weights if each.lines) / total if total else 1.0
        record.problems = list(
            {reason.code: reason for s in stalls for reason in s.problems}.values()
        )
        record.doubts = list({doubt.code: doubt for s in stalls for doubt in s.doubts}.values())
        yield record


def _goroutine_profile(log: Log, goroutines: Goroutines, loaded: Loaded) -> ProfileRecord:
    """Of the log's last dump."""
    try:
        reading = formats.read(formats.Content(goroutines.as_text()))
    except _FAULTS as error:
        problems = [as_problem(error).about(log.node, "goroutine", log.path)]
        return ProfileRecord(
            log.path, log.node, "goroutine", Status.SKIPPED, problems, is_from_log=True
        )
    capture, _ = TableReader(loaded.table, str).add(reading.profile, [])
    seconds = goroutines.time.seconds if goroutines.time else 0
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
