"""What the page opens with: the terminal's findings or summaries, and its table of nodes.

All of it reads without JavaScript. Each sentence, row and total links to its view of the graph.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import urlencode

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diagnosis import Diagnosis, Summary
from symbolize_app.analysis.diff import Diff
from symbolize_app.analysis.findings.finding import Excess, Finding, FindingType, Trend, Waiters
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.report.commands import Invocation, command_for
from symbolize_app.report.html.graph_data import BLOCKED, LOCK_DELAY, Side
from symbolize_app.report.html.markup import Markup, join, table, tag
from symbolize_app.report.overview import format_change
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.source import CHECKSUM_NOTES, Checkout
from symbolize_app.report.text import printable
from symbolize_app.report.text.cluster import source_of
from symbolize_app.report.text.findings import Cell, node_cells
from symbolize_app.report.wording.findings import (
    also_sentence,
    caveat_sentences,
    each_caveat_once,
    nanos_of,
    nothing_found,
    sentence,
    summary_sentence,
    weight_text,
)
from symbolize_app.report.wording.phrases import Quote
from symbolize_app.util.units import plural

_FIRST_FEW = 3
_NAME_WIDTH = 48
_ROWS_IN_SIGHT = 10
_MARK = "\0"  # `printable` leaves none in a text
_UNFILTERED = "This is of all samples. Your filters apply to everything below."

View = dict[str, str]
"""The fields of view.js. It is empty where no graph shows the thing."""


def report_opening(
    diagnosis: Diagnosis,
    sides: Mapping[str, Side],
    invocation: Invocation,
    checkout: Checkout | None,
) -> Markup:
    """`sides` holds what is drawn of each kind."""
    if diagnosis.findings:
        items = [
            _finding(finding, sides, invocation, checkout, is_open=not number)
            for number, finding in enumerate(each_caveat_once(diagnosis.findings))
        ]
        parts = _first_few(items, "more finding", "more findings")
    else:
        parts = [tag("p.no-findings", nothing_found(diagnosis))]
        for kind, side in sides.items():
            own = [s for s in diagnosis.summaries if s.kind == kind and s.weight]
            own.sort(key=lambda summary: -summary.weight)
            items = [_summary(summary, side, is_open=summary is own[0]) for summary in own]
            parts.append(tag("div", *_first_few(items, "more role", "more roles"), data_kind=kind))
    return join([_card(*parts), _node_table(diagnosis)])


def diff_opening(diff: Diff, own_code: OwnCode) -> Markup:
    """Returns the breakdown that `diff` prints, or nothing where the sides do not differ."""
    rows, kind = diff.breakdown(own_code), diff.new.cluster.kind
    if not rows:
        return Markup()
    size = partial(format_change, unit=diff.new.sample_type.unit)
    title = f"Where it {'grew' if rows[0].weight > 0 else 'shrank'}"
    return _card(_item("change", [title], _breakdown(rows, {"kind": kind}, size), is_open=True))


def _card(*parts: Markup) -> Markup:
    note = tag("small.unfiltered", _UNFILTERED, hidden="")
    return tag("section.card.findings", *parts, note, aria_label="Findings")


def _first_few(items: Sequence[Markup], *nouns: str) -> list[Markup]:
    rest = items[_FIRST_FEW:]
    more = tag("details.more", tag("summary.muted", plural(len(rest), *nouns)), *rest)
    return [*items[:_FIRST_FEW], more] if rest else list(items)


def _item(badge: str, statements: Sequence[str], *evidence: str, is_open: bool) -> Markup:
    state = {"open": ""} if is_open else {}
    details = tag("details.evidence", tag("summary", "Details"), *evidence, **state)
    return tag(
        "article.finding",
        tag(f"span.type.{badge}", badge.replace("_", " ")),
        tag("div.statement", *statements),
        details if any(evidence) else None,
    )


def _finding(
    finding: Finding,
    sides: Mapping[str, Side],
    invocation: Invocation,
    checkout: Checkout | None,
    is_open: bool,
) -> Markup:
    def statement(sign: Finding, words: Callable[[Quote], str]) -> Markup:
        view = _view_of(sign, sides)
        if view and sign.place:
            view |= _at(sign.place, by_line=sign.by == "line")
        return _link(view, _with_bold_quotes(words))

    statements = [
        statement(finding, partial(sentence, finding)),
        *(
            tag("small", "Also: ", statement(sign, partial(also_sentence, sign, finding)))
            for sign in finding.also
        ),
        *(tag("small.reason", f"Note: {caveat}") for caveat in caveat_sentences(finding)),
    ]
    is_change = finding.type in (FindingType.OUTLIER, FindingType.GROWTH)

    def size(weight: int) -> str:
        text = weight_text(weight, finding.sample_type, finding.kind, nanos_of(finding))
        return "+" * (is_change and weight > 0) + text

    if finding.short_stack:
        frames = (_row({}, frame, 0, frame == finding.place) for frame in finding.short_stack)
        rows = tag("div.breakdown", *frames)
    else:
        by_line = finding.type is FindingType.BLOCKED
        rows = _breakdown(finding.breakdown, _view_of(finding, sides), size, finding.place, by_line)
    command = command_for(finding, invocation)
    last_lines = [*_source(finding.place, checkout), *([f"$ {command}"] if command else [])]
    evidence = [rows, *(tag("code", line) for line in last_lines)]
    return _item(finding.type.value, statements, *evidence, is_open=is_open)


def _summary(summary: Summary, side: Side, is_open: bool) -> Markup:
    view = {"kind": summary.kind} | side.view_of(LOCK_DELAY)
    names = list(map(printable, summary.nodes))
    if not names[1:]:
        view["show"] = names[0]
    elif len(names) < len(side.cluster.nodes):
        view["label"] = f"node~^({'|'.join(map(re.escape, names))})$"
    size = partial(
        weight_text, sample_type=summary.sample_type, kind=summary.kind, nanos=summary.nanos
    )
    statements = [
        _link(view, _with_bold_quotes(partial(summary_sentence, summary))),
        *(tag("small.reason", f"Note: {caveat}") for caveat in caveat_sentences(summary)),
    ]
    return _item("summary", statements, _breakdown(summary.breakdown, view, size), is_open=is_open)


def _breakdown(
    rows: Sequence[Row],
    view: View,
    size: Callable[[int], str],
    place: Place | None = None,
    by_line: bool = False,
) -> Markup:
    marked = next((row for row in rows if row.place == place), None)
    listed, path = [], list[str]()
    for row in rows:
        path[row.depth :] = [printable(row.place.name)]
        target = view and view | _at(row.place, by_line)
        if target and not row.is_own:
            target["libraries"] = "1"
        if target and row.depth:
            target["under"] = path[-2]
        weight = tag("data", size(row.weight), value=str(row.weight))
        share = tag("span.muted", f"{row.share:.0%}")
        listed.append(_row(target, row.place, row.depth, row is marked, weight, share))
    return tag("div.breakdown", *listed) if rows else Markup()


def _row(view: View, place: Place, depth: int, is_marked: bool, *figures: Markup) -> Markup:
    short = shorten(without_import_path(place.name), _NAME_WIDTH)
    name = tag(
        "span.name", "    " * depth, tag("b", short) if is_marked else short, title=place.name
    )
    link = {"href": f"#{urlencode(view)}"} if view else {}
    return tag("a.row", *figures, name, tag("span.source", source_of(place)), **link)


def _node_table(diagnosis: Diagnosis) -> Markup:
    rows = diagnosis.nodes
    if rows[_ROWS_IN_SIGHT:]:
        rows = sorted(rows, key=lambda row: not row.signs)
    if not rows:
        return Markup()
    titles, *cells = node_cells(rows)
    head = [tag("th.number" if _is_number(title) else "th", title.text) for title in titles]
    body = [tag("tr", *map(_cell, titles, row)) for row in cells]
    is_marked = any(cell.is_unusual for row in cells for cell in row)
    key = tag("small", "Red stands out from its peers, in all or in one place.")
    listed = tag("div.scrolls.nodes", table(head, body))
    return tag("section.card", listed, key if is_marked else None, id="node-table")


def _is_number(title: Cell) -> bool:
    return title.text not in ("NODE", "STATE")


def _cell(title: Cell, cell: Cell) -> Markup:
    if _is_number(title):
        return tag("td.number.unusual" if cell.is_unusual else "td.number", cell.text)
    if title.text == "STATE":
        return tag("td.state", cell.text)
    return tag("td", tag("div.cut-at-start", tag("bdi", cell.text), title=cell.text))


def _with_bold_quotes(words: Callable[[Quote], str]) -> Markup:
    parts = words(lambda text: f"{_MARK}{printable(text)}{_MARK}").split(_MARK)
    return join(tag("b", part) if index % 2 else part for index, part in enumerate(parts))


def _link(view: View, words: Markup) -> Markup:
    return tag("a", words, href=f"#{urlencode(view)}") if view else tag("span", words)


def _at(place: Place, by_line: bool) -> View:
    line = {"line": str(place.line)} if by_line and place.line else {}
    return {"place": printable(place.name), **line, "zoom": "place"}


def _source(place: Place | None, checkout: Checkout | None) -> Iterator[str]:
    if checkout and place and (file := checkout.file(place.file)):
        text = (file.line(place.line) or "").strip()
        yield f"{file.path}:{place.line}: {text}  ({CHECKSUM_NOTES[file.checksum]})"


def _view_of(finding: Finding, sides: Mapping[str, Side]) -> View:
    """Returns the view with a finding's node, its baseline and the samples that it counts."""
    first, side = finding.figures[0], sides.get(finding.kind or "")
    if side is None or not (finding.breakdown or isinstance(first, (Excess, Trend))):
        return {}
    view = {"kind": side.cluster.kind, "show": printable(first.node)}
    view |= side.view_of(BLOCKED if isinstance(first, Waiters) else LOCK_DELAY)
    if isinstance(first, Excess):
        view["vs"] = "peers"
    elif isinstance(first, Trend):
        numbers = {capture.path: n for n, capture in side.snapshots.by_node[first.node].items()}
        view.update(at=str(numbers[first.last.path]), vs=f"at:{numbers[first.first.path]}")
    elif isinstance(first, Waiters) and finding.nodes[1:]:  # its sentence counts those of all
        del view["show"]
    return view
