"""What the rules had to go on, so that no finding is not taken for more than it means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.blocked import captures_with_waits
from symbolize_app.analysis.findings.growth import followed_series
from symbolize_app.analysis.noise import tolerance_for
from symbolize_app.analysis.views import KindView
from symbolize_app.pipeline.run import Run


class Scope(NamedTuple):
    """Numbers of nodes."""

    usable: int
    compared: int  # with peers
    followed: int  # over their snapshots
    with_goroutines: int
    with_waits: int


def scope_of(run: Run, views: Sequence[KindView]) -> Scope:
    baselines, shown = Baselines(run), [each for each in views if each.whole.nodes]
    clusters = [each.whole for each in shown]
    judged = [each for each in clusters if tolerance_for(each.kind, each.sample_type())]
    return Scope(
        len({node.node for each in clusters for node in each.nodes}),
        len({node for each in judged for node, peers in baselines.of(each).items() if peers}),
        len({node for each in shown for node in followed_series(each, baselines)}),
        sum(len(each.nodes) for each in clusters if each.kind == "goroutine"),
        sum(len(captures_with_waits(each)) for each in shown),
    )
