"""The first screen: the table of nodes, and the findings or else the summaries."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow, Summary, Total
from symbolize_app.analysis.findings.finding import Finding, FindingType
from symbolize_app.analysis.places import Place
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.table import SampleType
from symbolize_app.report.commands import Invocation, command_for, listing_command
from symbolize_app.report.overview import format_cores, format_weight
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import percent, printable, table
from symbolize_app.report.wording.findings import (
    also_sentence,
    caveat_sentences,
    each_caveat_once,
    nanos_of,
    nothing_found,
    sentence,
    summary_sentence,
    together,
    weight_text,
)
from symbolize_app.util.units import plural

UNUSUAL = "*"
_INDENT = "   "
_FIRST_FEW = 3  # findings or summaries, on the first screen
_FIRST_NODES = 12
_MAIN_KINDS = ("heap", "cpu", "goroutine")
_TITLES = {"goroutine": "GOROUTINES", "goroutineleak": "LEAKED"}
_STATES = {
    FindingType.CRASH: "died",
    FindingType.MEMORY_LIMIT: "near limit",
    FindingType.BLOCKED: "blocked",
    FindingType.GROWTH: "growing",
}


class Cell(NamedTuple):
    text: str
    is_unusual: bool = False


def first_screen(
    diagnosis: Diagnosis, invocation: Invocation, width: int, *, is_whole: bool
) -> list[str]:
    """Without `is_whole`, only the first few nodes, findings and summaries are shown."""
    lines = node_lines(diagnosis.nodes, width, None if is_whole else _FIRST_NODES)
    limit = None if is_whole else _FIRST_FEW
    if diagnosis.findings:
        return [*lines, "", *_findings_lines(diagnosis.findings, invocation, width, limit)]
    lines += ["", *common.wrapped(nothing_found(diagnosis), width, "", "")]
    summaries = main_summaries(diagnosis)
    for summary in summaries[:limit]:
        lines += ["", *common.wrapped(summary_sentence(summary), width)]
        lines += (_INDENT + line for line in summary_lines(summary, width - len(_INDENT)))
        lines += _notes(summary, width)
    if limit and summaries[limit:]:
        more = f"and {plural(len(summaries) - limit, 'more summary', 'more summaries')}:"
        lines += ["", more, *_command_lines(listing_command(invocation), width)]
    return lines


def main_summaries(diagnosis: Diagnosis) -> list[Summary]:
    """Leaves out the locks and the other lesser kinds, unless the dump has nothing else."""
    every = [summary for summary in diagnosis.summaries if summary.weight]
    main = [summary for summary in every if family(summary.kind) in _MAIN_KINDS] or every
    return sorted(main, key=lambda summary: (KINDS.index(summary.kind), -summary.weight))


def node_cells(rows: Sequence[NodeRow]) -> list[list[Cell]]:
    """Returns the table of nodes, with its heading first. It has no column that would be empty."""
    totals = [{total.kind: total for total in row.totals} for row in rows]
    kinds = [kind for kind in KINDS if any(kind in own for own in totals)]
    unusual = {total.kind for row in rows for total in row.totals if total.is_unusual}
    kinds = [kind for kind in kinds if family(kind) in _MAIN_KINDS or kind in unusual] or kinds
    states = [row.node.state for row in rows]
    columns = {
        "NODE": [Cell(row.node.name) for row in rows],
        **{
            _TITLES.get(kind, kind.upper()): [_total_cell(own.get(kind)) for own in totals]
            for kind in kinds
        },
        "RSS": [_size_cell(state.rss) for state in states],
        "LIMIT": [_size_cell(state.memory_limit) for state in states],
        "RESTARTS": [
            Cell("" if state.restarts is None else f"{state.restarts:,}") for state in states
        ],
        "NAMED": [
            Cell("" if row.named_share is None else percent(row.named_share)) for row in rows
        ],
        "STATE": [Cell(_state(row)) for row in rows],
    }
    kept = [[Cell(title), *cells] for title, cells in columns.items() if any(c.text for c in cells)]
    return [list(row) for row in zip(*kept)]


def node_lines(
    rows: Sequence[NodeRow], width: int, limit: int | None = None, rest_in: str = "-v"
) -> list[str]:
    """Of more than `limit` nodes, those with a finding are kept first."""
    kept = sorted(sorted(range(len(rows)), key=lambda at: not rows[at].signs)[:limit])
    cells = node_cells([rows[at] for at in kept])
    if not cells:
        return []
    numbers = [at for at, title in enumerate(cells[0]) if title.text not in ("NODE", "STATE")]
    marked = {at for row in cells for at, cell in enumerate(row) if cell.is_unusual}
    texts = [
        [
            (text or "-" * (at in numbers)) + (UNUSUAL if is_unusual else " " * (at in marked))
            for at, (text, is_unusual) in enumerate(row)
        ]
        for row in cells
    ]
    notes = [f"{UNUSUAL} stands out from its peers, in all or in one place"] if marked else []
    prefix = "-".join(_common_start([row[0].split("-")[:-1] for row in texts[1:]]))
    if prefix[3:] and texts[2:] and max(map(len, table(texts))) > width:
        notes.append(f"... is {prefix}")
        for row in texts[1:]:
            row[0] = f"...{row[0].removeprefix(prefix)}"
    if len(kept) < len(rows):
        notes.append(f"{rest_in} lists {plural(len(rows) - len(kept), 'more node')}")
    return [*table(texts, numbers), *common.wrapped("; ".join(notes), width)]


def finding_lines(finding: Finding, width: int) -> list[str]:
    """Returns its breakdown, or a crash's stack, with an arrow at the place."""
    if finding.short_stack or not finding.breakdown:
        stack = finding.short_stack
        # A crash's heading may give the place a line that its frame lacks.
        wanted = finding.place and (finding.place, Place(finding.place.name))
        marked = next((depth for depth, place in enumerate(stack) if place in (wanted or ())), None)
        return [
            f"{'>' if depth == marked else ' '} {place_text(place, width - 2)}"
            for depth, place in enumerate(stack)
        ]
    is_change = finding.type in (FindingType.OUTLIER, FindingType.GROWTH)
    measure = finding.sample_type, finding.kind, nanos_of(finding)
    return breakdown_lines(finding.breakdown, *measure, width, finding.place, is_change)


def summary_lines(summary: Summary, width: int) -> list[str]:
    return breakdown_lines(
        summary.breakdown, summary.sample_type, summary.kind, summary.nanos, width
    )


def breakdown_lines(
    rows: Sequence[Row],
    sample_type: SampleType | None,
    kind: str | None,
    nanos: int,
    width: int,
    place: Place | None = None,
    is_change: bool = False,
) -> list[str]:
    """Indents each row under its caller, and brackets the stacks that rose together."""
    equal = together(rows, kind) if is_change else []
    marked = next((row for row in rows if row.place == place), None)
    numbers = [
        (
            ">" if row is marked else " ",
            ("+" if is_change and row.weight > 0 else "")
            + weight_text(row.weight, sample_type, kind, nanos),
            f"{row.share:.0%}" + (" |" if row in equal else "  " * bool(equal)),
        )
        for row in rows
    ]
    lines = table(numbers, [1, 2])
    used = max(map(len, lines), default=0)
    starts = [f"{line:{used}}  {'  ' * row.depth}" for line, row in zip(lines, rows)]
    return [start + place_text(row.place, width - len(start)) for start, row in zip(starts, rows)]


def place_text(place: Place, room: int) -> str:
    """Returns a function with its short path and line."""
    name, source = without_import_path(place.name), common.source_of(place)
    if len(f"{name}  {source}") > room:
        source = shorten(source.rpartition("/")[2], room // 2)
    return f"{shorten(name, room - len(source) - 2)}  {source}".rstrip()


def _findings_lines(
    findings: Sequence[Finding], invocation: Invocation, width: int, limit: int | None
) -> list[str]:
    lines = [plural(len(findings), "finding")]
    for number, finding in enumerate(each_caveat_once(findings[:limit]), 1):
        lines += ["", *common.wrapped(f"{number}. {sentence(finding)}", width, "", _INDENT)]
        lines += (_INDENT + line for line in finding_lines(finding, width - len(_INDENT)))
        for sign in finding.also:
            lines += common.wrapped(
                f"Also: {also_sentence(sign, finding)}", width, _INDENT, _INDENT * 3
            )
        lines += _notes(finding, width)
        lines += _command_lines(command_for(finding, invocation), width)
    if limit and findings[limit:]:
        lines += ["", f"and {len(findings) - limit:,} more:"]
        lines += _command_lines(listing_command(invocation), width)
    return lines


def _notes(subject: Finding | Summary, width: int) -> list[str]:
    notes = (f"Note: {caveat}" for caveat in caveat_sentences(subject))
    return [line for note in notes for line in common.wrapped(note, width, _INDENT, _INDENT * 3)]


def _command_lines(command: str, width: int) -> list[str]:
    """Breaks a long command with backslashes, so that it can still be pasted."""
    lines = [f"{_INDENT}$"]
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if len(lines[-1]) + len(word) + 3 > width and lines[-1][-1] != "$":
            lines[-1:] = f"{lines[-1]} \\", 2 * _INDENT
        lines[-1] += f" {word}"
    return lines


def _common_start(names: list[list[str]]) -> list[str]:
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*names))]


def _total_cell(total: Total | None) -> Cell:
    if total is None:
        return Cell("")
    if total.cores is not None:
        return Cell(format_cores(total.cores), total.is_unusual)
    is_samples = total.kind == "cpu" and total.unit == "count"
    text = plural(total.weight, "sample") if is_samples else format_weight(total.weight, total.unit)
    return Cell(text, total.is_unusual)


def _size_cell(size: int | None) -> Cell:
    return Cell("" if size is None else format_weight(size, "bytes"))


def _state(row: NodeRow) -> str:
    states = [_STATES[sign.type] for sign in row.signs if sign.type in _STATES]
    is_missing = any(sign.type is FindingType.MISSING and not sign.kind for sign in row.signs)
    return ", ".join(dict.fromkeys(states + ["no profile"] * is_missing))
