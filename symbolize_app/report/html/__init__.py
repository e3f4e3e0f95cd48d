"""The flame graph report: one HTML file that needs nothing else. Equal runs give equal bytes."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.top import top
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.table import SampleType
from symbolize_app.report.builds import Builds
from symbolize_app.report.commands import Invocation
from symbolize_app.report.html import tables
from symbolize_app.report.html.graph_data import Side, packed_graph, side_of
from symbolize_app.report.html.markup import join
from symbolize_app.report.html.opening import diff_opening, report_opening
from symbolize_app.report.html.page import KindSection, Page
from symbolize_app.report.overview import format_weight, overview
from symbolize_app.report.source import Checkout

WITH_SOURCE = b"<!-- with source -->\n"
_HIDDEN = (
    "Where a stack ends in the allocator, a standard container or the profiler, those frames are "
    "hidden here. The saved profiles keep them."
)


def render(
    diagnosis: Diagnosis, checkout: Checkout | None = None, *, in_ticket: bool = False
) -> bytes:
    """Shows every kind that the run has, with the numbers and the hidden frames of `top`."""
    run, views = diagnosis.run, diagnosis.views
    sides, sections = {}, []
    for view in views if run.profiles or run.problems else ():  # a dump may have only logs
        kind = view.whole.kind
        if not view.whole.nodes:
            sections.append(KindSection(kind, tables.notice(view.whole)))
            continue
        side = sides[kind] = side_of(view, diagnosis.findings)
        data = packed_graph([side], view.top.sample_type, view.frames.own, run, checkout)
        notice = tables.notice(view.top.cluster)
        sections.append(KindSection(kind, notice, tables.top_functions(view.top), data))
    page = Page(
        run.title,
        overview(run),
        sections,
        tables.binaries(Builds(run.binaries, [view.whole for view in views]).binaries()),
        report_opening(diagnosis, sides, Invocation(in_ticket=in_ticket), checkout),
        tables.profiles(run.profiles),
        _HIDDEN,
        tables.log_notice(run.logs.problems),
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
    """Draws the stacks as they are, so filter, scale and hide first.

    The clusters share a table, and each has a node with `sample_type`. The base is first in a pair.
    """
    diff = Diff(top(base, sample_type), top(new, sample_type))
    own_code = OwnCode(new.table, runs[1].own)
    sides = {"New": Side(diff.new.cluster), "Base": Side(diff.base.cluster, is_base=True)}
    section = KindSection(
        new.kind,
        join(tables.notice(side.cluster, title) for title, side in sides.items()),
        data=packed_graph(list(sides.values()), sample_type, own_code),
    )
    summary = f"What changed in the {new.kind} profiles"
    if new.filters:
        summary += f" with {' and '.join(new.filters)}"
    if scaled_to_nanos:
        summary += f", as rates for each {format_weight(scaled_to_nanos, 'nanoseconds')}"
    binaries = runs[0].binaries + [b for b in runs[1].binaries if b not in runs[0].binaries]
    listed = tables.binaries(Builds(binaries, [base, new]).binaries())
    page = Page(" → ".join(titles), summary, [section], listed, diff_opening(diff, own_code))
    return page.to_bytes()
