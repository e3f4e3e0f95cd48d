"""Findings as text."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Sequence

from symbolize_app.analysis.findings.finding import Finding, Waiters
from symbolize_app.analysis.findings.scope import scope_of
from symbolize_app.analysis.frame_filters import FrameFilters
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.top import Top, top
from symbolize_app.analysis.views import KindView
from symbolize_app.report.commands import Invocation, command_for, listing_command
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import printable
from symbolize_app.report.text.top import heaviest_lines, top_heading
from symbolize_app.report.wording.findings import (
    caveat_sentences,
    each_caveat_once,
    nothing_found,
    sentence,
)
from symbolize_app.util.units import plural

_FIRST_FEW = 3
_INDENT = "   "
_HEAVIEST = 5
_MAIN_KINDS = ("heap", "cpu", "goroutine")
_OTHER_WAITS = 4


def findings_text(
    findings: Sequence[Finding], invocation: Invocation, width: int | None, limit: int | None = None
) -> list[str]:
    lines = [plural(len(findings), "finding")]
    for number, finding in enumerate(each_caveat_once(findings[:limit]), 1):
        lines += ["", *_prose(f"{number}. {sentence(finding)}", width, "")]
        for each in finding.also:
            lines += _prose(f"Also: {sentence(each)}", width)
        for caveat in caveat_sentences(finding):
            lines += _prose(f"Note: {caveat}", width)
        lines += [
            f"{_INDENT}{each}" for each in stack_lines(finding, width and width - len(_INDENT))
        ]
        lines.append(f"{_INDENT}$ {printable(command_for(finding, invocation))}")
    if limit and findings[limit:]:
        lines += [
            "",
            f"and {len(findings) - limit:,} more: {printable(listing_command(invocation))}",
        ]
    return lines


def stack_lines(finding: Finding, width: int | None) -> list[str]:
    """The short stack, leaf first, with an arrow at the place; then where else goroutines wait."""
    room, stack = width and width - 2, finding.short_stack
    marked = stack.index(finding.place) if finding.place in stack else None
    lines = [
        f"{'>' if depth == marked else ' '} {common.place_text(place, room)}"
        for depth, place in enumerate(stack)
    ]
    others: dict[str, int] = {}
    for each in finding.figures:
        if isinstance(each, Waiters) and each.place and each.place != finding.place:
            text = common.place_text(each.place, room and room - 20)
            others[text] = others.get(text, 0) + each.goroutines
    lines += [f"{count:,} more at {text}" for text, count in list(others.items())[:_OTHER_WAITS]]
    if len(others) > _OTHER_WAITS:
        lines.append(f"and others at {plural(len(others) - _OTHER_WAITS, 'more line')}")
    return lines


def quiet_text(views: Sequence[KindView], width: int | None) -> list[str]:
    """Where there is no finding: what was checked, and each kind's heaviest lines of own code."""
    run, shown = views[0].run, [each for each in views if each.whole.nodes]
    own_code = FrameFilters(own_code=OwnCode(run.table, run.own))
    tops = []
    for view in [each for each in shown if each.whole.kind in _MAIN_KINDS] or shown:
        cluster = view.visible.with_nodes(own_code.apply(run.table, view.visible.nodes, None))
        tops.append(top(cluster, cluster.sample_type(), "line"))
    return _quiet(views, tops, _HEAVIEST, width)


def closing_text(
    findings: Sequence[Finding],
    views: Sequence[KindView],
    invocation: Invocation,
    width: int | None,
) -> list[str]:
    """What the main command ends with. Nothing where it could use no profile."""
    if findings:
        return findings_text(findings, invocation, width, _FIRST_FEW)
    tops = [each.top for each in views if each.whole.nodes]
    return _quiet(views, tops[:1], _FIRST_FEW, width) if tops else []


def _quiet(
    views: Sequence[KindView], tops: Sequence[Top], rows: int, width: int | None
) -> list[str]:
    lines = _prose(nothing_found(scope_of(views[0].run, views)), width, "", "")
    for each in tops:
        lines += ["", *top_heading(each), *heaviest_lines(each, rows, "flat", width)]
    return lines


def _prose(text: str, width: int | None, first: str = _INDENT, rest: str = _INDENT) -> list[str]:
    """Wrapped only on a terminal, so that a sentence stays one line for grep."""
    return textwrap.wrap(
        printable(text),
        min(width, 100) if width else sys.maxsize,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
