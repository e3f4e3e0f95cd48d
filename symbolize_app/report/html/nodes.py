"""Which nodes are there and which are not, as it reads without JavaScript."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.profile.table import SampleType
from symbolize_app.report.html.markup import Markup, tag
from symbolize_app.report.html.widgets import card, entry, table, weight_cell
from symbolize_app.report.overview import coverage, node_title
from symbolize_app.report.wording import describe
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import plural


def notice(cluster: Cluster, side: str = "") -> Markup:
    """Who is absent, what else is lost, and what is in doubt. Empty where nothing is."""
    warnings = [*cluster.caveats, *cluster.doubts]
    if not (cluster.absent or warnings):
        return Markup()
    absent = ", ".join(node_title(each.node or "") for each in cluster.absent)
    title = side or f"{'Incomplete' if cluster.nodes else 'No'} {cluster.kind} data"
    doubt = f"Some names in {side or f'the {cluster.kind} profiles'} are uncertain."
    more = f" ({plural(len(warnings) - 1, 'more warning')})" if warnings[1:] else ""
    summary = tag(
        "summary",
        tag("strong", f"{title}: {coverage(cluster)}." if cluster.gaps else doubt),
        f" Missing: {absent}." if absent else None,
        tag("span.first-warning", f" {describe(warnings[0])}{more}") if warnings else None,
    )
    lines = [
        tag("li", e.node and tag("b", e.node, ": "), describe(e)) for e in cluster.absent + warnings
    ]
    return tag("details.notice", summary, tag("ul", *lines))


def log_notice(problems: Sequence[Problem]) -> Markup:
    """What kept the logs from being searched in full. Empty where nothing did."""
    if not problems:
        return Markup()
    warnings = plural(len(problems), "warning")
    summary = tag(
        "summary", tag("strong", "A crash could be missing."), f" The logs have {warnings}."
    )
    return tag("details.notice", summary, tag("ul", *(tag("li", describe(e)) for e in problems)))


def node_list(cluster: Cluster, sample_type: SampleType | None, title: str = "Nodes") -> Markup:
    """The absent come first, so that a long list does not hide them. Without a type, only they."""
    cluster = cluster.having(sample_type) if sample_type else cluster
    rows = [entry(e.node, "MISSING", tag("small", describe(e)), columns=2) for e in cluster.absent]
    if sample_type:
        totals = [(each.node, each.total(sample_type)) for each in cluster.nodes]
        if len(totals) > 1:
            totals.insert(0, (tag("b", "All nodes"), sum(total for _, total in totals)))
        for name, total in totals:
            choices = (f"{e.path}: {describe(e)}" for e in cluster.choices if e.node == name)
            named = tag("td", name, *(tag("small", each) for each in choices))
            rows.append(tag("tr", named, weight_cell(total, sample_type.unit)))
    head = [tag("th", "Node"), tag("th.number", sample_type.name if sample_type else "")]
    return card(title, f"{cluster.kind} · {coverage(cluster)}", table(head, rows))
