"""The flame graph report: one HTML file that needs nothing else. Equal runs give equal bytes."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis import selection
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.hidden import without_hidden
from symbolize_app.analysis.load import load_cluster
from symbolize_app.analysis.model import Cluster, SampleType
from symbolize_app.analysis.top import top
from symbolize_app.record import BinaryRecord
from symbolize_app.report.builds import Builds
from symbolize_app.report.cluster import subject
from symbolize_app.report.html import tables
from symbolize_app.report.html.graph_data import Side, graph_data
from symbolize_app.report.html.markup import join
from symbolize_app.report.html.nodes import node_list, notice, outlier_list
from symbolize_app.report.html.page import Section, page
from symbolize_app.report.overview import overview
from symbolize_app.report.weights import format_change, format_weight
from symbolize_app.run import Run

_HIDDEN = (
    "Where a stack ends in the allocator, a standard container or the profiler, those frames are "
    "hidden here. The saved profiles keep them."
)


def render(run: Run) -> bytes:
    """Every kind that the run has, with the numbers and the hidden frames of `top`."""
    present = {each.kind for each in run.record.profiles}
    kinds = [kind for kind in selection.KINDS if kind in present] or selection.KINDS[:1]
    builds = Builds(run.record.binaries)
    sections = [_section(run, kind, builds) for kind in kinds]
    binaries, profiles = tables.binaries(builds.binaries()), tables.profiles(run.record.profiles)
    return page(run.title, overview(run), sections, binaries, profiles, _HIDDEN)


def render_diff(
    base: Cluster,
    new: Cluster,
    *,
    titles: tuple[str, str],
    sample_type: SampleType,
    binaries: Sequence[BinaryRecord] = (),
) -> bytes:
    """The stacks as they are: filter and hide first. `titles` are the base's and the new one's.

    The clusters share their sites, and each has a node with `sample_type`.
    """
    diff = Diff(top(base, sample_type), top(new, sample_type))
    sides = [
        Side("new", "New", diff.new.cluster),
        Side("base", "Base", diff.base.cluster),
    ]
    section = Section(
        new.kind,
        notice=join(notice(side.cluster, side.title) for side in sides),
        nodes=join(node_list(side, sample_type) for side in sides),
        top=tables.top_changes(diff),
        total=format_change(diff.total.change, sample_type.unit),
        data=graph_data(sides, sample_type),
    )
    summary = f"What changed in {subject(new, sample_type)}"
    builds = Builds(binaries)
    builds.add([*base.nodes, *new.nodes])
    return page(" → ".join(titles), summary, [section], tables.binaries(builds.binaries()))


def _section(run: Run, kind: str, builds: Builds) -> Section:
    side = Side("all", "", without_hidden(load_cluster(run, kind)))
    builds.add(side.cluster.nodes)
    if not side.cluster.nodes:
        return Section(kind, notice(side.cluster, f"No {kind} data"), node_list(side, None))
    sample_type = side.cluster.sample_type()
    heaviest = top(side.cluster, sample_type, tables.TOP_FUNCTIONS)
    nodes = node_list(side, sample_type, run.record.profiles)
    return Section(
        kind,
        notice=notice(heaviest.cluster, f"Incomplete {kind} data"),
        nodes=join([outlier_list(side, heaviest), nodes]),
        top=tables.top_functions(heaviest),
        total=format_weight(heaviest.overall.total, sample_type.unit),
        data=graph_data([side], sample_type),
    )
