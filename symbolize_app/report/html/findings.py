"""The findings, which read without JavaScript. Each links to the view that has its figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.findings.finding import Excess, Finding, Trend, Waiters
from symbolize_app.report.commands import command_for
from symbolize_app.report.html.graph_data import Side
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.source import CHECKSUM_NOTES, Checkout
from symbolize_app.report.text import printable
from symbolize_app.report.text.findings import finding_lines
from symbolize_app.report.wording.findings import caveat_sentences, nothing_found, sentence
from symbolize_app.util.units import plural

_FIRST_FEW = 3
_STACK_WIDTH = 150
_MARK = "\0"  # `printable` leaves none in a text
_UNFILTERED = "Findings are of all samples. Your filters apply to everything below."


def finding_list(
    findings: Sequence[Finding], sides: Mapping[str, Side], checkout: Checkout | None
) -> Markup:
    """`sides` holds what is drawn of each kind."""
    items = [_item(each, sides, checkout) for each in findings]
    rest = items[_FIRST_FEW:]
    more = tag("summary.muted", plural(len(rest), "more finding"))
    return tag(
        "section.card.findings",
        *items[:_FIRST_FEW],
        tag("details.more", more, *rest) if rest else None,
        tag("small.unfiltered", _UNFILTERED, hidden=""),
        aria_label="Findings",
    )


def no_findings(diagnosis: Diagnosis) -> Markup:
    """What was checked. Empty where there was nothing to check."""
    is_checked = any(each.whole.nodes for each in diagnosis.views)
    return tag("p.no-findings", nothing_found(diagnosis)) if is_checked else Markup()


def _item(finding: Finding, sides: Mapping[str, Side], checkout: Checkout | None) -> Markup:
    is_drawn = bool(_view_of(finding, sides))
    stack = finding_lines(finding, _STACK_WIDTH)
    # The banner over a finding's graph has its caveats already.
    caveats = caveat_sentences(finding)
    notes = [f"Note: {each}" for each in caveats if is_drawn]
    lines = [*stack, *_source(finding, checkout), "", *notes, f"$ {command_for(finding)}"]
    evidence = tag(
        "details.evidence",
        tag("summary", "Stack"),
        tag("pre", *(join([line, Markup("\n")]) for line in lines)),
        **({} if is_drawn else {"open": ""}),
    )
    return tag(
        "article.finding",
        tag(f"span.type.{finding.type.value}", finding.type.value),
        tag(
            "div.statement",
            _statement(finding, sides),
            *(tag("small", "Also: ", _statement(each, sides)) for each in finding.also),
            None if is_drawn else tag("small", " ".join(caveats)),
        ),
        evidence if stack else None,
    )


def _statement(finding: Finding, sides: Mapping[str, Side]) -> Markup:
    parts = sentence(finding, lambda text: f"{_MARK}{printable(text)}{_MARK}").split(_MARK)
    words = join(tag("b", part) if index % 2 else part for index, part in enumerate(parts))
    view = _view_of(finding, sides)
    return tag("a", words, href=f"#{urlencode(view)}") if view else words


def _source(finding: Finding, checkout: Checkout | None) -> list[str]:
    place = finding.place
    if not (checkout and place and (file := checkout.file(place.file))):
        return []
    text = (file.line(place.line) or "").strip()
    return ["", f"  {file.path}:{place.line}: {text}", f"  ({CHECKSUM_NOTES[file.checksum]})"]


def _view_of(finding: Finding, sides: Mapping[str, Side]) -> dict[str, str]:
    """The fields are those of view.js. Empty where no graph shows the finding."""
    first, side = finding.figures[0], sides.get(finding.kind or "")
    if side is None or not isinstance(first, (Excess, Trend, Waiters)):
        return {}
    view = {"kind": side.cluster.kind, "show": printable(first.node)}
    if isinstance(first, Excess):
        view["vs"] = "peers"
    elif isinstance(first, Trend):
        numbers = {each.path: n for n, each in side.snapshots.by_node[first.node].items()}
        view.update(at=str(numbers[first.last.path]), vs=f"at:{numbers[first.first.path]}")
    elif finding.nodes[1:]:  # the sentence counts the waiters of all nodes
        del view["show"]
    if finding.place:
        view.update(place=printable(finding.place.name), zoom="place")
    if finding.place and finding.place.line and finding.by == "line":
        view["line"] = str(finding.place.line)
    return view
