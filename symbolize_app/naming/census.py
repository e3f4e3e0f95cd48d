"""Surveying every input, and holding what is there against what the manifest lists."""

from __future__ import annotations

from symbolize_app.dump import paths
from symbolize_app.dump.discover import Inputs
from symbolize_app.naming.survey import Survey, survey_all
from symbolize_app.record import ProfileRecord, RunRecord, Status
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural


def take_census(inputs: Inputs, progress: Progress) -> tuple[list[Survey], RunRecord]:
    """The surveys of what is worth listing, and a run record that shares their records."""
    surveys = [each for each in survey_all(inputs.entries) if is_worth_listing(each)]
    for each in surveys:
        if each.is_output and not inputs.with_outputs:
            each.give_up(Status.SKIPPED, "already written by symbolize; name its input instead")

    stale = [s for s in surveys if s.entry.listed and s.sha256 not in ("", s.entry.listed.sha256)]
    if stale:
        progress.warn(
            f"{plural(len(stale), 'profile')} changed since the dump was packed "
            f"(first: {stale[0].record.path}); using what is here"
        )

    # Unzipping on Windows renames files with colons, so a listed file may be here all the same.
    renamed = {each.sha256 for each in surveys if not each.entry.listed}
    reason = "the manifest lists it, but it is gone; unzip the dump again"
    gone = [
        ProfileRecord(each.path, each.node, each.kind, Status.FAILED, reason=reason)
        for each in inputs.unseen
        if each.sha256 not in renamed
    ]
    errors = [*inputs.errors, *(error for each in surveys for error in each.outline.errors)]
    return surveys, RunRecord([each.record for each in surveys] + gone, errors=errors)


def is_worth_listing(found: Survey) -> bool:
    """Not a file that only began like a profile, nor a merge that we left in the dump."""
    entry = found.entry
    if entry.named or entry.listed or entry.path.endswith(paths.OUTPUT_SUFFIX):
        return True
    is_no_profile = found.record.status is Status.SKIPPED and not found.outline.format
    return not found.is_output and (not is_no_profile or paths.is_named_like_profile(entry.path))
