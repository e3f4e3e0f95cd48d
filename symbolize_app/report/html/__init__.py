"""The flame graph report: one HTML file that needs nothing else. Equal runs give equal bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.findings.finding import Finding, Trend
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.selection import series_of
from symbolize_app.analysis.top import top
from symbolize_app.analysis.views import KindView
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.report.builds import Builds
from symbolize_app.report.html import tables
from symbolize_app.report.html.findings import finding_list, no_findings
from symbolize_app.report.html.graph_data import Side, graph_data
from symbolize_app.report.html.markup import join
from symbolize_app.report.html.nodes import log_notice, node_list, notice
from symbolize_app.report.html.page import KindSection, Page
from symbolize_app.report.html.snapshots import thinned
from symbolize_app.report.overview import overview
from symbolize_app.report.source import Checkout
from symbolize_app.report.weights import format_weight
from symbolize_app.util.fork import in_child

WITH_SOURCE = b"<!-- with source -->\n"
_HIDDEN = (
    "Where a stack ends in the allocator, a standard container or the profiler, those frames are "
    "hidden here. The saved profiles keep them."
)


def render(diagnosis: Diagnosis, checkout: Checkout | None = None) -> bytes:
    """Every kind that the run has, with the numbers and the hidden frames of `top`."""
    run, views = diagnosis.run, diagnosis.views

    def findings() -> Sequence[Finding]:
        return diagnosis.findings

    own_code = OwnCode(run.table, run.own)
    sides = {each.whole.kind: _side(each, findings) for each in views if each.whole.nodes}
    kinds = views if run.profiles or run.problems else ()  # a dump may have only logs
    visible = {(e.kind, e.node, e.path): e for view in views for e in view.visible.nodes}

    def cut(capture: Capture) -> Capture:
        known = visible.get((capture.kind, capture.node, capture.path))
        return known or run.hidden.cut([capture])[0]

    def graphs() -> dict[str, str]:
        types = {each.whole.kind: each.top.sample_type for each in views if each.whole.nodes}
        return {
            kind: graph_data([side], types[kind], own_code, run.profiles, checkout, cut)
            for kind, side in sides.items()
        }

    # Thinning has asked for the findings already, which leaves nothing to do meanwhile.
    is_thinned = any(each.snapshots.kept < each.snapshots.total for each in sides.values())
    with in_child(graphs, run.is_large and not is_thinned) as packed:
        found = findings()
        listed = finding_list(found, sides, checkout) if found else no_findings(diagnosis)
        sections = {each.whole.kind: _section(each) for each in kinds}
        for kind, data in packed().items():
            sections[kind] = sections[kind]._replace(data=data)
    page = Page(
        run.title,
        overview(run),
        list(sections.values()),
        tables.binaries(Builds(run.binaries, [each.whole for each in views]).binaries()),
        listed,
        tables.profiles(run.profiles),
        _HIDDEN,
        log_notice(run.logs.problems),
    )
    return page.to_bytes() + (WITH_SOURCE if checkout else b"")


def render_diff(
    base: Cluster,
    new: Cluster,
    *,
    titles: tuple[str, str],
    sample_type: SampleType,
    runs: Sequence[Run],
    scaled_to_nanos: int,
) -> bytes:
    """The stacks as they are: filter, scale and hide first. The base is first in each pair.

    The clusters share a table, and each has a node with `sample_type`.
    """
    diff = Diff(top(base, sample_type), top(new, sample_type))
    sides = {"New": diff.new.cluster, "Base": diff.base.cluster}
    drawn = [
        Side(sides["New"], {}),
        Side(sides["Base"], {}, is_base=True),
    ]
    node_lists = [node_list(each, sample_type, title) for title, each in sides.items()]
    section = KindSection(
        new.kind,
        join(notice(each, title) for title, each in sides.items()),
        join([tables.top_changes(diff), *node_lists]),
        graph_data(drawn, sample_type, OwnCode(new.table, runs[1].own)),
    )
    summary = f"What changed in the {new.kind} profiles"
    if new.filters:
        summary += f" with {' and '.join(new.filters)}"
    if scaled_to_nanos:
        summary += f", as rates for each {format_weight(scaled_to_nanos, 'nanoseconds')}"
    binaries = runs[0].binaries + [e for e in runs[1].binaries if e not in runs[0].binaries]
    listed = tables.binaries(Builds(binaries, [base, new]).binaries())
    return Page(" → ".join(titles), summary, [section], listed).to_bytes()


def _side(view: KindView, findings: Callable[[], Sequence[Finding]]) -> Side:
    """With the snapshots that there is room for, and all that a finding speaks of."""
    run, cluster = view.run, view.whole

    def needed() -> set[str]:
        signs = (sign for each in findings() for sign in (each, *each.also))
        trends = [each for sign in signs for each in sign.figures if isinstance(each, Trend)]
        captures = [*cluster.nodes, *(e.first for e in trends), *(e.last for e in trends)]
        return {each.path for each in captures}

    return Side(cluster, view.comparison.peers, thinned(series_of(run, cluster.kind), needed))


def _section(view: KindView) -> KindSection:
    """Without its graph."""
    cluster = view.whole
    if not cluster.nodes:
        return KindSection(cluster.kind, notice(cluster), node_list(cluster, None))
    listed = [tables.top_functions(view.top), node_list(cluster, view.top.sample_type)]
    return KindSection(cluster.kind, notice(view.top.cluster), join(listed))
