"""The notices and tables below the findings, which read without JavaScript."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.top import Top
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord
from symbolize_app.report.html.markup import Markup, table, tag
from symbolize_app.report.json.findings import reason
from symbolize_app.report.overview import DETAILS, coverage, format_weight, node_title
from symbolize_app.report.text import percent
from symbolize_app.util.problems import Problem, Status, describe, why_unnamed
from symbolize_app.util.units import plural

_HEAVIEST = 20


def notice(cluster: Cluster, side: str = "") -> Markup:
    """Lists the absent nodes and whatever else is lost or in doubt, if anything is."""
    warnings = [*cluster.caveats, *cluster.doubts]
    if not (cluster.absent or warnings):
        return Markup()
    absent = ", ".join(node_title(gap.node or "") for gap in cluster.absent)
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
    """Says what kept the logs from being searched in full, if anything did."""
    if not problems:
        return Markup()
    warnings = plural(len(problems), "warning")
    summary = tag(
        "summary", tag("strong", "A crash could be missing."), f" The logs have {warnings}."
    )
    return tag("details.notice", summary, tag("ul", *(tag("li", describe(e)) for e in problems)))


def top_functions(top: Top) -> Markup:
    """Lists flat weights only, since cumulative ones would cost a pass over every frame."""
    flat, unit = top.overall.flat, top.sample_type.unit
    heaviest = heapq.nsmallest(_HEAVIEST, filter(flat.get, flat), key=lambda e: (-abs(flat[e]), e))
    rows = [
        tag(
            "tr",
            _function(place, top),
            tag("td.number", format_weight(flat[place], unit)),
            tag("td.number.share", percent(flat[place] / top.overall.magnitude)),
        )
        for place in heaviest
    ]
    head = [tag("th", "Function"), tag("th.number", "Flat"), tag("th.number.share", "%")]
    measure = f"{top.cluster.kind} · {top.sample_type.name}"
    return _card("Top functions", measure, table(head, rows, "table.places"))


def binaries(records: Sequence[BinaryRecord]) -> Markup:
    """Lists the binaries, with the system's libraries folded away."""

    def listing(system: bool) -> Markup:
        return tag("table", *(_binary(record) for record in records if record.system == system))

    if not records:
        return Markup()
    libraries = sum(record.system for record in records)
    summary = tag("summary.muted", plural(libraries, "system library", "system libraries"))
    folded = tag("details", summary, listing(system=True)) if libraries else None
    return _card("Binaries", "", listing(system=False), folded, id="binaries")


def _binary(binary: BinaryRecord) -> Markup:
    facts = (DETAILS.get(binary.detail), binary.engine, binary.source)
    lines = [
        tag("small", tag("code", binary.build_id) if binary.build_id else "no build ID"),
        tag("small", " · ".join(filter(None, facts))),
        tag("small.reason", reason(binary.problems)),
    ]
    return tag("tr", tag("td.entry", _badge(binary.status), tag("b", binary.name), *lines))


def profiles(records: Sequence[ProfileRecord]) -> Markup:
    """Lists every file of the run. The list starts unfolded if one has failed."""
    if not records:
        return Markup()
    rows = [
        tag(
            "tr",
            tag("td", record.path),
            tag("td", record.node),
            tag("td", record.kind),
            tag("td", _badge(record.status)),
            tag("td.number", None if record.named_share is None else percent(record.named_share)),
            tag("td", reason(record.problems)),
        )
        for record in records
    ]
    titles = [tag("th", title) for title in ("File", "Node", "Kind", "Status")]
    listed = table([*titles, tag("th.number", "Named"), tag("th", "Reason")], rows)
    unfolded = {"open": ""} if any(record.status is Status.FAILED for record in records) else {}
    summary = tag("summary", "Profiles ", tag("span.muted", f"{len(records):,}"))
    return tag("details.card.profiles", summary, tag("div.scrolls", listed), **unfolded)


def _function(place: Place, top: Top) -> Markup:
    name, (shared, unnamed) = place.name, top.marks
    if place in unnamed:
        return tag("td", tag("span.no-name", name), tag("small", why_unnamed(unnamed[place])))
    return tag("td", name, tag("small", "≡ shared code") if place in shared else None)


def _card(title: str, detail: str, *content: str | None, **attributes: str) -> Markup:
    heading = tag("h2", title, " ", tag("span.muted", detail))
    return tag("section.card", heading, *content, **attributes)


def _badge(status: Status) -> Markup:
    return tag(f"span.status.{status.value.lower()}", status.value)
