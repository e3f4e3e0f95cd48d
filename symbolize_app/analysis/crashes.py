"""Groups equal backtraces from all logs, finds the frame at fault, and makes crash findings."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from symbolize_app.analysis.findings import Crashes, Finding, FindingType
from symbolize_app.backtraces.problems import ASIDE
from symbolize_app.backtraces.trace import PAGE, Cause, Death, TraceEvent, is_among_libraries
from symbolize_app.binary.frames import Function
from symbolize_app.pipeline.run import Backtrace, Run
from symbolize_app.profile.table import Location, Mapping, Place, line_place
from symbolize_app.util.ordering import grouped, in_order

_SHOWN_ABOVE, _SHOWN = 2, 7  # frames


def crash_findings(run: Run) -> Iterator[Finding]:
    """Yields a finding for each distinct crash, starting with the one on the most nodes."""
    profiles = (capture for capture in run.captures if not capture.is_from_log)
    newest = max((capture.time_nanos for capture in profiles), default=0) / 1e9
    for trace in distinct_traces(run, TraceEvent.CRASH):
        places = tuple(frame.place or Place(frame.bare_text) for frame in trace.frames)
        first = max(trace.cause, (trace.own or 0) - _SHOWN_ABOVE)
        last = max((at for at, frame in enumerate(trace.frames) if frame.is_own), default=0)
        end = last + 1 if last >= trace.cause and trace.place else None  # the rest is runtime
        yield Finding(
            FindingType.CRASH,
            None,
            tuple(_by_node(trace, newest)),
            place=trace.place,
            stack=places[trace.cause :],
            short_stack=places[first:end][:_SHOWN],
            caveats=tuple(dict.fromkeys([*trace.latest.problems, *trace.latest.doubts])),
        )


def _by_node(trace: DistinctTrace, newest: float) -> Iterator[Crashes]:
    site = None if trace.own is None or trace.place else trace.frames[trace.own]
    callers = (frame.place for frame in trace.frames[trace.own :] if frame.is_own and frame.place)
    where = (site.bare_text, next(callers, None)) if site and site.mapping.path else ("", None)
    assert trace.death
    is_looping = any(crash.death and crash.death.is_looping for crash in trace.backtraces)
    death = trace.death._replace(is_looping=is_looping)
    for node, crashes in grouped(trace.backtraces, lambda crash: crash.node).items():
        last = crashes[0]
        age = max(newest - last.seconds, 0) if last.seconds else 0
        yield Crashes(node, sum(crash.count for crash in crashes), last, age, death, *where)


# These functions end a program or print its stack, so the fault lies in their callers.
_REPORTING = re.compile(
    r"""(?:__GI_)?_*(?:abort|raise|gsignal|assert_fail\w*|restore_rt|kernel_rt_sigreturn)$
      | __cxa_(?:re)?throw$ | std::terminate | std::__throw_ | __clang_call_terminate
      | (?:__rustc::)?rust_(?:begin_unwind|panic)$ | core::panicking::
      | std::panicking::(?:begin_panic|\w*panic_with_hook|\w*panic_handler)
      | core::(?:option|result)::(?:unwrap|expect)_failed
      | runtime\.(?:gopanic|sigpanic|throw|fatal)$
      | (?:\S+/)?[gk]?log(?:/v\d)?\.(?:\S+\.)?(?:Fatal|Panic)\w*$
      | (?:google|absl\S*)::\w*LogMessage(?:Fatal)?::
      | __(?:[atm]san|ubsan|sanitizer|interceptor)(?:_|::)
      | ceph::__ceph_(?:assert|abort) | mongo::(?:\w+::)?(?:fassert|invariant)\w*(?:::|[fF]ailed)
      | seastar::on_\w*internal_error | ExceptionalCondition$ | err(?:finish|start)$
      | (?:\w+::)*\w*(?i:assert(?:ion)?_?fail(?:ed|ure)?|fatal_?signal)(?:$|\()
      | _\w+(?:Assert|Panic)\w*$ | (?:\w+::)+\w*(?:OOM|OutOfMemory)
      | (?:\w+::)*(?:my_)?
        (?i:(?:print|dump|log|write|show|get|current)_?(?:stack|back)_?trace)\w*(?:$|\()""",
    re.VERBOSE,
)
_INSTALLED_LIBRARY = re.compile(r"(/usr)?/lib(64)?(/\w+-linux-\w+)?/[^/]+\.so[.\d]*")
# A thread that waits in the kernel cannot fault, so a signal that finds it there was sent.
_WAITING = re.compile(
    r"(?:__GI)?_*(?:libc_)?(?:epoll_p?wait2?|p?poll|p?select|(?:clock_)?nanosleep|accept4?|pause"
    r"|sig(?:timed)?wait\w*|sigsuspend|futex\w*|pthread_cond_\w*wait\w*|runtime\.(?:gopark|futex))$"
)
_FRAMEWORKS = ("seastar::",)


class TraceFrame(NamedTuple):
    """Holds one function of a backtrace. Inlined calls share their `depth` and `location`."""

    depth: int
    location: Location
    mapping: Mapping
    place: Place | None  # None where it has no name
    is_inlined: bool
    is_own: bool

    @property
    def bare_text(self) -> str:
        """Returns the text that is shown for a frame without a name, as `0x4a21e in srv`."""
        binary = self.mapping.binary
        return f"{self.location.address:#x}{binary and ' in '}{binary}"


@dataclass(frozen=True)
class DistinctTrace:
    backtraces: list[Backtrace]  # the latest first
    frames: list[TraceFrame]  # of the latest, innermost first
    cause: int  # the first frame that is not the handler's
    own: int | None  # the first frame of own code from there on, which may have no name
    death: Death | None

    @property
    def latest(self) -> Backtrace:
        return self.backtraces[0]

    @property
    def place(self) -> Place | None:
        """Returns the function and line at fault, from the stack or the log's message, or None."""
        place = None if self.own is None else self.frames[self.own].place
        if self.death and self.death.file and not (place and place.file):
            return Place(place.name if place else "", self.death.file, self.death.line)
        return place

    @property
    def nodes(self) -> list[str]:
        return in_order({trace.node for trace in self.backtraces})

    @property
    def count(self) -> int:
        return sum(trace.count for trace in self.backtraces)

    @property
    def milliseconds(self) -> int:
        return sum(trace.milliseconds for trace in self.backtraces)


def distinct_traces(run: Run, event: TraceEvent | None = None) -> list[DistinctTrace]:
    """Groups equal backtraces. Crashes come first, then stalls, then the rest, worst first."""
    latest_first = sorted(run.logs.backtraces, key=lambda b: (b.seconds, b.line), reverse=True)
    singles = (_single(run, b) for b in latest_first if event in (None, b.event))
    groups = grouped(singles, lambda trace: (trace.latest.event, _signature(trace)))
    joined = [replace(same[0], backtraces=[one.latest for one in same]) for same in groups.values()]
    joined.sort(key=lambda trace: (-trace.milliseconds, -len(trace.nodes), -trace.count))
    return sorted(joined, key=lambda trace: list(TraceEvent).index(TraceEvent(trace.latest.event)))


def _single(run: Run, backtrace: Backtrace) -> DistinctTrace:
    frames = list(_frames(run, backtrace.stack))
    cause = sum(frame.depth < backtrace.handler_frames for frame in frames)
    for position, frame in enumerate(frames[:-1]):
        if position >= cause and frame.place and _REPORTING.match(frame.place.name):
            cause = position + 1
    death = backtrace.death
    own = [at for at in range(cause, len(frames)) if frames[at].is_own]
    if death and death.file:
        named = (at for at in own if _is_at(frames[at].place, death))
        if (at := next(named, None)) is not None:  # the frames inside that one are a logger's
            cause, own = at if death.cause is Cause.FATAL else cause, [at]
        elif own and not run.own_code.is_own(Function("", "", death.file)):
            crate = re.search(r"([\w-]+)-\d[^/]*/src/", death.file)  # a dependency's, by its folder
            theirs = re.compile(rf"<?{crate[1].replace('-', '_')}::" if crate else "$^")
            own = [at for at in own if not theirs.match((frames[at].place or Place("?")).name)]
            death = death._replace(file="", line=0)
    if death and death.cause is Cause.SIGNAL:
        inner = (frame.place for frame in frames[cause : own[0] + 1 if own else None])
        is_waiting = any(place and _WAITING.match(place.name) for place in inner)
        death = death._replace(is_sent=death.is_sent or is_waiting)
    is_sent = bool(death and death.is_sent)
    return DistinctTrace([backtrace], frames, cause, own[0] if own and not is_sent else None, death)


def _is_at(place: Place | None, death: Death) -> bool:
    file_name = death.file.rpartition("/")[2]
    return bool(place and (place.file.rpartition("/")[2], place.line) == (file_name, death.line))


def _frames(run: Run, stack: int) -> Iterator[TraceFrame]:
    table = run.table
    for depth, index in enumerate(table.stacks[stack]):
        location = table.locations[index]
        mapping = table.mappings[location.mapping]
        if not location.lines:
            is_own = _is_in_program(location, mapping)
            yield TraceFrame(depth, location, mapping, None, False, is_own)
        for count, (line, is_own) in enumerate(zip(location.lines, run.own_code.flags(index)), 1):
            place = line_place(line)
            is_own = is_own and (run.own is not None or not _is_foreign(place, location, mapping))
            yield TraceFrame(depth, location, mapping, place, count < len(location.lines), is_own)


def _is_in_program(location: Location, mapping: Mapping) -> bool:
    if mapping.path:
        return not (mapping.is_system or _INSTALLED_LIBRARY.fullmatch(mapping.path))
    return not (location.problem and location.problem.code in ASIDE)


def _is_foreign(place: Place, location: Location, mapping: Mapping) -> bool:
    """Tells whether a frame is Seastar's, or libc's as guessed from a C name and its address."""
    is_c = "::" not in place.name and not place.file and not mapping.path
    return (is_c and is_among_libraries(location.address)) or place.name.startswith(_FRAMEWORKS)


def _signature(trace: DistinctTrace) -> Hashable:
    """Returns a key that is equal for one crash, at any load address or depth of recursion."""
    death = trace.death
    frames = [] if death and death.is_sent else trace.frames[trace.cause :]
    parts = [
        frame.place or (frame.mapping.binary, frame.location.address % PAGE)
        for frame in [frame for frame in frames if frame.is_own] or frames
    ]
    if parts:
        return tuple(dict.fromkeys(parts)), trace.place
    how = death and death._replace(is_looping=False)
    return how, "" if death and death.file else re.sub(r"\w*\d\w*", "", trace.latest.message)
