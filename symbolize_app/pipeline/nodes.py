"""Lists a run's nodes with their roles, and tells their files from those of an older dump."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import dirname

from symbolize_app.dump.discover import Input, Inputs
from symbolize_app.dump.layouts import roles
from symbolize_app.dump.layouts.names import without_instance
from symbolize_app.dump.layouts.signs import signs_of
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Node
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state import with_states
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import Logs, ProfileRecord
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import Capture
from symbolize_app.util.ordering import grouped, in_order, values_by_key
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.units import plural

_DAY = 24 * 3600 * 10**9
# A dump is taken within a day. A server may write a snapshot only at each new peak of its memory.
_MOST_DAYS, _MOST_DAYS_FOR_SNAPSHOTS = 1, 30
_COPYING_SECONDS = 60  # files that are copied together may get times this far apart

_File = tuple[ProfileRecord, Input, Capture]


def identify(
    inputs: Inputs, loaded: Loaded, logs: Logs, peers: re.Pattern[str] | None
) -> dict[str, Node]:
    """Returns the nodes by name, groups those that do the same work, and notes any unprofiled."""
    records = [record for record in loaded.records if not record.is_from_log]
    programs = {record.node: "" for record in records if record.node != ALL_NODES}
    for capture in (capture for record in records for capture in record.captures):
        programs[capture.node] = programs.get(capture.node) or loaded.table.program_of(capture)
    profiled = set(map(without_instance, programs))
    programs = {problem.node: "" for problem in loaded.problems if problem.node} | programs

    # A log that is not named after a process makes no node if the dump has profiles, as it may be
    # the dump tool's own. Nor does it if it has backtraces, which name their own nodes.
    with_traces = {backtrace.path for backtrace in logs.backtraces}
    logged = {
        log.node
        for log in inputs.logs
        if log.is_of_process or not (profiled or log.path in with_traces)
    }
    logged.update(backtrace.node for backtrace in logs.backtraces)
    logged.update(record.node for record in loaded.records if record.is_from_log)
    logged -= programs.keys()
    bystanders = logged - {backtrace.node for backtrace in logs.backtraces}

    manifests = {id(entry.manifest): entry.manifest for entry in inputs.entries}.values()
    listed = {node.name: node for manifest in manifests for node in manifest.nodes}
    known = {
        name: Node(name, program=programs.get(name, "")) for name in (*programs, *in_order(logged))
    }
    for name in listed if inputs.is_whole else listed.keys() & known.keys():
        known[name] = Node(name, program=programs.get(name, ""), state=listed[name].state)
    owners = {log.path: log.node for log in inputs.logs} | {r.path: r.node for r in records}
    left = _mark_leftovers(records)
    files = {p: file for p, file in inputs.state_files.items() if dirname(p) not in left}
    nodes, unread = with_states(known, files, owners, bystanders)
    loaded.problems += unread
    for name in in_order(nodes.keys() - programs.keys() - listed.keys()):
        if without_instance(name) in profiled:
            code = DumpProblem.ONLY_LOGS if name in logged else DumpProblem.ONLY_STATE
            loaded.problems.append(Problem(code, name))

    role_of = {name: node.role for name, node in listed.items()}
    if peers or nodes.keys() - role_of.keys():
        stored = next((manifest.peers for manifest in manifests if manifest.peers), None)
        programs = {name: node.program for name, node in nodes.items()}
        role_of = _roles(inputs, programs, peers or (untrusted_pattern(stored) if stored else None))
    for record in records:
        record.captures = [replace(part, peers=role_of[part.node]) for part in record.captures]
    return {name: replace(nodes[name], role=role_of[name]) for name in in_order(nodes)}


def _roles(
    inputs: Inputs, programs: dict[str, str], peers: re.Pattern[str] | None
) -> dict[str, str]:
    # Roles must not depend on --kind or --node, so the goroutine files are read again here.
    goroutines: dict[str, Member] = {}
    for entry in sorted(inputs.entries, key=lambda entry: entry.member.size):
        if kind_by_name(entry.path) == "goroutine":
            goroutines.setdefault(entry.node, entry.member)

    def entry_points(node: str) -> frozenset[str]:
        signs = signs_of(goroutines[node]) if node in goroutines else None
        return signs.entry_points if signs and signs.kind == "goroutine" else frozenset()

    folders = {entry.node: entry.placement.role_folder for entry in inputs.entries}
    return roles.assign(programs, folders, entry_points, peers)


def _mark_leftovers(records: Sequence[ProfileRecord]) -> set[str]:
    """Marks the captures that an older dump left behind, so that no comparison counts them.

    A file that the user names or that the manifest lists is never marked. Returns the folders whose
    profiles are all left over, because their metrics files are the older dump's too.
    """
    by_dump = grouped(records, lambda r: r.entry and (r.entry.dump, id(r.entry.manifest)))
    left = set()
    for own in by_dump.values():
        files = [(r, r.entry, r.captures[0]) for r in own if r.entry and r.captures]
        listed = [record.entry for record in own if record.entry and record.entry.listed]
        for record, why in [*_from_before_the_manifest(files, listed), *_far_older(files)]:
            record.captures = [replace(capture, leftover=why) for capture in record.captures]
            left.add(record)
            if why.code is ProfileProblem.NOT_LISTED and record.status is not Status.OK:
                record.status, record.problems = Status.SKIPPED, [why]  # this dump lacks nothing
    return {dirname(r.path) for r in left} - {dirname(r.path) for r in records if r not in left}


def _from_before_the_manifest(
    files: list[_File], listed: list[Input]
) -> Iterator[tuple[ProfileRecord, Problem]]:
    """Yields profiles the manifest omits that predate its own, or that it says were not fetched."""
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
    files = [(r, e, c) for r, e, c in files if not (e.listed or e.named or r.sha256 in moved)]
    beside = {dirname(record.path): c.time_nanos for record, _, c in files if c.time_nanos}
    for record, entry, capture in files:
        later = entry.member.modified - written
        is_older, is_newer = later < -_COPYING_SECONDS, later > _COPYING_SECONDS
        # Text has no time of its own, so it takes that of the unlisted profiles in its folder.
        time = capture.time_nanos or (0 if is_newer else beside.get(dirname(record.path), 0))
        if began and time:
            is_older, is_newer = time < began, time > began
        has_failed = failed & {(capture.node, None), (capture.node, capture.kind)}
        if is_older or (has_failed and not is_newer):
            yield record, Problem(ProfileProblem.NOT_LISTED)


def _far_older(files: list[_File]) -> Iterator[tuple[ProfileRecord, Problem]]:
    """Yields the files of each node whose newest is far older than the newest of its kind."""
    files = [(r, e, c) for r, e, c in files if not c.spans_nodes]
    by_node = values_by_key(((c.kind, c.node), (r, e, c)) for r, e, c in files)
    times = values_by_key((capture.kind, capture.time_nanos) for _, _, capture in files)
    newest = {kind: max(0, *times[kind]) for kind in times}
    for (kind, _), own in by_node.items():
        if all(capture.time_nanos and not (e.listed or e.named) for _, e, capture in own):
            time, is_snapshot = max((c.time_nanos, c.is_snapshot) for _, _, c in own)
            days = (newest[kind] - time) / _DAY
            if days > (_MOST_DAYS_FOR_SNAPSHOTS if is_snapshot else _MOST_DAYS):
                why = Problem.of(ProfileProblem.TOO_OLD, kind=kind, age=plural(round(days), "day"))
                yield from ((record, why) for record, _, _ in own)
