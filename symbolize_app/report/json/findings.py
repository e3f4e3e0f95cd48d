"""Findings as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.crashes import Crashes
from symbolize_app.analysis.findings.finding import (
    Excess,
    Figures,
    Finding,
    Trend,
    Waiters,
)
from symbolize_app.analysis.places import Place
from symbolize_app.report.commands import Invocation, command_for
from symbolize_app.report.json import SCHEMA, Json, kind_json, problem_json
from symbolize_app.report.json.backtraces import crash_figures, crash_totals
from symbolize_app.report.wording import describe
from symbolize_app.report.wording.findings import sentence
from symbolize_app.util.problems import Problem


def findings_json(
    findings: Sequence[Finding],
    errors: Sequence[Problem],
    doubts: Sequence[Problem],
    invocation: Invocation,
) -> Json:
    return {
        "schema": SCHEMA,
        "errors": list(map(problem_json, errors)),
        "doubts": list(map(problem_json, doubts)),
        "findings": [finding_json(each, invocation) for each in findings],
    }


def finding_json(finding: Finding, invocation: Invocation) -> Json:
    sample_type = finding.sample_type
    return {
        "type": finding.type.value,
        **kind_json(finding.kind),
        "nodes": finding.nodes,
        **_place(finding.place),
        "message": sentence(finding),
        "stack": _stack(finding.stack),
        "command": command_for(finding, invocation),
        "sample_type": sample_type and sample_type.name,
        "unit": sample_type and sample_type.unit,
        "figures": list(map(_figures, finding.figures)),
        **crash_totals(finding),
        "caveats": list(map(problem_json, finding.caveats)),
        "also": [finding_json(each, invocation) for each in finding.also],
    }


def _place(place: Place | None) -> Json:
    name, file, line = place or Place("")
    return {"function": name or None, "file": file or None, "line": line or None}


def _stack(stack: Sequence[Place]) -> list[Json]:
    return [
        {"name": name, "file": file or None, "line": line or None} for name, file, line in stack
    ]


def _figures(figures: Figures) -> Json:
    if isinstance(figures, Crashes):
        return crash_figures(figures)
    if isinstance(figures, Excess):
        return {**figures._asdict(), "scaled_to_nanos": figures.scaled_to_nanos or None}
    if isinstance(figures, Trend):
        rise, seconds = figures.after - figures.before, figures.nanos / 1e9
        return {
            "node": figures.node,
            "snapshots": figures.snapshots,
            "first": {"path": figures.first.path, "weight": figures.before},
            "last": {"path": figures.last.path, "weight": figures.after},
            "seconds": seconds or None,
            "per_second": rise / seconds if seconds else None,
            "per_snapshot": rise / (figures.snapshots - 1),
        }
    if isinstance(figures, Waiters):
        return {
            "node": figures.node,
            "goroutines": figures.goroutines,
            "longest_wait_minutes": figures.minutes or None,
            **_place(figures.place),
            "stack": _stack(figures.stack),
        }
    return {"node": figures.node, "reasons": list(dict.fromkeys(map(describe, figures.reasons)))}
