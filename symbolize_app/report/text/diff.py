"""`diff` as text."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diff import Change, Diff, Pair
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.top import Marks
from symbolize_app.report.overview import (
    capture_length,
    coverage,
    format_change,
    format_weight,
    node_title,
    subject,
)
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import printable, table
from symbolize_app.report.text.findings import breakdown_lines
from symbolize_app.report.text.top import footnotes, mark_of

ROWS = 10
_NEGLIGIBLE = 0.0001  # of the largest change, as sampled sizes differ by rounding
_NUMBERS = ("FLAT +/-", "BASE", "NEW", "CUM +/-")


def diff_text(
    diff: Diff,
    breakdown: Sequence[Row],
    titles: tuple[str, str],
    limit: int,
    sort: str,
    width: int | None,
) -> list[str]:
    """Shows the breakdown, `limit` rows that grew, as many that shrank, and the nodes."""
    lines = _totals(diff, titles)
    changes = diff.changes(sort)
    if breakdown:
        measure = diff.new.sample_type, diff.new.cluster.kind, 0
        listed = breakdown_lines(breakdown, *measure, width or common.SCREEN_WIDTH, is_change=True)
        lines += ["", f"Where it {'grew' if breakdown[0].weight > 0 else 'shrank'}", *listed]
    moves = [(e.flat if sort == "flat" else e.cumulative).change for e in changes]
    least = _NEGLIGIBLE * max(map(abs, moves), default=0)
    sections = {
        "Grew": [each for each, move in zip(changes, moves) if move > least][:limit],
        "Shrank": [each for each, move in zip(changes, moves) if move < -least][:limit],
    }
    if not any(sections.values()):
        sections["Only the callers differ"] = changes[:limit]
    shown = [each for section in sections.values() for each in section]
    base, new = diff.base.marks, diff.new.marks
    marks = Marks(base.shared | new.shared, base.unnamed | new.unnamed)
    cells = [(_numbers(diff, each), each.place, mark_of(marks, each.place)) for each in shown]
    header, *rows = common.place_table((*_NUMBERS, diff.new.by.upper()), cells, width)
    for title, section in sections.items():
        if section:
            lines += ["", title, header, *rows[: len(section)]]
            del rows[: len(section)]
    if shown:
        lines += footnotes(marks, [each.place for each in shown], width)
        lines += _node_lines(diff, limit, width)
    else:
        lines += ["", f"No {diff.new.by} differs."]
    lines += common.gap_sections(diff.base.cluster, width, "base")
    return lines + common.gap_sections(diff.new.cluster, width, "new")


def _totals(diff: Diff, titles: tuple[str, str]) -> list[str]:
    base, new, unit = diff.base.cluster, diff.new.cluster, diff.new.sample_type.unit
    sides = [
        (
            common.INDENT + side,
            format_weight(total, unit),
            coverage(of),
            title,
            capture_length(of.nodes),
        )
        for side, total, of, title in zip(("base", "new"), diff.total, diff.taken, titles)
    ]
    measured = subject(new, diff.new.sample_type)
    lines = [printable(f"{measured}: {_change(diff.total, unit)}"), *table(sides, right=[1])]
    if diff.scaled_to_nanos:
        length = format_weight(diff.scaled_to_nanos, "nanoseconds")
        lines.append(f"{common.INDENT}The lengths differ, so these are rates: per {length}.")
    if len(base.nodes) != len(new.nodes):
        mean = Pair(diff.total.base // len(base.nodes), diff.total.new // len(new.nodes))
        lines.append(
            f"{common.INDENT}The node counts differ; the mean node is {_change(mean, unit)}."
        )
    return lines


def _node_lines(diff: Diff, limit: int, width: int | None) -> list[str]:
    changes = [each for each in diff.by_node() if each.total.change]
    if len(diff.new.by_node) < 2 or not changes:
        return []
    unit, shown = diff.new.sample_type.unit, changes[:limit]
    names = [node_title(each.node) + ("" if each.has_namesake else " *") for each in shown]
    column = max(map(len, [*names, "NODE"]))
    rows = [
        (
            [
                format_change(total.change, unit),
                *(format_weight(e, unit) for e in total),
                f"{name:{column}}",
            ],
            place or Place(""),
            "",
        )
        for (_, total, _, place), name in zip(shown, names)
    ]
    header = ("+/-", "BASE", "NEW", f"{'NODE':{column}}", "MOST OF ALL IN")
    lines = ["", "By node", *common.place_table(header, rows, width)]
    if changes[limit:]:
        lines.append(f"{common.INDENT}and {len(changes) - limit:,} more")
    if not all(each.has_namesake for each in shown):
        lines.append(f"{common.INDENT}* not in BASE, so compared with its mean node")
    return lines


def _change(pair: Pair, unit: str) -> str:
    if not pair.change:
        return "unchanged in total"
    share = f" ({pair.change / abs(pair.base):+,.1%})" if pair.base else ""
    return format_change(pair.change, unit) + share


def _numbers(diff: Diff, change: Change) -> list[str]:
    unit = diff.new.sample_type.unit
    return [
        format_change(change.flat.change, unit),
        *(format_weight(each, unit) for each in change.flat),
        format_change(change.cumulative.change, unit),
    ]
