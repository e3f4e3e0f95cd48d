"""A crash in words."""

from __future__ import annotations

from symbolize_app.analysis.crashes import Crashes
from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.report.wording.phrases import Quote, nodes_phrase, place_phrase


def crash_sentence(finding: Finding, last: Crashes, quote: Quote) -> str:
    count = sum(each.crashes for each in finding.figures if isinstance(each, Crashes))
    text = f"{nodes_phrase(finding.nodes, quote).replace('n', 'N', 1)}"
    text += (
        f" {'were' if finding.nodes[1:] else 'was'} stopped by a signal"
        if last.is_sent
        else " crashed"
    )
    text += f"{f' {count:,} times' if count > 1 else ''}"
    text += f" in {place_phrase(finding.place, quote)}" if finding.place else ""
    if last.bare_site:
        text += f" at {quote(last.bare_site)}"
        text += f", called from {place_phrase(last.caller, quote)}" if last.caller else ""
    if last.time:
        text += f", {'last ' if count > 1 else ''}at {last.time}"
    return f"{text}: {quote(last.message)}" if last.message else f"{text}."
