"""Nodes that gave no usable profile, or lack one that their peers gave, with the reasons."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from symbolize_app.analysis.findings.finding import Absence, Finding, FindingType, Priority
from symbolize_app.analysis.gaps import is_unexplained
from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.analysis.views import KindView
from symbolize_app.util.problems import Problem

_NO_FAULT = (ClusterProblem.FILE_SKIPPED, ClusterProblem.LEFT_OUT_OF_TICKET)


def missing_findings(views: Sequence[KindView]) -> Iterator[Finding]:
    """Where no node gave a kind, none is unusual: that shows among the gaps."""
    present = {node.node for view in views for node in view.whole.nodes}
    reasons: dict[tuple[str, str | None], dict[Problem, None]] = defaultdict(dict)
    for cluster in (view.whole for view in views if view.whole.nodes):
        for absence in cluster.absent:
            faults = [each for each in absence.causes if each.code not in _NO_FAULT]
            if absence.node and faults and not is_unexplained(absence):
                kind = cluster.kind if absence.node in present else None
                reasons[absence.node, kind].update(dict.fromkeys(faults))
    for (node, kind), problems in reasons.items():
        priority = Priority.PROFILE_MISSING if kind else Priority.NODE_MISSING
        yield Finding(FindingType.MISSING, kind, (Absence(node, tuple(problems)),), priority)
