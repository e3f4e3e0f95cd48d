"""The scan, in the terms of the run record."""

from __future__ import annotations

from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.scan import scan
from symbolize_app.naming.survey import Survey
from symbolize_app.profile.kinds import family
from symbolize_app.profile.outline import outline_of
from symbolize_app.record import NodeError, ProfileRecord, RunRecord, Status
from symbolize_app.report.wording import describe
from symbolize_app.util.progress import Progress


def take_census(inputs: Inputs, progress: Progress) -> tuple[list[Survey], RunRecord]:
    surveys = []
    errors = [NodeError(each.node, describe(each)) for each in inputs.problems]
    for file, reading in scan(inputs):
        record = ProfileRecord(
            file.entry.path, file.node, file.kind and family(file.kind), file.status
        )
        record.reason = "\n".join(map(describe, file.problems)) or None
        survey = Survey(
            file.entry, record, file.size, file.sha256, file.is_output, file.listed_binaries
        )
        surveys.append(survey)
        if reading:
            if record.reason:
                progress.warn(f"{record.path}: {record.reason}")
            errors += [NodeError(p.node, describe(p)) for p in reading.problems if p.node]
            unnameable = "".join(describe(p) for p in reading.problems if not p.node)
            survey.outline = outline_of(reading, (), unnameable)
            if not reading.profile.sample:
                survey.give_up(Status.SKIPPED, "empty: a profile with no samples")
    return surveys, RunRecord([each.record for each in surveys], errors=errors)
