"""Formats the terminal output of `top`, `diff`, `goroutines` and `merge`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.cluster import Cluster, cores
from symbolize_app.analysis.diff import Diff, Pair
from symbolize_app.analysis.findings import Finding
from symbolize_app.analysis.goroutines import GoroutineGroup, UnusualGroup
from symbolize_app.analysis.top import History, Marks, Top, Weights
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import NO_STACK, Capture, Place, SampleType
from symbolize_app.report import text, wording
from symbolize_app.report.commands import Invocation
from symbolize_app.report.overview import diff_card, finding_cards
from symbolize_app.report.shorten import shorten
from symbolize_app.report.source import Checkout
from symbolize_app.report.text import INDENT, SCREEN_WIDTH, printable, table, wrapped
from symbolize_app.report.text.run import entry_lines
from symbolize_app.report.wording import coverage, format_change, format_weight, utc_time
from symbolize_app.util.problems import why_unnamed
from symbolize_app.util.units import plural

TOP_ROWS = 20
DIFF_ROWS = 10
ROWS_OVER_TIME = 5
_ROWS_PER_NODE = 3
_SNAPSHOTS_SHOWN = 5
_LABEL_SETS = 5
_UNUSUAL_GROUPS = 20
_NARROWEST_NAME = 30
_WIDEST_ALIGNED = 70
_NEGLIGIBLE = 0.0001  # of the largest change, as sampled sizes differ by rounding
_TOP_TITLES = ("FLAT", "%", "CUM", "%")
_DIFF_TITLES = ("FLAT +/-", "BASE", "NEW", "CUM +/-")


def heading(cluster: Cluster, sample_type: SampleType) -> str:
    """Returns text like `heap (inuse_space): 1.5 GiB on 14 of 16 nodes`."""
    weight = format_weight(sum(node.total(sample_type) for node in cluster.nodes), sample_type.unit)
    return printable(f"{_subject(cluster, sample_type)}: {weight} on {coverage(cluster)}")


def _subject(cluster: Cluster, sample_type: SampleType) -> str:
    """Returns text like `heap (inuse_space) with job=7`."""
    name, unit = sample_type
    measure = name if unit in ("bytes", "nanoseconds", "count", "") else f"{name} in {unit}"
    measured = measure if measure == cluster.kind else f"{cluster.kind} ({measure})"
    if cluster.kind == measure.removesuffix("s") and measure.startswith("goroutine"):
        measured = wording.kind_title(cluster.kind).lower()
    return f"{measured} with {' and '.join(cluster.filters)}" if cluster.filters else measured


def _capture_length(captures: Sequence[Capture]) -> str:
    """Returns text like `captured for 10.0 s, 1.25 cores in use`, or "" unless CPU was timed."""
    lengths = sorted(capture.duration_nanos for capture in captures)
    if not (lengths and lengths[0] and captures[0].kind == "cpu"):
        return ""
    ends = dict.fromkeys(format_weight(end, "nanoseconds") for end in (lengths[0], lengths[-1]))
    busy = list(map(cores, captures))
    used = "" if None in busy else f", {sum(filter(None, busy)):,.2f} cores in use"
    return f"captured for {' to '.join(ends)}{used}"


def gap_sections(cluster: Cluster, width: int | None, side: str = "") -> list[str]:
    """Returns the sections that list absent nodes, incomplete data and uncertain names."""
    lines, titles = [], ("Absent", "Incomplete", "Uncertain")
    for title, problems in zip(titles, (cluster.absent, cluster.caveats, cluster.doubts)):
        if problems:
            lines += ["", f"{title} in {side}" if side else title]
            lines += text.problem_lines(problems, width)
    return lines


class _Row(NamedTuple):
    numbers: Sequence[str]
    place: Place
    is_shared: bool = False  # the linker folded its function with others


def _place_table(header: Sequence[str], rows: Sequence[_Row], width: int | None) -> list[str]:
    """Returns the header and a line for each row. Names are shortened to fit in `width`."""
    title, *numbers = table([header[:-1], *(row.numbers for row in rows)], range(len(header)))
    used = max(map(len, [title, *numbers]))
    lines = [f"{INDENT}{title:{used}}{INDENT}{header[-1]}"]
    for figures, (_, place, is_shared) in zip(numbers, rows):
        start = f"{INDENT}{figures:{used}}{INDENT}"
        source = "" if place.file == place.name else wording.source_of(place, whole=width is None)
        tail = " (shared)" * is_shared + (f"  {source}" if source else "")
        room = width and max(width - len(start) - len(tail), _NARROWEST_NAME)
        lines.append(start + shorten(place.name, room) + tail)
    return lines


def _footnotes(marks: Marks, rows: Sequence[_Row], width: int | None) -> list[str]:
    notes = [
        f"{row.place.name} is unnamed code: {why_unnamed(marks.unnamed[row.place])}"
        for row in rows
        if row.place in marks.unnamed
    ]
    if any(row.is_shared for row in rows):
        notes.append("(shared): the linker folded identical functions, so it may be any of them")
    lines = [line for note in notes for line in wrapped(note, width, INDENT)]
    return ["", *lines] if lines else []


def top_text(
    top: Top, outliers: Sequence[Finding], limit: int, sort: str, checkout: Checkout | None
) -> list[str]:
    """Lists the heaviest places of the cluster and of each node, and the nodes that stand out."""
    width = text.terminal_width()
    lines = heaviest_lines(top, limit, sort, width, checkout)
    if len(top.by_node) > 1:
        lines += _top_by_node(top, min(limit, _ROWS_PER_NODE), sort, width)
    if outliers:
        lines += ["", "Stands out"]
    for card in finding_cards(outliers, Invocation()):
        lines += wrapped(card.sentence, width, INDENT, INDENT)
        lines += entry_lines(card, width or SCREEN_WIDTH, INDENT)
    return lines + gap_sections(top.cluster, width)


def heaviest_lines(
    top: Top, limit: int, sort: str, width: int | None, checkout: Checkout | None = None
) -> list[str]:
    """Returns the cluster's total, its heaviest places with any source text, and footnotes."""
    length = _capture_length(top.cluster.nodes)
    title = heading(top.cluster, top.sample_type) + (f"; {length}" if length else "")
    rows = _top_rows(top, top.overall, limit, sort)
    if not rows:
        return [title]
    header, *aligned = _place_table((*_TOP_TITLES, top.by.upper()), rows, width)
    lines, checksums = [title, "", header], []
    for line, (_, place, _) in zip(aligned, rows):
        lines.append(line)
        if checkout and (file := checkout.file(place.file)):
            checksums.append((file.path, file.note))
            if code := file.line(place.line):
                lines.append(f"{' ' * header.rindex(' ')} | {code.strip()}"[:width])
    if checksums:
        lines += ["", *text.note_lines(checksums, width)]
    return lines + _footnotes(top.marks, rows, width)


def _top_rows(top: Top, weights: Weights, limit: int, sort: str) -> list[_Row]:
    """Returns the heaviest rows. One with no flat weight is listed only when sorting by CUM."""

    def cells(weight: int) -> list[str]:
        share = text.percent(weight / weights.magnitude) if weights.magnitude else "-"
        return [format_weight(weight, top.sample_type.unit), share]

    return [
        _Row(cells(flat) + cells(cumulative), place, place in top.marks.shared)
        for place, flat, cumulative in weights.rows(limit, sort)
        if flat or sort != "flat"
    ]


def _top_by_node(top: Top, count: int, sort: str, width: int | None) -> list[str]:
    """Returns a block for each node, all from one table so that their columns line up."""
    rows = {name: _top_rows(top, weights, count, sort) for name, weights in top.by_node.items()}
    every = [row for own in rows.values() for row in own]
    aligned = iter(_place_table((*_TOP_TITLES, ""), every, width)[1:])
    lines = [""]
    for node in top.cluster.nodes:
        total = format_weight(top.by_node[node.node].total, top.sample_type.unit)
        program, length = top.cluster.table.program_of(node), _capture_length([node])
        title = f"node {node.node} ({program})" if program else f"node {node.node}"
        lines.append(printable(f"{title}: {total}" + (f"; {length}" if length else "")))
        lines += [next(aligned) for _ in rows[node.node]]
    return lines


def timeline_text(
    cluster: Cluster, sample_type: SampleType, histories: Mapping[str, History], limit: int
) -> list[str]:
    """Shows a few evenly spaced snapshots of each node side by side."""
    lines = [printable(f"{_subject(cluster, sample_type)} over time, on {coverage(cluster)}")]
    unit, steps, width = sample_type.unit, _SNAPSHOTS_SHOWN - 1, text.terminal_width()
    for node, history in histories.items():
        count = len(history.captures)
        shown = sorted({round(step * (count - 1) / steps) for step in range(steps + 1)})
        left_out = f"; {len(shown)} shown, all with --json" if len(shown) < count else ""
        known = [utc_time(capture.time_nanos) for capture in history.captures if capture.time_nanos]
        ends = dict.fromkeys(f"{time:%Y-%m-%d %H:%M:%S}" for time in known[:1] + known[-1:])
        span = f", {' to '.join(ends)} UTC" if known else ""
        title = f"node {node}: {plural(count, 'snapshot')}{span}{left_out}"
        rows = []
        for place, weights in [(Place("all"), history.totals), *list(history.flat.items())[:limit]]:
            numbers = [format_weight(weights[at], unit) for at in shown]
            rows.append(_Row([*numbers, format_change(weights[-1] - weights[0], unit)], place))
        times = {at: history.captures[at].time_nanos for at in shown}  # shown as --at takes them
        header = [f"{utc_time(t):%H:%M:%S}" if t else f"no. {at + 1}" for at, t in times.items()]
        aligned = _place_table([*header, "+/-", ""], rows, width)
        lines += ["", printable(title), *map(str.rstrip, aligned)]
    return lines + gap_sections(cluster, width)


def diff_text(
    diff: Diff, breakdown: Sequence[Row], titles: tuple[str, str], limit: int, sort: str
) -> list[str]:
    """Shows where the total changed, `limit` rows that grew and that shrank, and each node."""
    unit, width = diff.new.sample_type.unit, text.terminal_width()
    lines = _diff_totals(diff, titles)
    if breakdown:
        card = diff_card(breakdown, diff.new.cluster.kind, unit)
        lines += ["", card.sentence, *entry_lines(card, width or SCREEN_WIDTH)]
    changes = diff.changes(sort)
    moves = [(c.flat if sort == "flat" else c.cumulative).change for c in changes]
    least = _NEGLIGIBLE * max(map(abs, moves), default=0)
    sections = {
        "Grew": [change for change, move in zip(changes, moves) if move > least][:limit],
        "Shrank": [change for change, move in zip(changes, moves) if move < -least][:limit],
    }
    if not any(sections.values()):
        sections["Only the callers differ"] = changes[:limit]
    base, new = diff.base.marks, diff.new.marks
    marks = Marks(base.shared | new.shared, base.unnamed | new.unnamed)
    rows = [
        _Row([*_pair_cells(flat, unit), format_change(cum.change, unit)], at, at in marks.shared)
        for section in sections.values()
        for at, flat, cum in section
    ]
    header, *aligned = _place_table((*_DIFF_TITLES, diff.new.by.upper()), rows, width)
    for title, section in sections.items():
        if section:
            lines += ["", title, header, *aligned[: len(section)]]
            del aligned[: len(section)]
    if rows:
        lines += _footnotes(marks, rows, width) + _diff_by_node(diff, limit, width)
    else:
        lines += ["", f"No {diff.new.by} differs."]
    lines += gap_sections(diff.base.cluster, width, "base")
    return lines + gap_sections(diff.new.cluster, width, "new")


def _diff_totals(diff: Diff, titles: tuple[str, str]) -> list[str]:
    base, new, unit = diff.base.cluster, diff.new.cluster, diff.new.sample_type.unit
    sides = [
        (INDENT + side, format_weight(total, unit), coverage(of), title, _capture_length(of.nodes))
        for side, total, of, title in zip(("base", "new"), diff.total, diff.taken, titles)
    ]
    measured = _subject(new, diff.new.sample_type)
    lines = [printable(f"{measured}: {_change(diff.total, unit)}"), *table(sides, right=[1])]
    if diff.scaled_to_nanos:
        length = format_weight(diff.scaled_to_nanos, "nanoseconds")
        lines.append(f"{INDENT}The lengths differ, so these are rates: per {length}.")
    if len(base.nodes) != len(new.nodes):
        mean = Pair(diff.total.base // len(base.nodes), diff.total.new // len(new.nodes))
        lines.append(f"{INDENT}The node counts differ; the mean node is {_change(mean, unit)}.")
    return lines


def _diff_by_node(diff: Diff, limit: int, width: int | None) -> list[str]:
    changes = [change for change in diff.by_node() if change.total.change]
    if len(diff.new.by_node) < 2 or not changes:
        return []
    unit, shown = diff.new.sample_type.unit, changes[:limit]
    names = [text.node_title(one.node) + ("" if one.has_namesake else " *") for one in shown]
    column = max(map(len, [*names, "NODE"]))
    rows = [
        _Row([*_pair_cells(change.total, unit), f"{name:{column}}"], change.place or Place(""))
        for change, name in zip(shown, names)
    ]
    header = ("+/-", "BASE", "NEW", f"{'NODE':{column}}", "MOST OF ALL IN")
    lines = ["", "By node", *_place_table(header, rows, width)]
    if changes[limit:]:
        lines.append(f"{INDENT}and {len(changes) - limit:,} more")
    if not all(change.has_namesake for change in shown):
        lines.append(f"{INDENT}* not in BASE, so compared with its mean node")
    return lines


def _change(pair: Pair, unit: str) -> str:
    if not pair.change:
        return "unchanged in total"
    share = f" ({pair.change / abs(pair.base):+,.1%})" if pair.base else ""
    return format_change(pair.change, unit) + share


def _pair_cells(pair: Pair, unit: str) -> list[str]:
    return [format_change(pair.change, unit), *(format_weight(side, unit) for side in pair)]


def goroutines_text(
    cluster: Cluster,
    sample_type: SampleType,
    groups_of: Mapping[str, list[GoroutineGroup]],
    unusual: Sequence[UnusualGroup],
    limit: int | None,
) -> list[str]:
    """Lists the unusual groups of all nodes, and then `limit` stacks of each node."""
    margin, unit, width = 3 * INDENT, sample_type.unit, text.terminal_width()

    def amount(count: int) -> str:
        is_count = family(cluster.kind) == "goroutine"
        return plural(count, "goroutine") if is_count else format_weight(count, unit)

    def group_lines(group: GoroutineGroup, remark: str = "") -> list[str]:
        room = width and width - len(margin)
        stack = _stack_lines(group.stack, room)
        stack += [f"created by {shorten(name, room)}" for name in sorted(group.created_by)]
        title = printable(f"{INDENT}{amount(group.count)}{_status(group)}{remark}")
        labels = _label_lines(group, unit)
        return ["", title, *labels, *(margin + line for line in stack or [NO_STACK])]

    lines = [heading(cluster, sample_type)]
    if unusual:
        lines += ["", "Unusual"]
    for name, group, usual in unusual[: limit or _UNUSUAL_GROUPS]:
        why = "blocked" if usual is None else f"against {format_weight(usual, unit)} on its peers"
        lines += group_lines(group, f" on node {name}, {why}")
    for node in cluster.nodes:
        groups = groups_of[node.node]
        size = f"{amount(node.total(sample_type))} in {plural(len(groups), 'stack')}"
        lines += ["", printable(f"node {node.node}: {size}")]
        for group in groups[:limit]:
            lines += group_lines(group)
        if limit and groups[limit:]:
            lines += ["", f"{INDENT}and {plural(len(groups) - limit, 'more stack')}"]
    return lines + gap_sections(cluster, width)


def _stack_lines(stack: Sequence[Place], width: int | None) -> list[str]:
    """Lists each frame's name, with its file and line in a column. Recursion takes one line."""
    runs = [(place, len(list(same))) for place, same in groupby(stack)]
    sources = [
        wording.source_of(place, whole=width is None) + (f" ({count:,} times)" if count > 1 else "")
        for place, count in runs
    ]
    room = width and max(width - 2 - max(map(len, sources), default=0), _NARROWEST_NAME)
    names = [shorten(place.name, room) for place, _ in runs]
    column = min(max(map(len, names), default=0), _WIDEST_ALIGNED)
    return [f"{name:{column}}  {source}".rstrip() for name, source in zip(names, sources)]


def _status(group: GoroutineGroup) -> str:
    parts = [" or ".join(sorted(group.states))] if group.states else []
    if group.longest_wait:
        parts.append(f"{'up to ' if group.count > 1 else ''}{plural(group.longest_wait, 'minute')}")
    return f" [{', '.join(parts)}]" if parts else ""


def _label_lines(group: GoroutineGroup, unit: str) -> list[str]:
    largest = group.labels.most_common(_LABEL_SETS)
    rows = []
    for labels, count in largest:
        pairs = (f"{key}={shlex.quote(str(v)) if ' ' in str(v) else v}" for key, v, _ in labels)
        rows.append((format_weight(count, unit), f"with {' '.join(pairs)}"))
    if others := len(group.labels) - len(largest):
        rest = sum(group.labels.values()) - sum(count for _, count in largest)
        more = f"with {plural(others, 'other set')} of labels (--json lists them)"
        rows.append((format_weight(rest, unit), more))
    return [2 * INDENT + line.replace("  with", " with", 1) for line in table(rows, [0])]
