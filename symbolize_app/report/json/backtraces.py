"""Backtraces as JSON."""

from __future__ import annotations

from symbolize_app.analysis.crashes import Crashes, DistinctTrace, TraceFrame, distinct_traces
from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.backtraces.trace import Death, TraceEvent
from symbolize_app.pipeline.run import Run
from symbolize_app.report.json import SCHEMA, Json, problem_json
from symbolize_app.util.problems import describe


def backtraces_json(run: Run) -> Json:
    return {
        "schema": SCHEMA,
        "errors": list(map(problem_json, run.logs.problems)),
        "logs": run.logs.searched,
        "backtraces": list(map(_trace, distinct_traces(run, OwnCode(run.table, run.own)))),
    }


def logs_json(run: Run) -> Json:
    """For the run record, and so for a ticket: only the crashes."""
    crashes = distinct_traces(run, OwnCode(run.table, run.own), TraceEvent.CRASH)
    return {
        "searched": run.logs.searched,
        "errors": list(map(problem_json, run.logs.problems)),
        "crashes": list(map(_trace, crashes)),
    }


def place_json(place: Place | None, name: str = "name") -> Json:
    function, file, line = place or Place("")
    return {name: function or None, "file": file or None, "line": line or None}


def _trace(trace: DistinctTrace) -> Json:
    latest = trace.latest
    return {
        "type": latest.event,
        "form": latest.form or None,
        **_death(trace.death),
        "message": latest.message or None,
        "nodes": trace.nodes,
        "count": trace.count,
        "last_time": latest.time or None,
        "milliseconds": trace.milliseconds if latest.event == TraceEvent.STALL else None,
        **place_json(trace.place, "function"),
        "stack": [_frame(each, at < trace.cause) for at, each in enumerate(trace.frames)],
        "reason": "\n".join(map(describe, latest.problems)) or None,
        "doubts": list(map(describe, latest.doubts)),
        "seen": [
            {
                "node": each.node,
                "path": each.path,
                "line": each.line,
                "count": each.count,
                "last_time": each.time or None,
            }
            for each in trace.backtraces
        ],
    }


def _death(death: Death | None) -> Json:
    return {"cause": death and death.cause.value, "signal": (death and death.signal) or None}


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


def crash_totals(finding: Finding) -> Json:
    rows = [each for each in finding.figures if isinstance(each, Crashes)]
    if not rows:
        return {}
    count = sum(row.crashes for row in rows)
    return {"count": count, "last_time": rows[0].time or None, **_death(rows[0].death)}


def crash_figures(figures: Crashes) -> Json:
    return {
        "node": figures.node,
        "count": figures.crashes,
        "last_time": figures.time or None,
        "log": {"path": figures.path, "line": figures.line or None},
        "message": figures.message or None,
    }
