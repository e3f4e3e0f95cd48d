"""Marks the captures that an older dump left in the folder, so that no comparison counts them.

A file that the user names or that the manifest lists is never one of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symbolize_app.dump.discover import Entry
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.profile.table import Capture
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import plural

_DAY = 24 * 3600 * 10**9
# A dump is taken within a day. A server may write a snapshot only at each new peak of its memory.
_MOST_DAYS, _MOST_DAYS_FOR_SNAPSHOTS = 1, 30
_COPYING_SECONDS = 60  # files that are copied together may get times this far apart

_File = tuple[ProfileRecord, Entry, Capture]


def mark_leftovers(records: Sequence[ProfileRecord]) -> None:
    by_dump = defaultdict(list)
    for record in records:
        if record.entry:
            by_dump[record.entry.dump, id(record.entry.manifest)].append(record)
    for own in by_dump.values():
        files = [(r, r.entry, r.captures[0]) for r in own if r.entry and r.captures]
        listed = [record.entry for record in own if record.entry and record.entry.listed]
        for record, why in [*_from_before_the_manifest(files, listed), *_far_older(files)]:
            record.captures = [replace(capture, leftover=why) for capture in record.captures]


def folders_of_leftovers(records: Sequence[ProfileRecord]) -> set[str]:
    """Returns the folders that hold no other profiles. Their metrics are the older dump's too."""
    left = {record for record in records if record.captures and record.captures[0].leftover}
    current = {record.path.rpartition("/")[0] for record in records if record not in left}
    return {record.path.rpartition("/")[0] for record in left} - current


def _from_before_the_manifest(
    files: list[_File], listed: list[Entry]
) -> Iterator[tuple[ProfileRecord, Problem]]:
    """Yields the unlisted files that predate the listed ones, or that the manifest says failed."""
    if not listed:
        return
    manifest = listed[0].manifest
    # A listed file may be here under another name, as unzipping on Windows renames some.
    moved = {profile.sha256 for profile in {*manifest.profiles} - {e.listed for e in listed}}
    collected = {profile.node for profile in manifest.profiles}
    failed = {(e.node, e.kind) for e in manifest.errors if e.kind or e.node not in collected}
    times = [(c.is_snapshot, c.time_nanos) for _, e, c in files if e.listed and c.time_nanos]
    # Snapshots may go back weeks, so the dump began with its first current profile if it has one.
    _, began = min(times, default=(False, 0))
    written = min((e.member.modified for e in listed if not e.member.refusal), default=0)
    for record, entry, capture in files:
        if not (entry.listed or entry.named or record.sha256 in moved):
            if began and capture.time_nanos:
                is_older, is_newer = capture.time_nanos < began, capture.time_nanos > began
            else:
                later = entry.member.modified - written
                is_older, is_newer = later < -_COPYING_SECONDS, later > _COPYING_SECONDS
            has_failed = failed & {(capture.node, None), (capture.node, capture.kind)}
            if is_older or (has_failed and not is_newer):
                yield record, Problem(ProfileProblem.NOT_LISTED, details={"kind": capture.kind})


def _far_older(files: list[_File]) -> Iterator[tuple[ProfileRecord, Problem]]:
    """Yields the files of each node whose newest is far older than the newest of its kind."""
    by_node = defaultdict(list)
    newest: defaultdict[str, int] = defaultdict(int)
    for record, entry, capture in files:
        if not capture.spans_nodes:
            by_node[capture.kind, capture.node].append((record, entry, capture))
            newest[capture.kind] = max(newest[capture.kind], capture.time_nanos)
    for (kind, _), own in by_node.items():
        if all(capture.time_nanos and not (e.listed or e.named) for _, e, capture in own):
            time, is_snapshot = max((c.time_nanos, c.is_snapshot) for _, _, c in own)
            days = (newest[kind] - time) / _DAY
            if days > (_MOST_DAYS_FOR_SNAPSHOTS if is_snapshot else _MOST_DAYS):
                age = {"kind": kind, "age": plural(round(days), "day")}
                why = Problem(ProfileProblem.TOO_OLD, details=age)
                yield from ((record, why) for record, _, _ in own)
