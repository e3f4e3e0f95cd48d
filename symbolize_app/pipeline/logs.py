"""Searches a dump's logs, names their backtraces, and counts each death once.

Seastar's stall reports and Go's goroutine dumps also become profiles.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from time import gmtime, strftime

from symbolize_app.backtraces.deaths import SIGNAL_NAMES
from symbolize_app.backtraces.naming import NamedFrame, NamedTrace, Surroundings, name_traces
from symbolize_app.backtraces.problems import ASIDE, TraceProblem
from symbolize_app.backtraces.scan import SAME_DEATH_SECONDS, LogScan
from symbolize_app.backtraces.trace import Cause, Death, LogTime, Trace, TraceEvent
from symbolize_app.dump.discover import Inputs, Log
from symbolize_app.dump.node import Node
from symbolize_app.dump.paths import is_named_like_log, is_named_like_profile
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.run import Backtrace, Logs, ProfileRecord, Select
from symbolize_app.profile import formats
from symbolize_app.profile.formats.goroutines import from_goroutines
from symbolize_app.profile.kinds import STALL
from symbolize_app.profile.reader import TableReader, take_columns
from symbolize_app.profile.table import NO_MAPPING, Capture, Location, Mapping, SampleType, Table
from symbolize_app.symbolizer.module import Module, is_system
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util import limits
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Problem, ProblemError, Status
from symbolize_app.util.progress import Progress
from symbolize_app.util.workers import worker_count

_MOST_COMPARED = 1000  # of the latest backtraces, with each crash
_WORTH_SHOWING = 64 * limits.MIB
_BYTES_PER_WORKER, _MOST_WORKERS = 32 * limits.MIB, 3  # about what one reader can feed
_SANITIZER = re.compile(r"lib(?:a|hwa|l|t|ub)san\.so|libclang_rt\.")
_NOT_GIVEN = (TraceProblem.NO_BINARY, TraceProblem.NO_NAMESAKE)
_ORDERLY_EXITS = (0, 130, 143)  # the last two follow SIGINT and SIGTERM
_REPORTS, _STALLED = SampleType("stalls", "count"), SampleType("stalled", "nanoseconds")


class LogSearch:
    """Scans the logs for backtraces when it is made. `name` then adds the frames' names."""

    def __init__(self, logs: Sequence[Log], progress: Progress) -> None:
        self.result = Logs(len(logs))
        self._paths = {log.path for log in logs if not is_named_like_profile(log.path)}
        size, quiet = sum(log.member.size for log in logs), nullcontext(lambda count: None)
        transfer = progress.transfer("the logs", size, verbs=("searching", "searched"))
        with transfer if size >= _WORTH_SHOWING else quiet as advance:
            scans = [(log, _scan(log, advance, self.result.problems)) for log in logs]
        self._found = [(log, scan) for log, scan in scans if scan.traces or scan.goroutines]

    @property
    def needs_profiles(self) -> bool:
        """Tells whether a frame lacks a build ID, which its node's profiles may supply."""
        traces = (trace for _, scan in self._found for trace in scan.traces)
        return any(frame.address and not frame.build_id for t in traces for frame in t.frames)

    def name(
        self, loaded: Loaded, symbolizer: Symbolizer, inputs: Inputs, select: Select | None = None
    ) -> None:
        """Names the backtraces and adds them to `result`. With `select`, only stalls are kept."""
        traces = [
            (log._replace(node=_node_of(trace, log, inputs)), trace)
            for log, scan in self._found
            for trace in scan.traces
            if not select or (trace.event is TraceEvent.STALL and select(log.node, STALL))
        ]
        one_of_each = {log.node: log for log, _ in traces}
        known = {node: _surroundings(log, loaded) for node, log in one_of_each.items()}
        named = name_traces([(trace, known[log.node]) for log, trace in traces], symbolizer)
        stacks = _Stacks(loaded.table)
        found = [stacks.backtrace(log, trace) for (log, _), trace in zip(traces, named)]
        for backtrace in sorted(found, key=_witnesses_last):
            _count_once(backtrace, self.result.backtraces)

    def add_profiles(self, loaded: Loaded, select: Select) -> None:
        """Adds the stall and goroutine profiles that the logs hold. Call `name` first."""
        paths = {*filter(is_named_like_log, self._paths), *(log.path for log, _ in self._found)}
        paths -= {row.path for row in loaded.records if row.status is Status.OK or row.captures}
        loaded.records[:] = [record for record in loaded.records if record.path not in paths]
        if not loaded.records:  # a dump of logs lacks no node's profiles
            silent = DumpProblem.NODE_WITHOUT_PROFILES
            loaded.problems[:] = [why for why in loaded.problems if why.code is not silent]
        loaded.records += _stall_profiles(self.result.backtraces, loaded.table)
        for log, scan in self._found:
            if scan.goroutines and log.path in paths and select(log.node, "goroutine"):
                loaded.records.append(_goroutine_profile(log, scan, loaded.table))


def add_endings(logs: Logs, nodes: Iterable[Node], table: Table) -> None:
    """Adds the deaths that Kubernetes or Docker recorded, except clean exits and logged ones."""
    for node in nodes:
        if not (ending := node.state.ending):
            continue
        code, is_oom = ending.exit_code or 0, ending.reason == "OOMKilled"
        if is_oom or node.state.is_crash_looping or code not in _ORDERLY_EXITS:
            signal = SIGNAL_NAMES.get(code - 128, "")
            cause = Cause.OUT_OF_MEMORY if is_oom else Cause.SIGNAL if signal else Cause.EXIT
            death = Death(
                cause,
                signal,
                ending.exit_code,
                is_sent=signal == "SIGKILL",
                is_reported=True,
                is_looping=node.state.is_crash_looping,
            )
            time = strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(ending.seconds)) if ending.seconds else ""
            no_stack = table.stacks.add(())
            backtrace = Backtrace(node.name, ending.path, 0, no_stack, ending.seconds, time, death)
            _count_once(backtrace, logs.backtraces)


def _node_of(trace: Trace, log: Log, inputs: Inputs) -> str:
    """Returns the node that the trace's line names as its pod or program, or else the log's."""
    if trace.pod:
        return inputs.node_named(trace.pod)
    named = inputs.node_named(trace.who)
    return named if any(named == other.node for other in inputs.logs) else log.node


def _count_once(new: Backtrace, known: list[Backtrace]) -> None:
    """Adds a backtrace to `known`, or merges it with another file's report of the same death."""
    for at in range(len(known) if new.death else 0)[:-_MOST_COMPARED:-1]:
        if (death := known[at].death) and new.death and _is_same(known[at], new):
            death = death._replace(is_looping=new.death.is_looping)
            known[at] = replace(known[at], count=max(known[at].count, new.count), death=death)
            return
    known.append(new)


def _witnesses_last(backtrace: Backtrace) -> tuple[int, float]:
    """Returns a sort key that puts a process's own report of its death before a supervisor's."""
    return 1 + backtrace.death.is_reported if backtrace.death else 0, backtrace.seconds


def _is_same(first: Backtrace, second: Backtrace) -> bool:
    if first.node != second.node or first.path == second.path or not (first.death and second.death):
        return False
    is_near = bool(first.seconds) and abs(first.seconds - second.seconds) <= SAME_DEATH_SECONDS
    if not second.death.is_reported:
        return is_near and (first.death, first.message) == (second.death, second.message)
    # A death from Kubernetes has no line number. It matches if the times cannot be compared.
    may_be_near = not second.line and not (first.time.endswith("Z") and second.time)
    # A Go or Rust panic has no time, and the supervisor then logs the exit code that followed.
    may_be_near |= not first.time and second.death.cause is Cause.EXIT
    return (is_near or may_be_near) and first.death.was_killed == second.death.was_killed


def _scan(log: Log, advance: Callable[[int], None], problems: list[Problem]) -> LogScan:
    def counted() -> Iterator[bytes]:
        for chunk in log.member.chunks():
            advance(len(chunk))
            yield chunk

    def until_fault() -> Iterator[bytes]:
        """Yields what is readable, since a log that was cut has its crash just before the cut."""
        try:
            yield from formats.Content(counted()).chunks(limits.LOG_BYTES)
        except ProblemError as error:
            problems.append(
                Problem(TraceProblem.LOG_UNREADABLE, path=log.path, causes=(error.problem,))
            )

    scan = LogScan(log.member.modified)
    scan.read(until_fault(), min(worker_count(log.member.size, _BYTES_PER_WORKER), _MOST_WORKERS))
    if scan.left_out:
        problems.append(
            Problem(TraceProblem.TOO_MANY, path=log.path, details={"count": scan.left_out})
        )
    return scan


def _surroundings(log: Log, loaded: Loaded) -> Surroundings:
    """Returns the binaries that may have written a log. They come only from the log's own dump,
    because one dump's server must not decide the names in another."""
    servers = log.manifest.servers
    own: dict[Module, None] = {}
    others: dict[tuple[str, str], Module] = {}
    for record, mappings in loaded.mappings_of.items():
        for module in map(loaded.modules.__getitem__, mappings):
            if record.node == log.node:
                own[module] = None
            elif module.servers == servers:
                others.setdefault((module.path, module.build_id), module)
    for listed in log.manifest.binaries:
        if listed.build_id:
            module = Module(listed.path, listed.build_id, servers=servers)
            others.setdefault((module.path, module.build_id), module)
    return Surroundings(tuple(own), tuple(others.values()), servers)


class _Stacks:
    """Adds backtraces to the sample table, so that code for profiles' stacks handles them too."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._mappings = {Module("", ""): NO_MAPPING}

    def backtrace(self, log: Log, named: NamedTrace) -> Backtrace:
        trace, table = named.trace, self._table
        stack = table.stacks.add(tuple(map(self._location, named.frames)))
        reasons = _reasons(frame for frame in named.frames if not frame.resolved.lines)
        # Names from the log lack line numbers. Warn of that only if a binary was refused.
        as_logged = (e for e in named.frames if e.resolved.lines and not e.resolved.lines[0].line)
        refusals = [e for e in _reasons(as_logged) if e not in reasons and e.code not in _NOT_GIVEN]
        if trace.form == "rust" and not trace.frames:
            reasons.append(Problem(TraceProblem.NO_FRAMES))
        seconds, time, _ = trace.time or LogTime(0, "")
        return Backtrace(
            log.node,
            log.path,
            trace.line,
            stack,
            seconds,
            time,
            trace.death,
            trace.event.value,
            trace.form,
            trace.message,
            named.handler_frames,
            trace.count,
            trace.milliseconds,
            problems=reasons,
            doubts=[*refusals, *named.doubts],
        )

    def _location(self, frame: NamedFrame) -> int:
        module, table = frame.module, self._table
        if module not in self._mappings:
            self._mappings[module] = len(table.mappings)
            mapping = Mapping(module.path, module.build_id, is_system=is_system(module))
            table.mappings.append(mapping)
        lines, is_folded = frame.resolved
        problem = None if lines else frame.problem
        location = Location(
            lines, self._mappings[module], frame.address % (1 << 64), is_folded, problem
        )
        return table.add_location(location)


def _reasons(frames: Iterable[NamedFrame]) -> list[Problem]:
    """Returns why frames lack names. It skips libc, which most traces do not identify."""
    own = (f for f in frames if not (is_system(f.module) or _SANITIZER.match(f.module.name)))
    found = dict.fromkeys(frame.problem for frame in own)
    return [problem for problem in found if problem and problem.code not in ASIDE]


def _stall_profiles(backtraces: Sequence[Backtrace], table: Table) -> Iterator[ProfileRecord]:
    """Yields a profile of each node's Seastar reactor stalls, from all of its logs."""
    every = (backtrace for backtrace in backtraces if backtrace.event == TraceEvent.STALL)
    for node, stalls in grouped(every, lambda stall: stall.node).items():
        stacks = [tuple(table.stacks[stall.stack][stall.handler_frames :]) for stall in stalls]
        values: dict[SampleType, Sequence[int]] = {
            _REPORTS: [stall.count for stall in stalls],
            _STALLED: [min(stall.milliseconds * 10**6, 1 << 48) for stall in stalls],
        }
        capture = Capture(
            list(map(table.stacks.add, stacks)),
            [0] * len(stalls),
            values,
            format="seastar-stalls",
            default_type=_STALLED,
        )
        record = _record(stalls[-1].path, node, STALL, capture)
        pairs = zip(stalls, stacks)
        weights = [(one.milliseconds, table.locations[at]) for one, stack in pairs for at in stack]
        total = sum(weight for weight, _ in weights)
        record.named_share = sum(ms for ms, at in weights if at.lines) / total if total else 1.0
        record.problems = list({why.code: why for s in stalls for why in s.problems}.values())
        record.doubts = list({doubt.code: doubt for s in stalls for doubt in s.doubts}.values())
        yield record


def _goroutine_profile(log: Log, scan: LogScan, table: Table) -> ProfileRecord:
    """Returns a record of the log's last goroutine dump. It is SKIPPED if that cannot be read."""
    try:
        reading = from_goroutines(scan.goroutines)
    except ProblemError as error:
        problems = [error.problem.about(log.node, "goroutine", log.path)]
        return ProfileRecord(
            log.path, log.node, "goroutine", Status.SKIPPED, problems, is_from_log=True
        )
    capture, _ = TableReader(table).add(take_columns(reading.profile))
    seconds = scan.goroutines_time.seconds if scan.goroutines_time else 0
    nanos = int(seconds * 10**9) if 0 < seconds < 1 << 33 else 0
    # It gets a peer group of its own, so that it is never compared with other nodes.
    capture = replace(capture, format=reading.format, time_nanos=nanos, peers=log.path)
    return _record(log.path, log.node, "goroutine", capture)


def _record(path: str, node: str, kind: str, capture: Capture) -> ProfileRecord:
    """Wraps a profile made from a log in a record. It is always OK, so as not to fail the run."""
    capture = replace(capture, node=node, kind=kind, path=path, is_from_log=True)
    return ProfileRecord(
        path, node, kind, Status.OK, named_share=1.0, captures=[capture], is_from_log=True
    )
