"""`top` as text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.top import History, Marks, Top, TopRow, Weights
from symbolize_app.profile.table import SampleType
from symbolize_app.report.overview import (
    capture_length,
    coverage,
    format_change,
    format_weight,
    subject,
    utc_time,
)
from symbolize_app.report.source import CHECKSUM_NOTES, Checkout, Checksum
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import percent, printable
from symbolize_app.report.text.findings import finding_lines
from symbolize_app.report.wording.findings import sentence
from symbolize_app.util.problems import why_unnamed
from symbolize_app.util.units import plural

ROWS = 20
_ROWS_PER_NODE = 3
_NUMBERS = ("FLAT", "%", "CUM", "%")


def top_text(
    top: Top,
    outliers: Sequence[Finding],
    limit: int,
    sort: str,
    width: int | None,
    checkout: Checkout | None = None,
) -> list[str]:
    lines = top_heading(top)
    if heaviest := heaviest_lines(top, limit, sort, width, checkout):
        lines += ["", *heaviest]
    if len(top.by_node) > 1:
        lines += _node_lines(top, min(limit, _ROWS_PER_NODE), sort, width)
    if outliers:
        lines += ["", "Stands out", *outlier_lines(outliers, width or common.SCREEN_WIDTH)]
    return lines + common.gap_sections(top.cluster, width)


def top_heading(top: Top) -> list[str]:
    length = capture_length(top.cluster.nodes)
    return [common.heading(top.cluster, top.sample_type) + (f"; {length}" if length else "")]


def heaviest_lines(
    top: Top, limit: int, sort: str, width: int | None, checkout: Checkout | None = None
) -> list[str]:
    """Lists the cluster's heaviest places, and what the marks among them mean."""
    rows = _rows(top.overall, limit, sort)
    if not rows:
        return []
    cells = [_cells(top, top.overall, row) for row in rows]
    lines = common.place_table((*_NUMBERS, top.by.upper()), cells, width)
    places = [row.place for row in rows]
    if checkout:
        lines = _with_source(lines, places, checkout, width)
    return lines + footnotes(top.marks, places, width)


def _with_source(
    table: list[str], places: list[Place], checkout: Checkout, width: int | None
) -> list[str]:
    """Puts each line's text under its row, and then says how far the files can be trusted."""
    header, *rows = table
    lines, indent = [header], " " * (header.rindex(" ") + 1)
    files: dict[Checksum, dict[str, None]] = {}
    for row, place in zip(rows, places):
        lines.append(row)
        if file := checkout.file(place.file):
            files.setdefault(file.checksum, {})[file.path] = None
            if text := file.line(place.line):
                lines.append(f"{indent}| {text.strip()}"[:width])
    notes = [(path, CHECKSUM_NOTES[each]) for each, paths in files.items() for path in paths]
    return [*lines, "", *common.note_lines(notes, width)] if notes else lines


def mark_of(marks: Marks, place: Place) -> str:
    return " (shared)" if place in marks.shared else ""


def footnotes(marks: Marks, places: Iterable[Place], width: int | None) -> list[str]:
    places = list(places)
    notes = [
        f"{each.name} is unnamed code: {why_unnamed(marks.unnamed[each])}"
        for each in places
        if each in marks.unnamed
    ]
    if marks.shared.intersection(places):
        notes.append("(shared): the linker folded identical functions, so it may be any of them")
    lines = [line for note in notes for line in common.wrapped(note, width, common.INDENT)]
    return ["", *lines] if lines else []


def outlier_lines(outliers: Sequence[Finding], width: int) -> list[str]:
    lines = []
    for finding in outliers:
        lines += common.wrapped(sentence(finding), width, common.INDENT, common.INDENT)
        lines += (common.INDENT + line for line in finding_lines(finding, width - 2))
    return lines


def _rows(weights: Weights, limit: int, sort: str) -> list[TopRow]:
    """Leaves out the rows with no flat weight, such as start-up code, unless sorting by CUM."""
    return [row for row in weights.rows(limit, sort) if row.flat or sort != "flat"]


def _node_lines(top: Top, count: int, sort: str, width: int | None) -> list[str]:
    """Returns a block for each node, all from one table so that their columns line up."""
    rows = {
        name: [_cells(top, weights, row) for row in _rows(weights, count, sort)]
        for name, weights in top.by_node.items()
    }
    every = [row for own in rows.values() for row in own]
    table = iter(common.place_table((*_NUMBERS, ""), every, width)[1:])
    lines = [""]
    for node in top.cluster.nodes:
        total = format_weight(top.by_node[node.node].total, top.sample_type.unit)
        program = top.cluster.table.program_of(node)
        title = f"node {node.node} ({program})" if program else f"node {node.node}"
        lines.append(
            printable("; ".join(filter(None, (f"{title}: {total}", capture_length([node])))))
        )
        lines += [next(table) for _ in rows[node.node]]
    return lines


def _cells(top: Top, weights: Weights, row: TopRow) -> tuple[list[str], Place, str]:
    numbers: list[str] = []
    for weight in (row.flat, row.cumulative):
        share = percent(weight / weights.magnitude) if weights.magnitude else "-"
        numbers += format_weight(weight, top.sample_type.unit), share
    return numbers, row.place, mark_of(top.marks, row.place)


ROWS_OVER_TIME = 5
_COLUMNS = 5


def timeline_text(
    cluster: Cluster,
    sample_type: SampleType,
    histories: Mapping[str, History],
    limit: int,
    width: int | None,
) -> list[str]:
    lines = [printable(f"{subject(cluster, sample_type)} over time, on {coverage(cluster)}")]
    for node, history in histories.items():
        count = len(history.captures)
        shown = sorted({round(step * (count - 1) / (_COLUMNS - 1)) for step in range(_COLUMNS)})
        left_out = f"; {len(shown)} shown, all with --json" if len(shown) < count else ""
        title = f"node {node}: {plural(count, 'snapshot')}{_span(history)}{left_out}"
        rows = [(Place("all"), history.totals), *list(history.flat.items())[:limit]]
        cells = [(_numbers(weights, shown, sample_type.unit), place, "") for place, weights in rows]
        header = [*(_when(history, each) for each in shown), "+/-", ""]
        lines += ["", printable(title), *map(str.rstrip, common.place_table(header, cells, width))]
    return lines + common.gap_sections(cluster, width)


def _numbers(weights: list[int], shown: list[int], unit: str) -> list[str]:
    change = format_change(weights[-1] - weights[0], unit)
    return [*(format_weight(weights[each], unit) for each in shown), change]


def _span(history: History) -> str:
    times = [utc_time(each.time_nanos) for each in history.captures if each.time_nanos]
    ends = dict.fromkeys(f"{each:%Y-%m-%d %H:%M:%S}" for each in times[:1] + times[-1:])
    return f", {' to '.join(ends)} UTC" if times else ""


def _when(history: History, position: int) -> str:
    """Returns a snapshot's time in the form that --at takes."""
    nanos = history.captures[position].time_nanos
    return f"{utc_time(nanos):%H:%M:%S}" if nanos else f"no. {position + 1}"
