"""Which profile counts for each node, and why the other nodes are absent."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from symbolize_app.dump.paths import is_named_like_profile, natural_order
from symbolize_app.profile.kinds import family, kind_by_name
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.record import NOT_SELECTED, NodeError, ProfileRecord, RunRecord, Status
from symbolize_app.run import NamedProfile, Run

KINDS = ("heap", "cpu", "goroutine", "contention", "threadcreate", "other")  # the default first
CURRENT = "the current profile"
WITH_WAITS = "with wait times from "

_SNAPSHOT_FOLDERS = {"heapprof", "cpuprof", "goroutines"}  # CockroachDB's
_DATE = re.compile(r"\d{4}-\d\d-\d\dT")
_VERBS = {Status.PARTIAL: "is partly named", Status.FAILED: "failed", Status.SKIPPED: "was skipped"}
_KIND_WORDS = {
    "heap": re.compile(r"\b(heap|memprof)"),
    "cpu": re.compile(r"\bcpu"),
    "goroutine": re.compile(r"\b(goroutine|stacks)"),
    "contention": re.compile(r"\bcontention"),
    "threadcreate": re.compile(r"\bthreadcreate"),
}


class Choice(NamedTuple):
    profile: NamedProfile
    why: str  # empty where there was nothing to choose from
    waits: NamedProfile | None = None  # the debug=2 goroutines taken beside `profile`


def kinds(run: Run) -> list[str]:
    """The kinds that have a readable profile. The first is the default."""
    present = {profile.record.kind for profile in run.profiles}
    return [kind for kind in KINDS if kind in present]


def choose(run: Run, kind: str) -> list[Choice]:
    """One choice for each node, then the profiles that span nodes, best first."""
    by_node = defaultdict(list)
    for profile in sorted(run.profiles, key=_rank, reverse=True):
        if profile.record.kind == kind:
            by_node[profile.record.node].append(profile)
    spanning = [Choice(profile, "") for profile in by_node.pop(ALL_NODES, [])]
    return [_choose(by_node[node]) for node in in_order(by_node)] + spanning


def is_notable(why: str) -> bool:
    """Whether a reader could take another file for the one that was chosen for this reason."""
    return why not in ("", CURRENT) and not why.startswith(WITH_WAITS)


def is_snapshot(profile: NamedProfile) -> bool:
    path = PurePosixPath(profile.record.path)
    return path.parent.name in _SNAPSHOT_FOLDERS or _DATE.search(path.name) is not None


def gives_way(own: NamedProfile, to: NamedProfile) -> bool:
    """Whether a cluster-wide goroutine file says more of a node than the node's own best file."""
    is_current_with_labels = to.format == "goroutine-debug1" and not is_snapshot(to)
    return is_current_with_labels and (is_snapshot(own) or _is_debug2(own))


def known_nodes(record: RunRecord) -> list[str]:
    """Every node that the dump speaks of, with or without a profile."""
    names = {profile.node for profile in record.profiles} | {error.node for error in record.errors}
    return in_order(name for name in names if name and name != ALL_NODES)


def what_is_missing(
    record: RunRecord, kind: str, counted: Collection[str], paths: Collection[str]
) -> tuple[list[NodeError], list[NodeError]]:
    """Why each node outside `counted` is absent, and what else of this kind is lost.

    `paths` are the profiles that count.
    """
    problems: dict[str | None, list[str]] = defaultdict(list)
    for profile in record.profiles:
        if profile.kind in (kind, None) and (problem := _problem(profile, paths)):
            problems[None if profile.node == ALL_NODES else profile.node].append(problem)
    for error in record.errors:
        if _may_concern(error.message, kind):
            problems[error.node or None].append(error.message)
    absent = [
        NodeError(node, "; ".join(dict.fromkeys(problems.pop(node, [none_taken(kind)]))))
        for node in known_nodes(record)
        if node not in counted
    ]
    caveats = [
        NodeError(node, message)
        for node, messages in problems.items()
        for message in dict.fromkeys(messages)
    ]
    return absent, caveats


def none_taken(kind: str) -> str:
    """The reason for an absence that nothing in the dump explains."""
    return f"no {kind} profile"


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted with node 2 before node 10."""
    return sorted(names, key=natural_order)


def _choose(ranked: Sequence[NamedProfile]) -> Choice:
    best, others = ranked[0], ranked[1:]
    if is_snapshot(best):
        return Choice(best, "the newest snapshot" if others else "the only snapshot")
    if not others:
        return Choice(best, "")
    current = [each for each in others if not is_snapshot(each)]
    waits = next((each for each in current if _has_waits_for(best, each)), None)
    notes = [WITH_WAITS + PurePosixPath(waits.record.path).name] if waits else []
    if rivals := [each.record.path for each in current if each is not waits]:
        more = f" and {len(rivals) - 1:,} more" if rivals[1:] else ""
        notes.insert(0, f"in place of {rivals[0]}{more}")
    return Choice(best, ", ".join(notes) or CURRENT, waits)


def _has_waits_for(counted: NamedProfile, other: NamedProfile) -> bool:
    """In another folder it may be from another dump."""
    folders = {PurePosixPath(each.record.path).parent for each in (counted, other)}
    return len(folders) == 1 and _is_debug2(other) and not _is_debug2(counted)


def _rank(profile: NamedProfile) -> tuple[bool, bool, bool, int, list[tuple[int, str]]]:
    current = not is_snapshot(profile)
    return (
        current,
        current and not _is_debug2(profile),  # which has no pprof labels
        current and _has_plain_name(profile),
        profile.time_nanos,
        natural_order(PurePosixPath(profile.record.path).name),
    )


def _has_plain_name(profile: NamedProfile) -> bool:
    name = PurePosixPath(profile.record.path).name
    return name.startswith((f"{profile.record.kind}.pprof", f"{profile.record.kind}.symbolized."))


def _is_debug2(profile: NamedProfile) -> bool:
    converted = PurePosixPath(profile.record.path).name.startswith("stacks.symbolized.")
    return profile.format == "goroutine-debug2" or converted


def _problem(profile: ProfileRecord, paths: Collection[str]) -> str | None:
    if profile.status is Status.OK or profile.reason == NOT_SELECTED:
        return None
    if profile.status is Status.PARTIAL and profile.path not in paths:
        return None
    reason = f": {'; '.join(profile.reason.splitlines())}" if profile.reason else ""
    # Without its pod's name, so that the nodes with one problem share one message.
    name = PurePosixPath(profile.path).name.removeprefix(f"{profile.node}.")
    name = name if "." in name.removesuffix(".gz") else PurePosixPath(profile.path).name
    return f"{name} {_VERBS[profile.status]}{reason}"


def _may_concern(message: str, kind: str) -> bool:
    """An error has no kind of its own, but one about `cpu.pprof` is no news of the heap."""
    first_word = message.partition(" ")[0]
    if is_named_like_profile(first_word) and (own := kind_by_name(first_word)):
        return family(own) == kind
    subject = message.partition(": ")[0].lower()  # the cause may quote a host named `cpu-1`
    named = {each for each, words in _KIND_WORDS.items() if words.search(subject)}
    return not named or kind in named
