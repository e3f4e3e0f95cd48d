"""Statuses, from counting what was named. No exit code or flag is evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import compress

from symbolize_app.naming.resolve import Use
from symbolize_app.naming.survey import Survey
from symbolize_app.profile.model import Profile
from symbolize_app.profile.outline import Mapped, mapped_files
from symbolize_app.record import BinaryRecord, Status
from symbolize_app.report.wording import describe
from symbolize_app.util.problems import Problem

ENOUGH_NAMED = 0.99
_MOST_REASONS = 5


def judge_profile(survey: Survey, uses: list[Use]) -> None:
    """Fills in the survey's record."""
    own = [use for use in uses if not use.result.binary.system]
    record, own_share = survey.record, _share(own)
    record.named_share = _share(uses)
    if own_share >= ENOUGH_NAMED:
        return
    is_conversion = (
        survey.outline.format == "mzfg"
    )  # worth writing even bare, as pprof cannot read it
    record.status = Status.PARTIAL if own_share or is_conversion else Status.FAILED
    short = sorted((use for use in own if not use.is_named), key=_bare_weight, reverse=True)
    reasons = list(dict.fromkeys(f"{u.result.binary.name}: {why_bare(u)}" for u in short))
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS} more binaries"]
    record.reason = survey.outline.unnameable or "\n".join(reasons)


def why_bare(use: Use) -> str:
    reason = next(each for each in use.result.frames if isinstance(each, Problem))
    return use.survey.outline.unnameable or describe(reason)


def explainer(uses: Iterable[Use]) -> Callable[[Profile, int], str]:
    """Gives the reason for the unnamed frames of a profile's mapping, by the mapping's ID."""
    reasons = {use.usage.mapped: why_bare(use) for use in uses if not use.is_named}

    def explain(profile: Profile, mapping_id: int) -> str:
        mapped = mapped_files(profile).get(mapping_id, Mapped())
        return reasons.get(mapped, "the profile gives no name")

    return explain


def judge_binaries(uses: Iterable[Use]) -> list[BinaryRecord]:
    """One record for each binary that had unnamed samples, system libraries last."""
    by_binary: dict[int, list[Use]] = {}
    for use in uses:
        if use.usage.addresses:
            by_binary.setdefault(id(use.result.binary), []).append(use)
    records = [_judge_binary(each) for each in by_binary.values()]
    return sorted(records, key=lambda record: record.system)


def _judge_binary(uses: list[Use]) -> BinaryRecord:
    binary = uses[0].result.binary
    record = BinaryRecord(binary.build_id, binary.name, Status.OK, system=binary.system)
    record.bytes_downloaded, record.detail = binary.bytes_downloaded, binary.detail.label
    record.engine, record.source = binary.engine, binary.source
    doubts = [each for use in uses for each in use.result.doubts]
    reasons = list(map(describe, doubts + binary.problems))
    is_named = any(any(use.places) for use in uses)
    if not is_named or _share(uses) < ENOUGH_NAMED:
        unnamed = Status.SKIPPED if binary.system else Status.FAILED
        record.status = Status.PARTIAL if is_named else unnamed
        reasons += [why_bare(use) for use in uses if not use.is_named]
    record.reason = "\n".join(dict.fromkeys(filter(None, reasons))) or None
    return record


def _share(uses: list[Use]) -> float:
    if all(use.is_named for use in uses):
        return 1.0
    total = sum(use.weights().total for use in uses)
    return max(0.0, total - sum(map(_bare_weight, uses))) / total if total else 1.0


def _bare_weight(use: Use) -> float:
    weights = use.weights().chosen
    return sum(weights) - sum(compress(weights, use.places))
