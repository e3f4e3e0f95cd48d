"""Prints backtraces, each with a heading, the line that says what happened, and its frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symbolize_app.analysis.crashes import DistinctTrace, TraceFrame
from symbolize_app.profile.table import Place
from symbolize_app.report.text import printable
from symbolize_app.util.problems import describe
from symbolize_app.util.units import listing, plural

_TITLES = {"crash": "Crash", "stall": "Stall", "other": "Backtrace"}
_NODES_NAMED = 6


def backtraces_text(traces: Sequence[DistinctTrace], most_of_others: int | None) -> Iterator[str]:
    """Lists every crash, and at most `most_of_others` stalls and as many other backtraces."""
    for event, title in _TITLES.items():
        its = [trace for trace in traces if trace.latest.event == event]
        shown = its if event == "crash" else its[:most_of_others]
        for trace in shown:
            yield from _trace_lines(trace)
            yield ""
        if more := len(its) - len(shown):
            yield f"and {plural(more, f'more {title.lower()}')} (--all prints them)"
            yield ""
        if event == "stall" and its:
            yield "`symbolize top --kind stall` adds the stalls up, and the report graphs them."
            yield ""


def _trace_lines(trace: DistinctTrace) -> Iterator[str]:
    latest, death, frames = trace.latest, trace.death, trace.frames
    yield printable(_heading(trace))
    if what := latest.message or (death and (death.signal or death.cause.value.replace("_", " "))):
        yield f"  {printable(what)}"
    for position, frame in enumerate(frames):
        width = len(str(frames[-1].depth))
        is_first = not position or frames[position - 1].depth != frame.depth
        number = f"#{frame.depth:<{width}}" if is_first else " " * (width + 1)
        yield f"  {'>' if position == trace.own else ' '} {number} {printable(_frame(frame))}"
    for problem in latest.problems:
        yield f"  Not named: {printable(describe(problem))}"
    for problem in latest.doubts:
        yield f"  Note: {printable(describe(problem))}"


def place_text(place: Place, is_inlined: bool) -> str:
    source = f"{place.file}:{place.line}" if place.line else place.file
    return f"{place.name}{source and ' at '}{source}{' (inlined)' if is_inlined else ''}"


def _heading(trace: DistinctTrace) -> str:
    latest, nodes = trace.latest, trace.nodes
    names = listing(nodes, _NODES_NAMED)
    text = f"{_TITLES[latest.event]} on {'node' if len(nodes) == 1 else 'nodes'} {names}"
    if trace.count > 1:
        text += f", {trace.count:,} times"
    if trace.milliseconds:
        text += f", {trace.milliseconds:,} ms{' in all' if trace.count > 1 else ''}"
    if latest.time:
        text += f", {'last ' if trace.count > 1 else ''}at {latest.time}"
    return f"{text} ({latest.path}{f':{latest.line}' if latest.line else ''})"


def _frame(frame: TraceFrame) -> str:
    if frame.place is None:
        return frame.bare_text
    text, binary = place_text(frame.place, frame.is_inlined), frame.mapping.binary
    return f"{text} in {binary}" if binary and not frame.place.file else text
