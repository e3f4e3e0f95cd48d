"""Builds the JSON of backtraces and crashes. A dump without logs does not load this module."""

from __future__ import annotations

from symbolize_app.analysis.crashes import DistinctTrace, TraceFrame, distinct_traces
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.pipeline.run import Run
from symbolize_app.report.json import (
    SCHEMA,
    Json,
    death_json,
    fields_json,
    place_json,
    problems_json,
)
from symbolize_app.util.problems import describe


def backtraces_json(run: Run) -> Json:
    return {
        "schema": SCHEMA,
        "errors": problems_json(run.logs.problems),
        "logs": run.logs.searched,
        "backtraces": list(map(_trace, distinct_traces(run))),
    }


def logs_json(run: Run) -> Json:
    """Returns the run record's `logs`, which lists the crashes and no other backtrace."""
    crashes = distinct_traces(run, TraceEvent.CRASH)
    return {
        "searched": run.logs.searched,
        "errors": problems_json(run.logs.problems),
        "crashes": list(map(_trace, crashes)),
    }


def _trace(trace: DistinctTrace) -> Json:
    latest = trace.latest
    return {
        "type": latest.event,
        "form": latest.form or None,
        **death_json(trace.death),
        "message": latest.message or None,
        "nodes": trace.nodes,
        "count": trace.count,
        "last_time": latest.time or None,
        "milliseconds": trace.milliseconds if latest.event == TraceEvent.STALL else None,
        **place_json(trace.place, "function"),
        "stack": [_frame(frame, at < trace.cause) for at, frame in enumerate(trace.frames)],
        "reason": "\n".join(map(describe, latest.problems)) or None,
        "doubts": list(map(describe, latest.doubts)),
        "seen": [
            fields_json(seen, "node", "path", "line", "count") | {"last_time": seen.time or None}
            for seen in trace.backtraces
        ],
    }


def _frame(frame: TraceFrame, is_handlers: bool) -> Json:
    location = frame.location
    return {
        **place_json(frame.place),
        "depth": frame.depth,
        "inlined": frame.is_inlined,
        "handler": is_handlers,
        "address": hex(location.address) if location.address else None,
        "binary": frame.mapping.binary or None,
        "build_id": frame.mapping.build_id or None,
        "reason": location.problem and describe(location.problem),
    }
