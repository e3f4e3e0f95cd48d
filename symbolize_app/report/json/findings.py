"""Builds the JSON of the findings, and the run record."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow, Summary
from symbolize_app.analysis.findings import (
    Absence,
    Crashes,
    Excess,
    Figures,
    Finding,
    Memory,
    Trend,
    Waiters,
)
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord, Run
from symbolize_app.report.commands import Invocation, command_for
from symbolize_app.report.json import (
    SCHEMA,
    Json,
    death_json,
    fields_json,
    kind_json,
    place_json,
    problems_json,
)
from symbolize_app.report.wording import reason, sentence, utc_time
from symbolize_app.util.problems import describe


def diagnosis_json(diagnosis: Diagnosis, invocation: Invocation) -> Json:
    """Returns the fields that `findings --json` and the run record share."""
    return {
        "nodes": list(map(_node, diagnosis.nodes)),
        "findings": [_finding(finding, invocation) for finding in diagnosis.findings],
        "summary": list(map(_summary, diagnosis.summaries)),
    }


def breakdown_json(rows: Sequence[Row]) -> list[Json]:
    return [
        place_json(row.place, "function")
        | {"weight": row.weight, "share": round(row.share, 4), "depth": row.depth}
        for row in rows
    ]


def _finding(finding: Finding, invocation: Invocation) -> Json:
    sample_type, label = finding.sample_type, finding.label
    measured: Json = {"figures": [{"node": row.node, **_figures(row)} for row in finding.figures]}
    if crashes := [row for row in finding.figures if isinstance(row, Crashes)]:
        measured["count"] = sum(row.crashes for row in crashes)
        measured |= {"last_time": crashes[0].backtrace.time or None, **death_json(crashes[0].death)}
    return {
        "type": finding.type.value,
        **kind_json(finding.kind),
        "nodes": finding.nodes,
        **place_json(finding.place, "function"),
        "message": sentence(finding),
        "stack": list(map(place_json, finding.stack)),
        "command": command_for(finding, invocation) or None,
        "sample_type": sample_type and sample_type.name,
        "unit": sample_type and sample_type.unit,
        **measured,
        "breakdown": breakdown_json(finding.breakdown),
        "label": label and {"key": label.key, "value": label.value},
        "caveats": problems_json(finding.caveats),
        "also": [_finding(sign, invocation) for sign in finding.also],
    }


def _figures(row: Figures) -> Json:
    if isinstance(row, Crashes):
        return {
            "count": row.crashes,
            "last_time": row.backtrace.time or None,
            "log": {"path": row.backtrace.path, "line": row.backtrace.line or None},
            "message": row.backtrace.message or None,
        }
    if isinstance(row, Memory):
        return {"rss": row.rss, "memory_limit": row.limit}
    if isinstance(row, Excess):
        fields = {name: value for name, value in row._asdict().items() if name != "nanos"}
        return {**fields, "scaled_to_nanos": row.scaled_to_nanos or None}
    if isinstance(row, Trend):
        rise, seconds = row.after - row.before, row.nanos / 1e9
        return {
            "snapshots": row.snapshots,
            "first": {"path": row.first.path, "weight": row.before, "total": row.total_before},
            "last": {"path": row.last.path, "weight": row.after, "total": row.total_after},
            "seconds": seconds or None,
            "per_second": rise / seconds if seconds else None,
            "per_snapshot": rise / (row.snapshots - 1),
        }
    if isinstance(row, Waiters):
        return {
            "goroutines": row.goroutines,
            "longest_wait_minutes": row.minutes or None,
            **place_json(row.place, "function"),
            "stack": list(map(place_json, row.stack)),
        }
    assert isinstance(row, Absence)
    return {"reasons": list(dict.fromkeys(map(describe, row.reasons)))}


def _node(row: NodeRow) -> Json:
    node, state = row.node, row.node.state
    started = state.started and utc_time(int(state.started) * 10**9)
    return {
        "name": node.name,
        "role": node.role or None,
        "program": node.program or None,
        "version": state.version,
        "started": f"{started:%Y-%m-%dT%H:%M:%SZ}" if started else None,
        **fields_json(state, "restarts", "memory_limit", "rss"),
        "totals": [
            {**kind_json(kind), "weight": weight, "unit": unit, "unusual": is_unusual}
            for kind, weight, unit, _, is_unusual in row.totals
        ],
    }


def _summary(summary: Summary) -> Json:
    return {
        **kind_json(summary.kind),
        **fields_json(summary, "nodes", "weight"),
        "unit": summary.sample_type.unit,
        "breakdown": breakdown_json(summary.breakdown),
        "caveats": problems_json(summary.caveats),
    }


def run_json(run: Run) -> Json:
    """Returns the run record: what became of each profile, binary and log."""
    record: Json = {
        "schema": SCHEMA,
        "profiles": list(map(_profile, run.profiles)),
        "binaries": list(map(_binary, run.binaries)),
        "errors": problems_json(run.problems),
    }
    if run.unused_files:
        record["unused_files"] = list(map(describe, run.unused_files))
    if run.logs.backtraces or run.logs.problems:
        from symbolize_app.report.json.backtraces import logs_json

        record["logs"] = logs_json(run)
    return record


def _profile(record: ProfileRecord) -> Json:
    return {
        **fields_json(record, "path", "node"),
        **kind_json(record.kind),
        **fields_json(record, "status", "output", "named_share"),
        "reason": reason(record.problems),
    }


def _binary(record: BinaryRecord) -> Json:
    return {
        **fields_json(record, "build_id", "name", "status", "engine", "source", "bytes_downloaded"),
        "system": record.system,
        "detail": record.detail.label,
        "reason": reason(record.problems),
    }
