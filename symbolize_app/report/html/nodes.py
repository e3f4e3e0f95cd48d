"""Which nodes are there, which are not, and which stand out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.outliers import Outlier
from symbolize_app.analysis.top import Top
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.report.html.graph_data import Side
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.html.widgets import badge, bar, card, entry, table, weight_cell
from symbolize_app.report.overview import coverage, how_it_stands_out, node_title
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import percent
from symbolize_app.report.weights import format_change
from symbolize_app.report.wording import describe
from symbolize_app.util.problems import Status
from symbolize_app.util.units import plural

_CAUSE_WIDTH = 40


def notice(cluster: Cluster, title: str) -> Markup:
    """Who is absent, and what else is lost. Empty where nothing is."""
    warnings = [*cluster.caveats, *cluster.doubts]
    if not (cluster.absent or warnings):
        return Markup()
    absent = ", ".join(node_title(error.node or "") for error in cluster.absent)
    summary = tag(
        "summary",
        tag("strong", f"{title}: {coverage(cluster)}."),
        f" Missing: {absent}." if absent else None,
        f" See {plural(len(warnings), 'warning')}." if warnings else None,
    )
    lines = [
        tag("li", e.node and tag("b", e.node, ": "), describe(e)) for e in cluster.absent + warnings
    ]
    return tag("details.notice", summary, tag("ul", *lines))


def node_list(
    side: Side, sample_type: SampleType | None, profiles: Sequence[ProfileRecord] = ()
) -> Markup:
    """The absent come first, so that a long list does not hide them. Without a type, only they."""
    cluster = side.cluster.having(sample_type) if sample_type else side.cluster
    rows = [
        entry(error.node, "MISSING", tag("small", describe(error)), columns=3)
        for error in cluster.absent
    ]
    if sample_type:
        rows += _counted_rows(side, cluster.nodes, sample_type, profiles)
    measure = sample_type.name if sample_type else ""
    head = [
        tag("th", "Node"),
        tag("th.number", measure),
        tag("th.number", "Status" if profiles or cluster.absent else ""),
    ]
    detail = f"{cluster.kind} · {coverage(cluster)}"
    return card(side.title or "Nodes", detail, tag("div.scrolls", table(head, rows)))


def outlier_list(side: Side, top: Top) -> Markup:
    """Each links to its comparison with the cluster. Empty where no node stands out."""
    entries = [_outlier(side, each, top.sample_type.unit) for each in top.outliers]
    listed = tag("div.scrolls.outliers", *entries)
    return card("Stands out", top.sample_type.name, listed) if entries else Markup()


def _counted_rows(
    side: Side, nodes: list[Capture], sample_type: SampleType, profiles: Sequence[ProfileRecord]
) -> Iterator[Markup]:
    def row(target: str, name: str, total: int, status: str | None, *below: str | None) -> Markup:
        link = tag("a", name, href=_link(side, show=target))
        cells = tag("td", link, *below), weight_cell(total, sample_type.unit)
        return tag("tr", *cells, tag("td.number", status), data_node=target)

    totals = {node.node: node.total(sample_type) for node in nodes}
    largest = max(map(abs, totals.values())) or 1
    badges = {profile.path: badge(profile.status.value) for profile in profiles}
    partly_named = {
        profile.path: tag("small", f"{percent(profile.named_share)} named")
        for profile in profiles
        if profile.status is Status.PARTIAL and profile.named_share is not None
    }
    choices = side.cluster.choices
    if len(totals) > 1:
        yield row(side.id, tag("b", "All nodes"), sum(totals.values()), None)
    for node in nodes:
        total = totals[node.node]
        yield row(
            side.node_id(node.node),
            node.node,
            total,
            badges.get(node.path),
            bar(abs(total) / largest),
            partly_named.get(node.path),
            *(tag("small", f"{e.path}: {describe(e)}") for e in choices if e.node == node.node),
        )


def _outlier(side: Side, outlier: Outlier, unit: str) -> Markup:
    causes = join(
        tag(
            "small",
            tag(
                "span.grew" if flat > median else "span.shrank", format_change(flat - median, unit)
            ),
            f" {shorten(name, _CAUSE_WIDTH)}",
            title=name,
        )
        for (name, *_), flat, median in outlier.causes
    )
    comparison = _link(side, show=side.node_id(outlier.node), vs=side.id)
    title = tag("b", node_title(outlier.node))
    return tag("a", title, " ", how_it_stands_out(outlier, unit), causes, href=comparison)


def _link(side: Side, **view: str) -> str:
    """The fields are those of view.js."""
    return f"#{urlencode({'kind': side.cluster.kind, **view})}"
