"""Every kind of a run as the default views show it, worked out once for all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from symbolize_app.analysis.breakdown import Frames
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.gaps import is_unexplained
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.selection import cluster_of
from symbolize_app.analysis.top import Top, top
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.kinds import KINDS
from symbolize_app.util.problems import Problem

HEAVIEST = 20


@dataclass(frozen=True)
class KindView:
    run: Run
    whole: Cluster  # with every frame; it may have no node
    frames: Frames  # shared by the run's views

    @cached_property
    def visible(self) -> Cluster:
        return self.whole.with_nodes(self.run.hidden.cut(self.whole.nodes))

    @cached_property
    def comparison(self) -> Comparison:
        """Compares the nodes by the default sample type. Needs a node."""
        sample_type = self.whole.sample_type()
        return Comparison(self.run, self.whole.having(sample_type), sample_type, self.frames)

    @cached_property
    def top(self) -> Top:
        """By function and the default sample type. Needs a node."""
        return top(self.visible, self.visible.sample_type())


def views_of(run: Run) -> list[KindView]:
    """Also of a kind whose files all failed. Never empty."""
    present = {each.kind for each in run.profiles}
    kinds = [kind for kind in KINDS if kind in present] or KINDS[:1]
    frames = Frames(run.table, OwnCode(run.table, run.own))
    return [KindView(run, cluster_of(run, kind), frames) for kind in kinds]


def gaps_of(run: Run, views: Sequence[KindView]) -> list[Problem]:
    """What is missing or incomplete, of every kind, where the dump gives a reason."""
    clusters = [each.top.cluster if each.whole.nodes else each.whole for each in views]
    gaps = [
        cause
        for cluster in clusters
        for each in cluster.gaps
        if not is_unexplained(each)
        for cause in (each.causes if each in cluster.absent and each.causes else [each])
    ]
    return list(dict.fromkeys([*gaps, *run.problems, *run.logs.problems]))
