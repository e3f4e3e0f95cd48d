"""Draws a run's conclusions: a table of nodes, findings in order of harm, and summaries.

The terminal, the JSON, the ticket and the report all show one `Diagnosis`. A *sign* is what one
rule found. Each distinct crash is a finding. A node's other signs join its recent crash, or else
the most harmful of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Frames, Row, added_up, break_down
from symbolize_app.analysis.cluster import Cluster, ClusterProblem, cores
from symbolize_app.analysis.compare import Comparison, Weighed
from symbolize_app.analysis.findings import Absence, Crashes, Finding, FindingType, Memory
from symbolize_app.analysis.findings.blocked import blocked_findings, captures_with_waits
from symbolize_app.analysis.findings.growth import LEAST_SNAPSHOTS, growth_findings
from symbolize_app.analysis.selection import cluster_of, is_unexplained, outdated_nodes
from symbolize_app.analysis.top import Top
from symbolize_app.dump.node import Node
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.util.limits import MIB
from symbolize_app.util.ordering import grouped, in_order, values_by_key
from symbolize_app.util.problems import Problem


@dataclass(frozen=True)
class KindView:
    run: Run
    whole: Cluster  # with every frame; it may have no node
    frames: Frames  # shared by the run's views

    @cached_property
    def comparison(self) -> Comparison:
        """Compares the nodes by the default sample type. The view must have a node."""
        sample_type = self.whole.sample_type()
        return Comparison(self.run, self.whole.having(sample_type), sample_type, self.frames)

    @cached_property
    def top(self) -> Top:
        """Ranks the functions by the default sample type. The view must have a node."""
        visible = self.whole.with_nodes(self.run.hidden.cut(self.whole.nodes))
        return Top(visible, visible.sample_type())


_NEAR_LIMIT = 0.9
_RECENT = 24 * 3600  # seconds before the newest profile; an older crash is not what is wrong now
_NO_FAULT = (ClusterProblem.FILE_SKIPPED, ClusterProblem.LEFT_OUT_OF_TICKET)
_UNREADABLE = (ClusterProblem.FILE_FAILED, ClusterProblem.FILES_FAILED)
_HARM = list(FindingType)


class Total(NamedTuple):
    """Holds a node's total weight in one kind of profile. Lock profiles omit idle waits."""

    kind: str
    weight: int
    unit: str
    cores: float | None
    is_unusual: bool  # the node stands out from its peers in this kind


class NodeRow(NamedTuple):
    node: Node
    totals: list[Total]
    named_share: float | None  # the least among its profiles; None where it has none
    signs: list[Finding]  # all that concern it, the most harmful first


class Summary(NamedTuple):
    """Shows which code holds the weight of one kind of profile, on nodes that do the same work."""

    kind: str
    nodes: list[str]
    sample_type: SampleType
    weight: int
    nanos: int  # the length of capture that a CPU weight is for; 0 where it is unknown
    breakdown: tuple[Row, ...]
    caveats: tuple[Problem, ...]


class Scope(NamedTuple):
    """Counts the nodes that each rule could check, so that "No findings" can say how many."""

    compared: int  # nodes, with their peers
    followed: int  # nodes, over their snapshots
    with_goroutines: int
    with_waits: int
    unchecked: list[Problem]  # each with its node and kind


class Diagnosis:
    def __init__(self, run: Run) -> None:
        """Makes a `KindView` for each kind of profile in the run, even if all its files failed."""
        present = {record.kind for record in run.profiles}
        kinds = [kind for kind in KINDS if kind in present] or KINDS[:1]
        frames = Frames(run.own_code)
        self.run, self.views = run, [KindView(run, cluster_of(run, kind), frames) for kind in kinds]
        self.shown = [view for view in self.views if view.whole.nodes]  # those with a node

    @cached_property
    def gaps(self) -> list[Problem]:
        """Returns the problems that explain why profiles or logs are missing or incomplete."""
        clusters = [view.top.cluster if view.whole.nodes else view.whole for view in self.views]
        gaps = [
            cause
            for cluster in clusters
            for gap in cluster.gaps
            if not is_unexplained(gap)
            for cause in (gap.causes if gap in cluster.absent and gap.causes else [gap])
        ]
        return list(dict.fromkeys([*gaps, *self.run.problems, *self.run.logs.problems]))

    @cached_property
    def findings(self) -> list[Finding]:
        """Returns one finding for each distinct crash, and one for each other node a rule flagged.

        Nodes that are flagged for the same thing share a finding. The most harmful comes first.
        """
        # A node's signs belong to its recent crash, or else to the most harmful of them.
        signs = self._signs[::-1]  # the most harmful comes last, and so stays in `leads`
        leads = {sign.nodes[0]: sign for sign in signs if sign.type is not FindingType.CRASH}
        leads |= {node: sign for sign in signs if _is_recent_crash(sign) for node in sign.nodes}
        by_lead = grouped(
            self._signs, lambda s: id(s if s.type is FindingType.CRASH else leads[s.nodes[0]])
        )
        found = _joined(replace(lead, also=tuple(rest)) for lead, *rest in by_lead.values())
        return [self._with_caveats(finding) for finding in sorted(found, key=_urgency)]

    @cached_property
    def nodes(self) -> list[NodeRow]:
        totals = defaultdict(list)
        for comparison in (view.comparison for view in self.shown):
            for node in (node for node in comparison.nodes if _is_whole(node.whole)):
                weight, unit = round(node.total / node.factor), comparison.sample_type.unit
                is_unusual = node.node in comparison.outliers
                total = Total(node.whole.kind, weight, unit, cores(node.whole), is_unusual)
                totals[node.node].append(total)
        signs = values_by_key((name, sign) for sign in self._signs for name in sign.nodes)
        shares: dict[str, float] = {}
        for record in self.run.profiles:
            for name in {c.node for c in record.captures if _is_whole(c) and not c.leftover}:
                if record.named_share is not None and any(len(c.stacks) for c in record.captures):
                    shares[name] = min(shares.get(name, 1), record.named_share)
        names = in_order({*self.run.nodes, *totals, *signs})
        nodes = (self.run.nodes.get(name) or Node(name) for name in names)
        return [NodeRow(n, totals[n.name], shares.get(n.name), signs[n.name]) for n in nodes]

    @cached_property
    def summaries(self) -> list[Summary]:
        """Returns a summary for each kind of profile and each group of nodes with the same work."""
        return [
            self._summary(group) for view in self.shown for group in view.comparison.peer_groups
        ]

    @cached_property
    def scope(self) -> Scope:
        judged = [view.comparison for view in self.shown if view.comparison.is_judged]
        compared, followed, unchecked, with_waits = set(), set(), [], 0
        for comparison in judged:
            for node in comparison.nodes:
                is_cut = node.whole.path in comparison.cut
                if code := ClusterProblem.CUT if is_cut else comparison.why_unchecked(node):
                    unchecked.append(Problem(code, node.node, node.whole.kind))
                else:
                    compared.add(node.node)
                if len(comparison.series.get(node.node, ())) >= LEAST_SNAPSHOTS:
                    followed.add(node.node)
        goroutines = [view for view in self.shown if view.whole.kind == "goroutine"]
        for view in goroutines:
            for capture in captures_with_waits(self.run, view.whole):
                if capture.path in view.comparison.cut:
                    unchecked.append(Problem(ClusterProblem.CUT, capture.node, capture.kind))
                else:
                    with_waits += 1
        with_goroutines = sum(len(view.whole.nodes) for view in goroutines)
        distinct = list(dict.fromkeys(unchecked))
        return Scope(len(compared), len(followed), with_goroutines, with_waits, distinct)

    @cached_property
    def _signs(self) -> list[Finding]:
        """Returns every rule's findings, most harmful first, before those of a node are joined."""
        signs = [*self._near_limit(), *self._missing()]
        for view in self.shown:
            signs += view.comparison.outliers.values()
            signs += growth_findings(view.comparison)
            signs += blocked_findings(self.run, view.whole)
        if self.run.logs.backtraces:
            from symbolize_app.analysis.crashes import crash_findings

            signs += crash_findings(self.run)
        return sorted(signs, key=lambda sign: (_HARM.index(sign.type), -sign.severity))

    def _near_limit(self) -> Iterator[Finding]:
        for name, node in self.run.nodes.items():
            rss, limit = node.state.rss, node.state.memory_limit
            if rss and limit and rss >= _NEAR_LIMIT * limit:
                figures = (Memory(name, rss, limit),)
                finding = Finding(FindingType.MEMORY_LIMIT, None, figures, rss / limit)
                heaps = [self._summary([heap]) for heap in self._heaps[name]]
                if heap := max(heaps, key=lambda summary: summary.weight, default=None):
                    finding = replace(finding, kind=heap.kind, sample_type=heap.sample_type)
                    finding = replace(finding, breakdown=heap.breakdown)
                yield finding

    def _missing(self) -> Iterator[Finding]:
        """Yields a finding for each node that lacks a current profile through a stated fault."""
        outdated = outdated_nodes(self.run)
        counted = (node for view in self.shown for node in view.whole.nodes if _is_whole(node))
        present = {capture.node for capture in counted} - outdated.keys()
        reasons: dict[tuple[str, str | None], list[Problem]] = values_by_key(
            ((node, None), problem) for node, why in outdated.items() for problem in why
        )
        for cluster in (view.whole for view in self.shown):
            for absence in cluster.absent:
                faults = [cause for cause in absence.causes if cause.code not in _NO_FAULT]
                if absence.node and faults and not is_unexplained(absence):
                    kind = cluster.kind if absence.node in present else None
                    reasons[absence.node, kind] += faults
        for (node, kind), problems in reasons.items():
            figures = (Absence(node, tuple(dict.fromkeys(problems)), node in outdated),)
            yield Finding(FindingType.MISSING, kind, figures)

    def _summary(self, nodes: Sequence[Weighed]) -> Summary:
        comparison, kind = nodes[0].comparison, nodes[0].whole.kind
        rows, _ = break_down(comparison.frames, added_up(n.weights() for n in nodes), {}, kind)
        names, weight = [node.node for node in nodes], round(sum(node.total for node in nodes))
        nanos = round(max(node.capture.duration_nanos * node.factor for node in nodes))
        caveats = tuple(self._limits_of(comparison, names))
        return Summary(kind, names, comparison.sample_type, weight, nanos, rows, caveats)

    def _with_caveats(self, finding: Finding) -> Finding:
        """Adds what is incomplete or in doubt in the profiles behind a finding."""
        caveats = list(finding.caveats)
        for sign in (finding, *finding.also):
            for view in self.shown if sign.type is not FindingType.MISSING else ():
                if view.whole.kind == sign.kind:
                    problems = view.whole.caveats + view.whole.doubts
                    caveats += (p for p in problems if p.node in (None, *sign.nodes))
                    caveats += self._limits_of(view.comparison, sign.nodes)
        return replace(finding, caveats=tuple(dict.fromkeys(caveats)))

    def _limits_of(self, comparison: Comparison, nodes: Sequence[str]) -> Iterator[Problem]:
        """Yields a caveat for stacks without callers, and for a heap far below resident size."""
        yield from (problem for problem in comparison.shallow if problem.node in nodes)
        for name in nodes if family(comparison.cluster.kind) == "heap" else ():
            rss = self.run.nodes.get(name, Node(name)).state.rss
            heap = sum(n.whole.total(n.comparison.sample_type) for n in self._heaps[name])
            if rss and self._heaps[name] and heap < rss / 2:
                sizes = {"heap": heap / MIB, "rss": rss / MIB}
                yield Problem(ClusterProblem.HEAP_UNDER_RSS, name, details=sizes)

    @cached_property
    def _heaps(self) -> dict[str, list[Weighed]]:
        return values_by_key(
            (node.node, node)
            for view in self.shown
            if family(view.whole.kind) == "heap" and view.comparison.is_judged
            for node in view.comparison.nodes
        )


def _urgency(finding: Finding) -> tuple[int, float]:
    """Returns a sort key that puts a node that is down or dying before one that is heavy."""
    first = finding.figures[0]
    if isinstance(first, Absence):
        is_down = not finding.kind and any(r.code not in _UNREADABLE for r in first.reasons)
        return 1 if is_down else 4, 0
    if finding.type is FindingType.CRASH:
        return 0 if _is_recent_crash(finding) else 3, 0
    is_dying = finding.type in (FindingType.MEMORY_LIMIT, FindingType.BLOCKED)
    return (1, 0) if is_dying else (2, -finding.severity)


def _is_recent_crash(finding: Finding) -> bool:
    return any(isinstance(row, Crashes) and row.age <= _RECENT for row in finding.figures)


def _is_whole(capture: Capture) -> bool:
    """Says whether a capture covers its whole node. A panic may log just one goroutine."""
    return not (capture.is_from_log and capture.kind == "goroutine")


def _joined(findings: Iterable[Finding]) -> list[Finding]:
    """Merges the findings that say the same of different nodes into the first of them."""
    joined: list[Finding] = []
    for finding in findings:
        at = next((at for at, known in enumerate(joined) if _say_the_same(known, finding)), None)
        if at is None:
            joined.append(finding)
        else:
            figures, also = joined[at].figures + finding.figures, joined[at].also + finding.also
            joined[at] = replace(joined[at], figures=figures, also=also)
    return [replace(finding, also=tuple(_joined(finding.also))) for finding in joined]


def _say_the_same(one: Finding, other: Finding) -> bool:
    if (one.type, one.kind) != (other.type, other.kind) or one.type is FindingType.CRASH:
        return False
    first, second = one.figures[0], other.figures[0]
    if isinstance(first, Absence) and isinstance(second, Absence):
        ours, theirs = ([row.is_outdated, *map(_reason, row.reasons)] for row in (first, second))
        return ours == theirs
    if not (one.place and other.place):
        return one.place == other.place
    # Sampling may choose another row of the same breakdown as the place.
    pairs = (one.place, other.breakdown), (other.place, one.breakdown)
    return any(row.place.name == place.name for place, rows in pairs for row in rows)


def _reason(problem: Problem) -> Hashable:
    details = tuple(problem.details.items())
    return problem.code, problem.kind, details, problem.quote, tuple(map(_reason, problem.causes))
