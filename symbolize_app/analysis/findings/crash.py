"""Each distinct crash in the logs, at the first frame of own code below the handler."""

from __future__ import annotations

from collections.abc import Iterator

from symbolize_app.analysis.crashes import Crashes, DistinctTrace, TraceFrame, distinct_traces
from symbolize_app.analysis.findings.finding import Finding, FindingType
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.pipeline.run import Run

_SHOWN_ABOVE, _SHOWN = 2, 7  # frames


def crash_findings(run: Run, own: OwnCode) -> Iterator[Finding]:
    """Yields the crash that is on the most nodes first."""
    profiles = (capture for capture in run.captures if not capture.is_from_log)
    newest = max((capture.time_nanos for capture in profiles), default=0) / 1e9
    for trace in distinct_traces(run, own, TraceEvent.CRASH):
        places = tuple(map(_place, trace.frames))
        first = max(trace.cause, (trace.own or 0) - _SHOWN_ABOVE)
        last = max((at for at, each in enumerate(trace.frames) if each.is_own), default=0)
        end = last + 1 if last >= trace.cause and trace.place else None  # the rest is runtime
        yield Finding(
            FindingType.CRASH,
            None,
            _by_node(trace, newest),
            place=trace.place,
            stack=places[trace.cause :],
            short_stack=places[first:end][:_SHOWN],
            caveats=tuple(trace.notes),
        )


def _by_node(trace: DistinctTrace, newest: float) -> tuple[Crashes, ...]:
    site = None if trace.own is None or trace.place else trace.frames[trace.own]
    callers = (each.place for each in trace.frames[trace.own :] if each.is_own and each.place)
    where = (site.bare_text, next(callers, None)) if site and site.mapping.path else ("", None)
    rows: dict[str, Crashes] = {}
    assert trace.death
    is_looping = any(crash.death and crash.death.is_looping for crash in trace.backtraces)
    death = trace.death._replace(is_looping=is_looping)
    for crash in trace.backtraces:
        when = crash.seconds, crash.time, max(newest - crash.seconds, 0) if crash.seconds else 0
        last = Crashes(crash.node, 0, *when, crash.path, crash.line, crash.message, death, *where)
        known = rows.get(crash.node, last)
        rows[crash.node] = known._replace(crashes=known.crashes + crash.count)
    return tuple(rows.values())


def _place(frame: TraceFrame) -> Place:
    return frame.place or Place(frame.bare_text)
