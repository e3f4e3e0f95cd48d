"""The flame graph report: one HTML file that needs nothing else. Equal runs give equal bytes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.top import top
from symbolize_app.analysis.views import KindView
from symbolize_app.pipeline.run import BinaryRecord, Run
from symbolize_app.profile.table import SampleType
from symbolize_app.report.builds import Builds
from symbolize_app.report.html import tables
from symbolize_app.report.html.graph_data import Side, graph_data
from symbolize_app.report.html.markup import join
from symbolize_app.report.html.nodes import node_list, notice, outlier_list
from symbolize_app.report.html.page import Section, page
from symbolize_app.report.overview import overview, subject
from symbolize_app.report.weights import format_change, format_weight

_PROFILE_COUNT = b"<!-- %d profiles -->\n"
_HIDDEN = (
    "Where a stack ends in the allocator, a standard container or the profiler, those frames are "
    "hidden here. The saved profiles keep them."
)


def render(run: Run, views: Sequence[KindView], findings: Sequence[Finding] = ()) -> bytes:
    """Every kind that the run has, with the numbers and the hidden frames of `top`."""
    builds = Builds(run.binaries, [each.whole for each in views])
    binaries, profiles = tables.binaries(builds.binaries()), tables.profiles(run.profiles)
    html = page(run.title, overview(run), list(map(_section, views)), binaries, profiles, _HIDDEN)
    return html + _PROFILE_COUNT % len(run.profiles)


def profiles_in(report: Path) -> int | None:
    """How many profiles the run had that wrote this report. None where it does not say."""
    with suppress(OSError), report.open("rb") as stream:
        stream.seek(max(report.stat().st_size - 100, 0))
        if stated := re.search(_PROFILE_COUNT.replace(b"%d", rb"(\d+)"), stream.read()):
            return int(stated[1])
    return None


def render_diff(
    base: Cluster,
    new: Cluster,
    *,
    titles: tuple[str, str],
    sample_type: SampleType,
    binaries: Sequence[BinaryRecord] = (),
) -> bytes:
    """The stacks as they are: filter and hide first. `titles` are the base's and the new one's.

    The clusters share a table, and each has a node with `sample_type`.
    """
    diff = Diff(top(base, sample_type), top(new, sample_type))
    sides = [Side("new", "New", diff.new.cluster), Side("base", "Base", diff.base.cluster)]
    section = Section(
        new.kind,
        notice=join(notice(side.cluster, side.title) for side in sides),
        nodes=join(node_list(side, sample_type) for side in sides),
        top=tables.top_changes(diff),
        total=format_change(diff.total.change, sample_type.unit),
        data=graph_data(sides, sample_type),
    )
    summary = f"What changed in {subject(new, sample_type)}"
    builds = Builds(binaries, [base, new])
    return page(" → ".join(titles), summary, [section], tables.binaries(builds.binaries()))


def _section(view: KindView) -> Section:
    side, kind = Side("all", "", view.visible), view.whole.kind
    if not side.cluster.nodes:
        return Section(kind, notice(side.cluster, f"No {kind} data"), node_list(side, None))
    sample_type = view.top.sample_type
    return Section(
        kind,
        notice=notice(view.top.cluster, f"Incomplete {kind} data"),
        nodes=join([outlier_list(side, view.top), node_list(side, sample_type, view.run.profiles)]),
        top=tables.top_functions(view.top),
        total=format_weight(view.top.overall.total, sample_type.unit),
        data=graph_data([side], sample_type),
    )
