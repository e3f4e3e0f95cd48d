"""The parts of the report that read without JavaScript."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlencode

from symbolize_app.cluster.diff import Diff
from symbolize_app.cluster.model import Cluster, SampleType
from symbolize_app.cluster.outliers import Outlier
from symbolize_app.cluster.top import Top
from symbolize_app.record import BinaryRecord, ProfileRecord, Status
from symbolize_app.report.html.graph_data import Side
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.outliers import describe
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import percent
from symbolize_app.report.weights import format_change, format_weight
from symbolize_app.units import plural

TOP_FUNCTIONS = 20

_CAUSE_WIDTH = 60
_DETAILS = {"inlines": "lines and inlines", "names": "function names only"}


def notice(cluster: Cluster, title: str) -> Markup:
    """Who is absent, and what else is lost. Empty where nothing is."""
    if not cluster.errors:
        return Markup()
    absent = ", ".join(error.node or "" for error in cluster.absent)
    caveats = plural(
        len(cluster.caveats), "problem with what is here", "problems with what is here"
    )
    summary = tag(
        "summary",
        tag("strong", f"{title}: {cluster.coverage}."),
        f" Missing: {absent}." if absent else None,
        f" {caveats}." if cluster.caveats else None,
    )
    lines = [tag("li", e.node and tag("b", e.node, ": "), e.message) for e in cluster.errors]
    return tag("details.notice", summary, tag("ul", *lines))


def nodes(
    side: Side,
    sample_type: SampleType | None,
    profiles: Iterable[ProfileRecord] = (),
    outliers: Iterable[Outlier] = (),
) -> Markup:
    """The absent first, so that a long list does not hide them. No `sample_type`: no nodes."""
    cluster = side.cluster
    rows = [
        tag(
            "tr",
            tag("td", error.node, tag("small", error.message), colspan="2"),
            tag("td.number", _status("MISSING")),
        )
        for error in cluster.absent
    ]
    if sample_type:
        rows += _node_rows(side, sample_type, profiles, outliers)
    measure = sample_type.name if sample_type else ""
    table = _table([tag("th", "Node"), tag("th.number", measure), tag("th.number", "Status")], rows)
    detail = f"{cluster.kind} · {cluster.coverage}"
    return _card(side.title or "Nodes", detail, tag("div.scrolls", table))


def _node_rows(
    side: Side,
    sample_type: SampleType,
    profiles: Iterable[ProfileRecord],
    outliers: Iterable[Outlier],
) -> Iterator[Markup]:
    def row(id: str, name: str, total: int, status: str | None, *below: str | None) -> Markup:
        return tag(
            "tr",
            tag("td", tag("a", name, href="#"), *below),
            _weight(total, sample_type.unit),
            tag("td.number", status),
            data_node=id,
        )

    totals = {node.name: sum(node.weights[sample_type]) for node in side.cluster.nodes}
    largest = max(map(abs, totals.values()), default=0) or 1
    records = {profile.path: profile for profile in profiles}
    unusual = {each.node: each for each in outliers}
    if len(totals) > 1:
        yield row(side.id, tag("b", "All nodes"), sum(totals.values()), None)
    for node in side.cluster.nodes:
        record, source = records.get(node.source.path), node.source
        outlier = unusual.get(node.name)
        comparison = urlencode(
            {"kind": side.cluster.kind, "show": side.node_id(node), "vs": side.id}
        )
        yield row(
            side.id if side.title and len(totals) == 1 else side.node_id(node),
            node.name,
            totals[node.name],
            _status(record.status.value) if record else None,
            _bar(abs(totals[node.name]) / largest),
            _stands_out(outlier, sample_type.unit, comparison) if outlier else None,
            tag("small", source.path, ": ", source.why) if "snapshot" in source.why else None,
        )


def _stands_out(outlier: Outlier, unit: str, comparison: str) -> Markup:
    distance = f"{format_change(outlier.total - outlier.median, unit)} from the median"
    causes = [
        tag(
            "small",
            f"{format_change(flat - median, unit)} {shorten(name, _CAUSE_WIDTH)}",
            title=name,
        )
        for name, flat, median in outlier.causes[:1]
    ]
    title = f"{outlier.node} {describe(outlier, unit)}"
    return tag("a.stands-out", distance, *causes, href=f"#{comparison}", title=title)


def top_functions(top: Top) -> Markup:
    def share(weight: int) -> Markup:
        whole = top.overall.magnitude
        return tag("td.number.share", percent(weight / whole) if whole else "")

    unit = top.sample_type.unit
    rows = [
        tag(
            "tr",
            _function(row.name, top),
            _weight(row.flat, unit),
            share(row.flat),
            _weight(row.cumulative, unit),
            share(row.cumulative),
        )
        for row in top.overall.rows(TOP_FUNCTIONS)
    ]
    percents = tag("th.number.share", "%")
    head = [tag("th.number", "Flat"), percents, tag("th.number", "Cumulative"), percents]
    return _functions("Top functions", top, head, rows)


def top_changes(diff: Diff) -> Markup:
    unit = diff.new.sample_type.unit
    rows = [
        tag(
            "tr",
            _function(name, diff.new),
            tag("td.number", format_change(flat.change, unit)),
            _weight(flat.base, unit),
            _weight(flat.new, unit),
        )
        for name, flat, _ in diff.changes()[:TOP_FUNCTIONS]
    ]
    head = [tag("th.number", title) for title in ("Δ Flat", "Base", "New")]
    return _functions("Largest changes", diff.new, head, rows)


def binaries(records: Sequence[BinaryRecord]) -> Markup:
    """Empty where there are none. The system's libraries are folded away."""

    def table(system: bool) -> Markup:
        return tag("table", *(_binary(each) for each in records if each.system == system))

    if not records:
        return Markup()
    libraries = sum(each.system for each in records)
    summary = tag("summary.muted", plural(libraries, "system library", "system libraries"))
    folded = tag("details", summary, table(system=True)) if libraries else None
    return _card("Binaries", "", table(system=False), folded)


def _binary(binary: BinaryRecord) -> Markup:
    facts = (_DETAILS.get(binary.detail), binary.engine, binary.source)
    about = join(
        [
            tag("b", binary.name),
            tag("small", tag("code", binary.build_id) if binary.build_id else "no build ID"),
            tag("small", " · ".join(filter(None, facts))),
            tag("small.reason", binary.reason),
        ]
    )
    return tag("tr", tag("td", about), tag("td.number", _status(binary.status.value)))


def profiles(records: Sequence[ProfileRecord]) -> Markup:
    """Every file of the run; unfolded where one has failed."""
    rows = [
        tag(
            "tr",
            tag("td", each.path),
            tag("td", each.node),
            tag("td", each.kind),
            tag("td", _status(each.status.value)),
            tag("td.number", None if each.named_share is None else percent(each.named_share)),
            tag("td", each.reason),
        )
        for each in records
    ]
    titles = [tag("th", title) for title in ("File", "Node", "Kind", "Status")]
    table = _table([*titles, tag("th.number", "Named"), tag("th", "Reason")], rows)
    unfolded = {"open": ""} if any(each.status is Status.FAILED for each in records) else {}
    summary = tag("summary", "Profiles ", tag("span.muted", f"{len(records):,}"))
    return tag("details.card.profiles", summary, tag("div.scrolls", table), **unfolded)


def _functions(title: str, top: Top, head: list[Markup], rows: list[Markup]) -> Markup:
    table = _table([tag("th", "Function"), *head], rows, "table.functions")
    return _card(title, f"{top.cluster.kind} · {top.sample_type.name}", table)


def _function(name: str, top: Top) -> Markup:
    if name in top.unnamed:
        return tag("td", tag("span.no-name", name), tag("small", top.unnamed[name]))
    return tag("td", name, tag("small", "≡ shared code") if name in top.shared else None)


def _card(title: str, detail: str, *content: str | None) -> Markup:
    return tag("section.card", tag("h2", title, " ", tag("span.muted", detail)), *content)


def _table(head: list[Markup], rows: list[Markup], selector: str = "table") -> Markup:
    return tag(selector, tag("thead", tag("tr", *head)), tag("tbody", *rows))


def _weight(weight: int, unit: str) -> Markup:
    return tag("td.number", tag("data", format_weight(weight, unit), value=str(weight)))


def _status(status: str) -> Markup:
    return tag(f"span.status.{status.lower()}", status)


def _bar(share: float) -> Markup:
    """SVG, as the page's policy allows no `style` attribute."""
    bar = tag("rect", width=f"{share:.1%}", height="3", rx="1.5")
    return tag("svg.bar", bar, aria_hidden="true")
