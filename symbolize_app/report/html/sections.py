"""Renders the parts of the page that read without JavaScript: findings, notices and tables.

Each sentence and row of a finding links to its view of the graph.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlencode

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow, Summary
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.findings import Excess, Finding, FindingType, Trend, Waiters
from symbolize_app.analysis.top import Top
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord
from symbolize_app.profile.own_code import OwnCode
from symbolize_app.profile.table import Place
from symbolize_app.report import overview, wording
from symbolize_app.report.commands import Invocation
from symbolize_app.report.html.graph_data import BLOCKED, LOCK_DELAY, Side
from symbolize_app.report.html.markup import Markup, join, table, tag
from symbolize_app.report.overview import Card
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.source import Checkout
from symbolize_app.report.text import node_title, percent, printable
from symbolize_app.report.wording import coverage, format_weight, reason
from symbolize_app.util.problems import Problem, Status, describe, why_unnamed
from symbolize_app.util.units import plural

_HEAVIEST = 20
_FIRST_FEW = 3
_NAME_WIDTH = 48
_ROWS_IN_SIGHT = 10
_MARK = "\0"  # surrounds text from the dump in a sentence; `printable` leaves none in it
_UNFILTERED = "This is of all samples. Your filters apply to everything below."

Sides = Mapping[str, Side]  # what is drawn of each kind
View = dict[str, str]  # the fields of view.js; empty where there is no graph to link to


def opening(
    diagnosis: Diagnosis, sides: Sides, invocation: Invocation, checkout: Checkout | None
) -> Markup:
    """Renders the top of the page: the findings, or summaries if there are none, and the nodes."""
    if findings := diagnosis.findings:
        cards = zip(findings, overview.finding_cards(findings, invocation, _marked))
        items = [_finding(f, card, sides, checkout, f is findings[0]) for f, card in cards]
        parts = _first_few(items, "more finding")
    else:
        parts = [tag("p.no-findings", wording.nothing_found(diagnosis))]
        for kind, side in sides.items():
            own = [s for s in diagnosis.summaries if s.kind == kind and s.weight]
            own.sort(key=lambda summary: -summary.weight)
            items = [_summary(summary, side, is_open=summary is own[0]) for summary in own]
            parts.append(tag("div", *_first_few(items, "more role"), data_kind=kind))
    return join([_findings_section(*parts), _node_table(diagnosis.nodes)])


def diff_opening(diff: Diff, own_code: OwnCode) -> Markup:
    """Renders the breakdown that `diff` prints, or nothing where the sides do not differ."""
    rows, kind = diff.breakdown(own_code), diff.new.cluster.kind
    if not rows:
        return Markup()
    card = overview.diff_card(rows, kind, diff.new.sample_type.unit)
    evidence = [_entries(card, {"kind": kind})]
    return _findings_section(_item("change", card, [card.sentence], evidence, is_open=True))


def _findings_section(*parts: Markup) -> Markup:
    note = tag("small.unfiltered", _UNFILTERED, hidden=True)
    return tag("section.card.findings", *parts, note, aria_label="Findings")


def _first_few(items: Sequence[Markup], noun: str) -> list[Markup]:
    rest = items[_FIRST_FEW:]
    more = tag("details.more", tag("summary.muted", plural(len(rest), noun)), *rest)
    return [*items[:_FIRST_FEW], more] if rest else list(items)


def _item(badge: str, card: Card, said: list[str], evidence: list[Markup], is_open: bool) -> Markup:
    """Renders a finding or summary: the sentences `said`, its notes, and collapsible evidence."""
    notes = (tag("small.reason", note.replace(_MARK, "")) for note in card.notes)
    details = tag("details.evidence", tag("summary", "Details"), *evidence, open=is_open)
    return tag(
        "article.finding",
        tag(f"span.type.{badge}", badge.replace("_", " ")),
        tag("div.statement", *said, *notes),
        details if any(evidence) else None,
    )


def _finding(
    finding: Finding, card: Card, sides: Sides, checkout: Checkout | None, is_open: bool
) -> Markup:
    def statement(sign: Finding, sentence: str) -> Markup:
        view = _view_of(sign, sides)
        if view and sign.place:
            view |= _zoomed_to(sign.place, by_line=sign.by == "line")
        return _statement(sentence, view)

    also = (tag("small", "Also: ", text) for text in map(statement, finding.also, card.also))
    said: list[str] = [statement(finding, card.sentence), *also]
    evidence = [_entries(card, _view_of(finding, sides), finding.type is FindingType.BLOCKED)]
    if checkout and (place := finding.place) and (file := checkout.file(place.file)):
        text = (file.line(place.line) or "").strip()
        evidence.append(tag("code", f"{file.path}:{place.line}: {text}  ({file.note})"))
    if card.command:
        evidence.append(tag("code", f"$ {card.command}"))
    return _item(finding.type.value, card, said, evidence, is_open)


def _summary(summary: Summary, side: Side, is_open: bool) -> Markup:
    view = {"kind": summary.kind} | side.view_of(LOCK_DELAY)
    names = list(map(printable, summary.nodes))
    if not names[1:]:
        view["show"] = names[0]
    elif len(names) < len(side.cluster.nodes):
        view["label"] = f"node~^({'|'.join(map(re.escape, names))})$"
    card = overview.summary_card(summary, _marked)
    statement = _statement(card.sentence, view)
    return _item("summary", card, [statement], [_entries(card, view)], is_open)


def _marked(text: str) -> str:
    return f"{_MARK}{printable(text)}{_MARK}"


def _statement(sentence: str, view: View) -> Markup:
    """Renders a sentence as a link to a flame graph view, with text from the dump in bold."""
    parts = [tag("b", part) if at % 2 else part for at, part in enumerate(sentence.split(_MARK))]
    return tag("a" if view else "span", *parts, href=_link(view))


def _entries(card: Card, view: View, by_line: bool = False) -> Markup:
    listed, callers = [], list[str]()
    for place, is_marked, row, size, _ in card.entries:
        depth, figures = row.depth if row else 0, []
        callers[depth:] = [printable(place.name)]
        target = view and view | _zoomed_to(place, by_line)
        if target and row and not row.is_own:
            target["libraries"] = "1"
        if target and depth:
            target["under"] = callers[-2]
        if row:
            share = tag("span.muted", f"{row.share:.0%}")
            figures = [tag("data", size, value=str(row.weight)), share]
        short = shorten(without_import_path(place.name), _NAME_WIDTH)
        label = tag("b", short) if is_marked else short
        name = tag("span.name", "    " * depth, label, title=place.name)
        source = tag("span.source", wording.source_of(place))
        listed.append(tag("a.row", *figures, name, source, href=_link(target)))
    return tag("div.breakdown", *listed) if listed else Markup()


def _link(view: View) -> str | None:
    return f"#{urlencode(view)}" if view else None


def _zoomed_to(place: Place, by_line: bool) -> View:
    line = {"line": str(place.line)} if by_line and place.line else {}
    return {"place": printable(place.name), **line, "zoom": "place"}


def _view_of(finding: Finding, sides: Sides) -> View:
    """Returns the URL parameters that show a finding against any baseline, or {} if none can."""
    first, side = finding.figures[0], sides.get(finding.kind or "")
    if side is None or not (finding.breakdown or isinstance(first, (Excess, Trend))):
        return {}
    view = {"kind": side.cluster.kind, "show": printable(first.node)}
    view |= side.view_of(BLOCKED if isinstance(first, Waiters) else LOCK_DELAY)
    if isinstance(first, Excess):
        view["vs"] = "peers"
    elif isinstance(first, Trend):
        numbers = {capture.path: n for n, capture in side.snapshots[first.node].items()}
        view.update(at=str(numbers[first.last.path]), vs=f"at:{numbers[first.first.path]}")
    elif isinstance(first, Waiters) and finding.nodes[1:]:  # its sentence counts those of all
        del view["show"]
    return view


def _node_table(rows: Sequence[NodeRow]) -> Markup:
    if not rows:
        return Markup()
    if rows[_ROWS_IN_SIGHT:]:
        rows = sorted(rows, key=lambda row: not row.signs)
    columns = overview.node_table(rows)
    head = [tag("th" if t in overview.WORD_COLUMNS else "th.number", t) for t in columns]
    body = [tag("tr", *map(_cell, columns, cells)) for cells in zip(*columns.values())]
    is_marked = any(cell.is_unusual for cells in columns.values() for cell in cells)
    key = tag("small", "Red stands out from its peers, in all or in one place.")
    listed = tag("div.scrolls.nodes", table(head, body))
    return tag("section.card", listed, key if is_marked else None, id="node-table")


def _cell(title: str, cell: overview.Cell) -> Markup:
    if title == "NODE":
        return tag("td", tag("div.cut-at-start", tag("bdi", cell.text), title=cell.text))
    if title == "STATE":
        return tag("td.state", cell.text)
    return tag("td.number.unusual" if cell.is_unusual else "td.number", cell.text)


def notice(cluster: Cluster, side: str = "") -> Markup:
    """Renders a warning of any absent nodes, gaps and doubts. `side` names a diff's side."""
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
    problems = cluster.absent + warnings
    lines = (tag("li", p.node and tag("b", p.node, ": "), describe(p)) for p in problems)
    return tag("details.notice", summary, tag("ul", *lines))


def log_notice(problems: Sequence[Problem]) -> Markup:
    """Says what kept the logs from being searched in full, if anything did."""
    if not problems:
        return Markup()
    count = f" The logs have {plural(len(problems), 'warning')}."
    summary = tag("summary", tag("strong", "A crash could be missing."), count)
    return tag("details.notice", summary, tag("ul", *(tag("li", describe(p)) for p in problems)))


def top_functions(top: Top) -> Markup:
    """Lists the heaviest functions by flat weight. Cumulative ones would cost another pass."""
    flat, unit = top.overall.flat, top.sample_type.unit
    heaviest = heapq.nsmallest(_HEAVIEST, filter(flat.get, flat), key=lambda p: (-abs(flat[p]), p))
    rows, (shared, unnamed) = [], top.marks
    for place in heaviest:
        name = tag("td", place.name, tag("small", "≡ shared code") if place in shared else None)
        if place in unnamed:
            why = tag("small", why_unnamed(unnamed[place]))
            name = tag("td", tag("span.no-name", place.name), why)
        weight = tag("td.number", format_weight(flat[place], unit))
        share = tag("td.number.share", percent(flat[place] / top.overall.magnitude))
        rows.append(tag("tr", name, weight, share))
    head = [tag("th", "Function"), tag("th.number", "Flat"), tag("th.number.share", "%")]
    measure = f"{top.cluster.kind} · {top.sample_type.name}"
    return _section("Top functions", measure, table(head, rows, "table.places"))


def binaries(recorded: Sequence[BinaryRecord], clusters: Iterable[Cluster]) -> Markup:
    """Lists the binaries, with the system's libraries folded away."""
    records = [binary for binary, _ in overview.builds(recorded, clusters)]

    def listing(system: bool) -> Markup:
        return tag("table", *(_binary(record) for record in records if record.system == system))

    if not records:
        return Markup()
    libraries = sum(record.system for record in records)
    summary = tag("summary.muted", plural(libraries, "system library", "system libraries"))
    folded = tag("details", summary, listing(system=True)) if libraries else None
    return _section("Binaries", "", listing(system=False), folded, id="binaries")


def _binary(binary: BinaryRecord) -> Markup:
    facts = (wording.DETAILS.get(binary.detail), binary.engine, binary.source)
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
    rows = []
    for record in records:
        facts = (record.path, record.node, record.kind, _badge(record.status))
        cells = [tag("td", fact) for fact in facts]
        named = tag("td.number", percent(record.named_share))
        rows.append(tag("tr", *cells, named, tag("td", reason(record.problems))))
    titles = [tag("th", title) for title in ("File", "Node", "Kind", "Status")]
    listed = table([*titles, tag("th.number", "Named"), tag("th", "Reason")], rows)
    has_failure = any(record.status is Status.FAILED for record in records)
    summary = tag("summary", "Profiles ", tag("span.muted", f"{len(records):,}"))
    return tag("details.card.profiles", summary, tag("div.scrolls", listed), open=has_failure)


def _section(title: str, detail: str, *content: str | None, **attributes: str) -> Markup:
    heading = tag("h2", title, " ", tag("span.muted", detail))
    return tag("section.card", heading, *content, **attributes)


def _badge(status: Status) -> Markup:
    return tag(f"span.status.{status.value.lower()}", status.value)
