"""The run record."""

from __future__ import annotations

from collections.abc import Iterable

from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord, Run
from symbolize_app.report.json import SCHEMA, Json, kind_json, problem_json
from symbolize_app.util.problems import Problem, describe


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
    """One line for each cause."""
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
