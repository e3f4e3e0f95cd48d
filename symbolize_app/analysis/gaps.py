"""Says why nodes are absent from a view, and what else is lost or in doubt."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from symbolize_app.analysis.cluster import ClusterProblem
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import STALL, family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import Capture
from symbolize_app.util.ordering import in_order
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.units import plural

_MOST_LISTED = 2
_FILE_CODES = {
    Status.OK: ClusterProblem.FILE_IN_DOUBT,
    Status.PARTIAL: ClusterProblem.FILE_PARTIAL,
    Status.FAILED: ClusterProblem.FILE_FAILED,
    Status.SKIPPED: ClusterProblem.FILE_SKIPPED,
}


class Gaps(NamedTuple):
    absent: list[Problem]
    caveats: list[Problem]
    doubts: list[Problem]


def known_nodes(run: Run) -> list[str]:
    """Returns the nodes that have a profile, or that the dump gives a reason for lacking one."""
    profiles = [each for each in run.profiles if not each.is_from_log]
    names = {each.node for each in profiles} | {each.node for each in run.problems}
    names.update(capture.node for each in profiles for capture in each.captures)
    return in_order(name for name in names if name and name != ALL_NODES)


def concerns(kind: str, other: str | None) -> bool:
    """Tells whether a file or problem of the kind `other`, None if unknown, matters to `kind`."""
    return other in (kind, None) or (other == family(kind) == "contention")


def find_gaps(run: Run, kind: str, counted: Sequence[Capture]) -> Gaps:
    paths = {each.path for each in counted}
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

    own = {each.node for each in counted if not each.spans_nodes}
    for problem in run.problems:
        # What an earlier merge lacked matters only for the nodes that nothing else speaks of.
        is_old_news = problem.code is ProfileProblem.STATED_BY_MERGE and (
            problem.node in own or any(e.code is not problem.code for e in problems[problem.node])
        )
        if concerns(kind, problem.kind) and not is_old_news:
            problems[problem.node or None].append(problem)

    nodes = {each.node for each in counted}
    for old in run.captures:
        if old.days_behind and old.kind == kind and old.node not in nodes:
            age = {"kind": kind, "age": plural(old.days_behind, "day")}
            problems[old.node] = [Problem(ClusterProblem.TOO_OLD, details=age)]
    none_taken = [Problem(ClusterProblem.NONE_TAKEN, details={"kind": kind})]
    absent = [
        Problem(
            ClusterProblem.ABSENT, node, kind, causes=(*(problems.pop(node, ()) or none_taken),)
        )
        for node in known_nodes(run)
        if node not in nodes and kind != STALL  # a node without stalls lacks nothing
    ]
    caveats = [each for listed in problems.values() for each in dict.fromkeys(listed)]
    return Gaps(absent, caveats, list(dict.fromkeys(doubts)))


def file_problem(record: ProfileRecord) -> Problem | None:
    """Gathers all that is wrong with a file's samples into one problem."""
    causes = [e for e in record.problems if e.code is not ProfileProblem.KEPT_EARLIER_OUTPUT]
    if not causes:
        return None
    node = None if record.node == ALL_NODES else record.node
    return Problem(_FILE_CODES[record.status], node, record.kind, record.path, causes=tuple(causes))


def _with_equal_failures_counted(problems: list[Problem]) -> list[Problem]:
    """Counts equal failures, so that 100 snapshots that lack one binary are one problem."""

    def unplaced(problem: Problem) -> Problem:
        return replace(problem, path=None, causes=tuple(map(unplaced, problem.causes)))

    counts = Counter(unplaced(e) for e in problems if e.code is ClusterProblem.FILE_FAILED)
    return [each for each in problems if counts[unplaced(each)] <= _MOST_LISTED] + [
        replace(each, code=ClusterProblem.FILES_FAILED, details={"count": count})
        for each, count in counts.items()
        if count > _MOST_LISTED
    ]


def is_unexplained(absence: Problem) -> bool:
    """Tells whether nothing in the dump says why a node has no profile of some kind."""
    return [each.code for each in absence.causes] == [ClusterProblem.NONE_TAKEN]
