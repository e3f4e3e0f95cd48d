"""Chooses which of a node's profiles to use, and puts a node's snapshots in order."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from symbolize_app.analysis.cluster import Cluster, ClusterProblem
from symbolize_app.analysis.goroutines import has_waits, with_waits
from symbolize_app.dump.problems import CONFLICTS
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import KINDS, STALL, family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import Capture, Table
from symbolize_app.util.ordering import grouped, in_order, natural_order, values_by_key
from symbolize_app.util.problems import Problem, Status

_MOST_LISTED = 2
_FILE_CODES = {
    Status.OK: ClusterProblem.FILE_IN_DOUBT,
    Status.PARTIAL: ClusterProblem.FILE_PARTIAL,
    Status.FAILED: ClusterProblem.FILE_FAILED,
    Status.SKIPPED: ClusterProblem.FILE_SKIPPED,
}


def known_nodes(run: Run) -> list[str]:
    """Returns the nodes that have a profile file, or a stated reason for lacking one."""
    profiles = [record for record in run.profiles if not record.is_from_log]
    names = {record.node for record in profiles} | {problem.node for problem in run.problems}
    names.update(capture.node for record in profiles for capture in record.captures)
    return in_order(name for name in names if name and name != ALL_NODES)


def concerns(kind: str, other: str | None) -> bool:
    """Tells whether a file or problem of the kind `other`, None if unknown, matters to `kind`."""
    return other in (kind, None) or (other == family(kind) == "contention")


def _with_gaps(run: Run, kind: str, counted: list[Capture]) -> Cluster:
    """Returns a cluster of these captures, with the reason for each absent or partial node."""
    paths = {capture.path for capture in counted}
    problems: dict[str | None, list[Problem]] = defaultdict(list)
    doubts: list[Problem] = []
    for record in run.profiles:
        counts = record.path in paths and record.is_usable
        if counts:
            doubts += record.doubts
        matters = counts or (record.is_selected and not record.is_usable)
        if matters and concerns(kind, record.kind) and (problem := file_problem(record)):
            problems[problem.node].append(problem)

    for node, listed in problems.items():
        problems[node] = _with_equal_failures_counted(listed)

    own = {capture.node for capture in counted if not capture.spans_nodes}
    for problem in run.problems:
        # A gap that a merged file records is ignored if the node has a file or problem of its own.
        is_old_news = problem.code is ProfileProblem.STATED_BY_MERGE and (
            problem.node in own or any(p.code is not problem.code for p in problems[problem.node])
        )
        if concerns(kind, problem.kind) and not is_old_news:
            problems[problem.node or None].append(problem)

    nodes = {capture.node for capture in counted}
    for old in run.captures:
        if old.leftover and old.kind == kind and old.node not in nodes:
            why = old.leftover.about(old.node, kind, None)
            problems[old.node] = list(dict.fromkeys([*problems[old.node], why]))
    no_file = [Problem.of(ClusterProblem.NONE_TAKEN, kind=kind)]
    absent = [
        Problem(ClusterProblem.ABSENT, node, kind, causes=tuple(problems.pop(node, ()) or no_file))
        for node in known_nodes(run)
        if node not in nodes and kind != STALL  # a node without stalls lacks nothing
    ]
    caveats = [problem for listed in problems.values() for problem in dict.fromkeys(listed)]
    return Cluster(kind, run.table, counted, absent, caveats, list(dict.fromkeys(doubts)))


def file_problem(record: ProfileRecord) -> Problem | None:
    """Returns one problem with all that is wrong with a file's samples, or None if nothing is."""
    causes = [p for p in record.problems if p.code is not ProfileProblem.KEPT_EARLIER_OUTPUT]
    if not causes:
        return None
    node = None if record.node == ALL_NODES else record.node
    return Problem(_FILE_CODES[record.status], node, record.kind, record.path, causes=tuple(causes))


def _with_equal_failures_counted(problems: list[Problem]) -> list[Problem]:
    """Merges many equal file failures, such as 100 snapshots that lack one binary, into one."""

    def unplaced(problem: Problem) -> Problem:
        return replace(problem, path=None, causes=tuple(map(unplaced, problem.causes)))

    counts = Counter(unplaced(p) for p in problems if p.code is ClusterProblem.FILE_FAILED)
    return [problem for problem in problems if counts[unplaced(problem)] <= _MOST_LISTED] + [
        replace(failure, code=ClusterProblem.FILES_FAILED, details={"count": count})
        for failure, count in counts.items()
        if count > _MOST_LISTED
    ]


def is_unexplained(absence: Problem) -> bool:
    """Tells whether nothing in the dump says why a node has no profile of some kind."""
    return [cause.code for cause in absence.causes] == [ClusterProblem.NONE_TAKEN]


Pick = Callable[[Sequence[Capture]], "Capture | None"]
"""Picks one of a node's series, which comes oldest first. None leaves the node out."""


def kinds(run: Run) -> list[str]:
    """Returns the kinds that have a usable profile. The first is the default."""
    present = {record.kind for record in run.profiles if record.is_usable}
    return [kind for kind in KINDS if kind in present]


def cluster_of(run: Run, kind: str, pick: Pick | None = None) -> Cluster:
    """Builds a cluster of one profile per node: `pick`'s choice, or else the current or newest."""
    nodes, choices = [], []
    for ranked in _ranked_by_node(run, kind, with_leftovers=pick is not None):
        chosen = pick(_series(run.table, ranked)) if pick else _current(run.table, ranked)
        if chosen:
            nodes.append(chosen)
            choices += _why(chosen, ranked, is_asked_for=pick is not None)
    return replace(_with_gaps(run, kind, nodes), choices=choices)


def series_of(run: Run, kind: str) -> dict[str, list[Capture]]:
    """Returns each node's snapshots and its current profile, oldest first."""
    return {ranked[0].node: _series(run.table, ranked) for ranked in _ranked_by_node(run, kind)}


def outdated_nodes(run: Run) -> dict[str, list[Problem]]:
    """Maps each node that stopped answering, while others gave a later profile, to the reasons."""
    failures = grouped((p for p in run.problems if p.code not in CONFLICTS), lambda p: p.node)
    timed = [c for c in run.captures if c.node in failures and c.time_nanos and not c.leftover]
    series = series_of(run, kinds(run)[0]) if timed else {}
    # Nodes are asked one after another, so the last round begins halfway from the one before.
    rounds = (own[-2:] for node, own in series.items() if own[1:] and node not in failures)
    began = min(((a.time_nanos + b.time_nanos) / 2 for a, b in rounds if a.time_nanos), default=0)
    return {
        node: failures[node]
        for node, own in grouped(timed, lambda capture: capture.node).items()
        if all(capture.time_nanos < began for capture in own)
        if all(any(concerns(capture.kind, p.kind) for p in failures[node]) for capture in own)
    }


def _ranked_by_node(run: Run, kind: str, with_leftovers: bool = False) -> list[list[Capture]]:
    """Returns each node's captures of a kind, the preferred one first."""
    captures = (c for c in run.captures if c.kind == kind and (with_leftovers or not c.leftover))
    by_node = grouped(captures, lambda capture: capture.node)
    return [_ranked(by_node[node]) for node in in_order(by_node)]


def _ranked(captures: list[Capture]) -> list[Capture]:
    """Sorts a node's captures, the preferred one first.

    Snapshots taken together all get the latest of their times, as a text file has no time.
    """
    times = values_by_key((_moment(capture), capture.time_nanos) for capture in captures)
    timed = [
        replace(c, time_nanos=max(0, *times[_moment(c)])) if c.is_snapshot else c for c in captures
    ]
    return sorted(timed, key=rank, reverse=True)


def rank(capture: Capture) -> tuple[object, ...]:
    """Returns a sort key. Of a node's captures, the one with the highest is used."""
    name = posixpath.basename(capture.path)
    is_current = not capture.is_snapshot
    # A cluster-wide goroutine file has labels, which a node's own list of waits lacks.
    has_labels = capture.format == "goroutine-debug1" if capture.spans_nodes else True
    is_whole = is_current and has_labels and not has_waits(capture)
    is_plain = name.startswith((f"{capture.kind}.pprof", f"{capture.kind}.symbolized."))
    is_labelled = capture.format != "goroutine-debug2"
    return (
        not capture.is_from_log,
        is_whole,
        not capture.spans_nodes,
        is_current,
        is_current and is_labelled,
        is_current and is_plain,
        capture.time_nanos,
        capture.sequence,
        is_labelled and not has_waits(capture),
        natural_order(name),
    )


def age(capture: Capture) -> tuple[object, ...]:
    """Returns a sort key that puts the oldest first."""
    is_last = not (capture.is_snapshot or capture.time_nanos)
    return is_last, capture.time_nanos, capture.sequence, natural_order(capture.path)


def _current(table: Table, ranked: Sequence[Capture]) -> Capture:
    best = ranked[0]
    waits = next((other for other in ranked[1:] if _has_waits_for(best, other)), None)
    return with_waits(table, best, waits) if waits else best


def _has_waits_for(counted: Capture, other: Capture) -> bool:
    """Tells whether `other` is a goroutine dump taken with `counted` that adds its wait times."""
    # In another folder it may be from another dump.
    is_beside = posixpath.dirname(counted.path) == posixpath.dirname(other.path)
    is_complement = has_waits(other) and not has_waits(counted) and not other.is_from_log
    is_same_moment = _moment(counted) == _moment(other)
    return is_same_moment and is_complement and (is_beside or counted.spans_nodes)


def _moment(capture: Capture) -> object:
    """Returns a key that snapshots taken together share, or None for a current profile."""
    return (capture.sequence or capture.path) if capture.is_snapshot else None


def _series(table: Table, ranked: Sequence[Capture]) -> list[Capture]:
    """Returns one capture for each time at which the node was profiled, oldest first.

    Where several dumps are read together, a node's files of the same name are a series too.
    """
    name = posixpath.basename(ranked[0].path)
    moments = defaultdict(list)
    for capture in ranked:
        is_namesake = capture is not ranked[0] and posixpath.basename(capture.path) == name
        if capture is ranked[0] or not capture.is_from_log:
            moments[_moment(capture) or (id(capture) if is_namesake else None)].append(capture)
    if ranked[0].is_snapshot:  # so the current files are only parts of cluster-wide ones
        moments.pop(None, None)
    return sorted((_current(table, files) for files in moments.values()), key=age)


def _why(chosen: Capture, ranked: Sequence[Capture], is_asked_for: bool) -> list[Problem]:
    """Says why a node's file was chosen, but only where a user could expect another one."""
    choice = partial(Problem, node=chosen.node, kind=chosen.kind, path=chosen.path)
    if is_asked_for:
        return [choice(ClusterProblem.ASKED_SNAPSHOT)]
    if chosen.is_snapshot:
        return [
            choice(ClusterProblem.NEWEST_SNAPSHOT if ranked[1:] else ClusterProblem.ONLY_SNAPSHOT)
        ]
    rivals = [
        other
        for other in ranked[1:]
        if not (other.is_snapshot or other.spans_nodes or _has_waits_for(ranked[0], other))
        if ranked[0].is_from_log or not other.is_from_log
    ]
    if not rivals:
        return []
    code = ClusterProblem.IN_PLACE_OF_SEVERAL if rivals[1:] else ClusterProblem.IN_PLACE_OF
    rival = Problem(ClusterProblem.A_FILE, path=rivals[0].path)
    return [choice(code, details={"count": len(rivals) - 1}, causes=(rival,))]
