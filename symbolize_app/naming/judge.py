"""Statuses, from counting what was named. No exit code or flag is evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import compress

from symbolize_app.frames import Detail
from symbolize_app.naming.resolve import Resolution, Use
from symbolize_app.naming.survey import Mapped, Survey, mapped_files
from symbolize_app.profile.model import Profile
from symbolize_app.record import BinaryRecord, Status

ENOUGH_NAMED = 0.99
_MOST_REASONS = 5


def judge_profile(survey: Survey, uses: list[Use]) -> None:
    """Fills in the survey's record."""
    weighed = [(use, *_weigh(use)) for use in uses]
    own = [row for row in weighed if not row[0].resolution.binary.system]
    record = survey.record
    record.named_share = _share(weighed)
    if _share(own) >= ENOUGH_NAMED:
        return
    is_conversion = survey.format == "mzfg"  # worth writing even bare, as pprof cannot read it
    record.status = Status.PARTIAL if _share(own) or is_conversion else Status.FAILED
    own.sort(key=lambda row: row[1] - row[2])
    reasons = [
        f"{use.resolution.binary.name}: {why_bare(use)}" for use, n, total in own if n < total
    ]
    reasons = list(dict.fromkeys(reasons))
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS} more binaries"]
    record.reason = survey.unnameable or "\n".join(reasons)


def why_bare(use: Use) -> str:
    resolution = use.resolution
    if use.problem or resolution.problem:
        return use.problem or resolution.problem
    if use.has_strays:
        return "some addresses lie outside its code, so the stacks were probably unwound wrongly"
    if any(known.origin.detail < Detail.INLINES for known in resolution.known.values()):
        return "some addresses lie outside every symbol; its full debug file may name them"
    return "some addresses lie outside every function in its debug info"


def explainer(uses: Iterable[Use]) -> Callable[[Profile, int], str]:
    """Gives the reason for the unnamed frames of a profile's mapping, by the mapping's ID."""
    reasons = {
        use.usage.mapped: why_bare(use)
        for use in uses
        if use.usage.addresses and (use.problem or not all(use.places))
    }

    def explain(profile: Profile, mapping_id: int) -> str:
        mapped = mapped_files(profile).get(mapping_id, Mapped())
        return reasons.get(mapped, "the profile gives no name")

    return explain


def judge_binaries(uses: Iterable[Use]) -> list[BinaryRecord]:
    """One record for each binary that had unnamed samples, system libraries last."""
    by_binary: dict[int, list[Use]] = {}
    for use in uses:
        if use.usage.addresses:
            by_binary.setdefault(id(use.resolution), []).append(use)
    records = [_judge_binary(each[0].resolution, each) for each in by_binary.values()]
    return sorted(records, key=lambda record: record.system)


def _judge_binary(resolution: Resolution, uses: list[Use]) -> BinaryRecord:
    binary = resolution.binary
    record = BinaryRecord(binary.build_id, binary.name, Status.OK, system=binary.system)
    record.bytes_downloaded = resolution.bytes_downloaded
    reasons = [binary.unproven, *resolution.notes]
    origins = sorted({known.origin for known in resolution.known.values()}, key=lambda o: o[1:])
    is_named = any(known.place for known in resolution.known.values())
    if origins:
        least = origins[0]
        record.engine, record.source = least.engine, least.source
        record.detail = (least.detail if is_named else Detail.NONE).label
        reasons += [origin.loss for origin in origins]
    weighed = [(use, *_weigh(use)) for use in uses]
    if not is_named or _share(weighed) < ENOUGH_NAMED:
        unnamed = Status.SKIPPED if binary.system else Status.FAILED
        record.status = Status.PARTIAL if is_named else unnamed
        reasons += [why_bare(use) for use, named, total in weighed if named < total or not is_named]
    elif resolution.problem:
        reasons.append(resolution.problem)
    record.reason = "\n".join(dict.fromkeys(filter(None, reasons))) or None
    return record


def _weigh(use: Use) -> tuple[float, float]:
    """The named weight and the whole."""
    usage = use.usage
    newly_named = sum(compress(usage.weights, use.places))
    return usage.named_weight + newly_named, usage.named_weight + sum(usage.weights)


def _share(weighed: list[tuple[Use, float, float]]) -> float:
    total = sum(row[2] for row in weighed)
    return sum(row[1] for row in weighed) / total if total else 1.0
