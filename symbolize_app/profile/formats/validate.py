"""Making sure that everything in a profile resolves, so that no later step has to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symbolize_app.profile.formats import columns
from symbolize_app.profile.formats.reading import Corrupt, Truncated, check_count
from symbolize_app.profile.model import Profile
from symbolize_app.util import limits


def validate(profile: Profile) -> None:
    """Raises `DamagedProfile` or `OverLimit`. Drops fields that pprof does not define."""
    profile.DiscardUnknownFields()
    data = profile.SerializeToString()  # unlike the input, holds no scalar twice
    used = columns.references(data)
    _check_strings(profile, used)
    locations = _ids("location", used.location.id, len(profile.location))
    functions = _ids("function", used.function.id, len(profile.function))
    mappings = _ids("mapping", used.mapping.id, len(profile.mapping))
    _check_references("a sample", "location", used.sample.location_id, locations)
    _check_references("a location", "function", used.location.line.function_id, functions)
    has_lines = used.location.HasField("line")
    lines = line_counts(profile) if has_lines else []
    if len(used.location.line.function_id) != sum(lines):
        raise Corrupt("a location has a line without a function")
    if not mappings.issuperset(used.location.mapping_id[:]):
        detach_from_missing_mappings(profile, mappings)
    _check_values(profile)
    check_depth(profile, lines)


def line_counts(profile: Profile) -> list[int]:
    return [len(location.line) for location in profile.location]


def check_depth(profile: Profile, lines: list[int]) -> None:
    """Inlined calls count: a few bytes can name one location of many lines over and over."""
    depths = [len(sample.location_id) for sample in profile.sample]
    most_lines = max([1, *lines])
    if (
        max(depths, default=0) * most_lines > limits.STACK_DEPTH
        or sum(depths) * most_lines > limits.PROFILE_FRAMES
    ):
        frames = {location.id: len(location.line) or 1 for location in profile.location}
        depths = [sum(map(frames.__getitem__, sample.location_id[:])) for sample in profile.sample]
        check_stack_depth(max(depths))
        check_count(sum(depths), limits.PROFILE_FRAMES, "frames")


def check_stack_depth(depth: int) -> None:
    if depth > limits.STACK_DEPTH:
        raise limits.OverLimit("a stack's depth", f"{limits.STACK_DEPTH:,} frames")


def _check_strings(profile: Profile, used: Any) -> None:
    count = len(profile.string_table)
    if not count:
        raise Truncated("it ends before its string table")
    if profile.string_table[0]:
        raise Corrupt("its string table does not start with the empty string")
    indexes = {profile.drop_frames, profile.keep_frames, profile.default_sample_type}
    indexes.add(profile.doc_url)
    for each in (*profile.sample_type, profile.period_type):
        indexes.update((each.type, each.unit))
    label, mapping, function = used.sample.label, used.mapping, used.function
    for column in (
        *(profile.comment, label.key, label.str, label.num_unit),
        *(mapping.filename, mapping.build_id),
        *(function.name, function.system_name, function.filename),
    ):
        numbers = column[:]
        indexes.update((min(numbers), max(numbers)) if numbers else ())
    if min(indexes) < 0:
        raise Corrupt(f"it refers to string {min(indexes):,}")
    if max(indexes) >= count:
        raise Truncated(
            f"it refers to string {max(indexes):,}, but its table ends at {count - 1:,}"
        )


def _ids(what: str, column: Sequence[int], count: int) -> set[int]:
    if len(column) != count:
        raise Corrupt(f"a {what} has no ID")
    ids = set(column[:])
    if len(ids) != count:
        raise Corrupt(f"two {what}s have one ID, as when profiles are joined with `cat`")
    return ids


def _check_references(holder: str, what: str, column: Sequence[int], ids: set[int]) -> None:
    numbers = column[:]
    # IDs nearly always count from 1, and comparing takes a third of the time of looking up.
    if max(ids, default=0) == len(ids) and all(numbers) and max(numbers, default=0) <= len(ids):
        return
    if not ids.issuperset(numbers):
        missing = min(set(column) - ids)
        raise Corrupt(f"{holder} refers to {what} {missing}, which is not in the file")


def detach_from_missing_mappings(profile: Profile, mappings: set[int]) -> None:
    """A named location needs no mapping, and pprof reads it. A bare one has lost its binary."""
    for location in profile.location:
        if location.mapping_id and location.mapping_id not in mappings:
            if not location.line:
                _check_references("a location", "mapping", [location.mapping_id], mappings)
            location.mapping_id = 0


def _check_values(profile: Profile) -> None:
    types = len(profile.sample_type)
    widths = {len(sample.value) for sample in profile.sample} - {types}
    if widths:
        raise Corrupt(
            f"a sample has {min(widths)} values, but the profile's types call for {types}"
        )
