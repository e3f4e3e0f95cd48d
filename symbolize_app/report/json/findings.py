"""The run record and the findings, as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow, Summary
from symbolize_app.analysis.findings.finding import (
    Absence,
    Excess,
    Figures,
    Finding,
    FindingType,
    Memory,
    Trend,
    Waiters,
)
from symbolize_app.analysis.places import Place
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord, Run
from symbolize_app.report.commands import Invocation, command_for
from symbolize_app.report.json import SCHEMA, Json, kind_json, problem_json
from symbolize_app.report.overview import utc_time
from symbolize_app.report.wording.findings import sentence
from symbolize_app.util.problems import Problem, describe


def findings_json(
    diagnosis: Diagnosis,
    errors: Sequence[Problem],
    doubts: Sequence[Problem],
    invocation: Invocation,
) -> Json:
    return {
        "schema": SCHEMA,
        "errors": list(map(problem_json, errors)),
        "doubts": list(map(problem_json, doubts)),
        **diagnosis_json(diagnosis, invocation),
    }


def diagnosis_json(diagnosis: Diagnosis, invocation: Invocation) -> Json:
    """Returns the fields that `findings --json` and the run record share."""
    return {
        "nodes": list(map(_node, diagnosis.nodes)),
        "findings": [finding_json(finding, invocation) for finding in diagnosis.findings],
        "summary": list(map(_summary, diagnosis.summaries)),
    }


def breakdown_json(rows: Sequence[Row]) -> list[Json]:
    return [
        {
            **_place(row.place),
            "weight": row.weight,
            "share": round(row.share, 4),
            "depth": row.depth,
        }
        for row in rows
    ]


def finding_json(finding: Finding, invocation: Invocation) -> Json:
    sample_type, label = finding.sample_type, finding.label
    return {
        "type": finding.type.value,
        **kind_json(finding.kind),
        "nodes": finding.nodes,
        **_place(finding.place),
        "message": sentence(finding),
        "stack": _stack(finding.stack),
        "command": command_for(finding, invocation) or None,
        "sample_type": sample_type and sample_type.name,
        "unit": sample_type and sample_type.unit,
        "figures": list(map(_figures, finding.figures)),
        **_crash_totals(finding),
        "breakdown": breakdown_json(finding.breakdown),
        "label": label and {"key": label.key, "value": label.value},
        "caveats": list(map(problem_json, finding.caveats)),
        "also": [finding_json(each, invocation) for each in finding.also],
    }


def _crash_totals(finding: Finding) -> Json:
    if finding.type is not FindingType.CRASH:
        return {}
    from symbolize_app.report.json.backtraces import crash_totals

    return crash_totals(finding)


def _node(row: NodeRow) -> Json:
    node, state = row.node, row.node.state
    started = state.started and utc_time(int(state.started) * 10**9)
    return {
        "name": node.name,
        "role": node.role or None,
        "program": node.program or None,
        "version": state.version,
        "started": f"{started:%Y-%m-%dT%H:%M:%SZ}" if started else None,
        "restarts": state.restarts,
        "memory_limit": state.memory_limit,
        "rss": state.rss,
        "totals": [
            {**kind_json(kind), "weight": weight, "unit": unit, "unusual": is_unusual}
            for kind, weight, unit, _, is_unusual in row.totals
        ],
    }


def _summary(summary: Summary) -> Json:
    return {
        **kind_json(summary.kind),
        "nodes": summary.nodes,
        "weight": summary.weight,
        "unit": summary.sample_type.unit,
        "breakdown": breakdown_json(summary.breakdown),
        "caveats": list(map(problem_json, summary.caveats)),
    }


def _place(place: Place | None) -> Json:
    name, file, line = place or Place("")
    return {"function": name or None, "file": file or None, "line": line or None}


def _stack(stack: Sequence[Place]) -> list[Json]:
    return [
        {"name": name, "file": file or None, "line": line or None} for name, file, line in stack
    ]


def _figures(figures: Figures) -> Json:
    if isinstance(figures, Memory):
        return {"node": figures.node, "rss": figures.rss, "memory_limit": figures.limit}
    if isinstance(figures, Excess):
        fields = {name: value for name, value in figures._asdict().items() if name != "nanos"}
        return {**fields, "scaled_to_nanos": figures.scaled_to_nanos or None}
    if isinstance(figures, Trend):
        rise, seconds = figures.after - figures.before, figures.nanos / 1e9
        return {
            "node": figures.node,
            "snapshots": figures.snapshots,
            "first": {
                "path": figures.first.path,
                "weight": figures.before,
                "total": figures.total_before,
            },
            "last": {
                "path": figures.last.path,
                "weight": figures.after,
                "total": figures.total_after,
            },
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
    if isinstance(figures, Absence):
        return {
            "node": figures.node,
            "reasons": list(dict.fromkeys(map(describe, figures.reasons))),
        }
    from symbolize_app.report.json.backtraces import crash_figures

    return crash_figures(figures)


def run_json(run: Run) -> Json:
    unused = {"unused_files": list(map(describe, run.unused_files))} if run.unused_files else {}
    return {
        "schema": SCHEMA,
        "profiles": list(map(_profile, run.profiles)),
        "binaries": list(map(_binary, run.binaries)),
        "errors": list(map(problem_json, run.problems)),
        **unused,
        **_logs(run),
    }


def reason(problems: Iterable[Problem]) -> str | None:
    """Returns one line for each cause, or None where there is none."""
    return "\n".join(dict.fromkeys(map(describe, problems))) or None


def _logs(run: Run) -> Json:
    if not (run.logs.backtraces or run.logs.problems):
        return {}
    from symbolize_app.report.json.backtraces import logs_json

    return {"logs": logs_json(run)}


def _profile(record: ProfileRecord) -> Json:
    return {
        "path": record.path,
        "node": record.node,
        **kind_json(record.kind),
        "status": record.status.value,
        "output": record.output,
        "named_share": record.named_share,
        "reason": reason(record.problems),
    }


def _binary(record: BinaryRecord) -> Json:
    return {
        "build_id": record.build_id,
        "name": record.name,
        "status": record.status.value,
        "engine": record.engine,
        "detail": record.detail.label,
        "source": record.source,
        "bytes_downloaded": record.bytes_downloaded,
        "reason": reason(record.problems),
        "system": record.system,
    }
