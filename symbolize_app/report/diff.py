"""`diff` as text and as JSON."""

from __future__ import annotations

from typing import Any

from symbolize_app.analysis.diff import Change, Diff, Pair
from symbolize_app.report import cluster as common
from symbolize_app.report.text import printable, table
from symbolize_app.report.top import footnotes, marked
from symbolize_app.report.weights import format_change, format_weight

ROWS = 10
_HEADER = ("FLAT +/-", "BASE", "NEW", "CUM +/-", "FUNCTION")


def diff_text(
    diff: Diff, titles: tuple[str, str], limit: int | None, width: int | None
) -> list[str]:
    """`limit` rows that grew, and as many that shrank."""
    lines = _totals(diff, titles)
    changes = diff.changes()
    sections = {
        "Grew": [each for each in changes if each.flat.change > 0][:limit],
        "Shrank": [each for each in changes if each.flat.change < 0][:limit],
    }
    if not any(sections.values()):
        sections["Only the callers differ"] = changes[:limit]
    shown = [each for section in sections.values() for each in section]
    header, *rows = common.function_table([_HEADER, *(_cells(diff, e) for e in shown)], width)
    for title, section in sections.items():
        if section:
            lines += ["", title, header, *rows[: len(section)]]
            del rows[: len(section)]
    lines += (
        footnotes(diff.new, [e.name for e in shown], width)
        if shown
        else ["", "No function differs."]
    )
    lines += common.missing(diff.base.cluster, width, "base")
    return lines + common.missing(diff.new.cluster, width, "new")


def diff_json(diff: Diff, limit: int | None) -> dict[str, Any]:
    sample_type = diff.new.sample_type
    sides = {
        "base": common.coverage_json(diff.base.cluster, sample_type),
        "new": common.coverage_json(diff.new.cluster, sample_type),
    }
    errors = [{**error, "side": side} for side, own in sides.items() for error in own.pop("errors")]
    functions = [
        {"name": name, "flat": _pair_json(flat), "cumulative": _pair_json(cumulative)}
        for name, flat, cumulative in diff.changes()[:limit]
    ]
    return {
        **common.envelope(diff.new.cluster, sample_type),
        "change": diff.total.change,
        "functions": functions,
        **sides,
        "errors": errors,
    }


def _pair_json(pair: Pair) -> dict[str, int]:
    return {**pair._asdict(), "change": pair.change}


def _totals(diff: Diff, titles: tuple[str, str]) -> list[str]:
    base, new, unit = diff.base.cluster, diff.new.cluster, diff.new.sample_type.unit
    sides = [
        (f"{common.INDENT}{side}", format_weight(total, unit), cluster.coverage, title)
        for side, total, cluster, title in zip(("base", "new"), diff.total, (base, new), titles)
    ]
    subject = common.subject(new, diff.new.sample_type)
    lines = [printable(f"{subject}: {_change(diff.total, unit)}"), *table(sides, right=[1])]
    if len(base.nodes) != len(new.nodes):
        mean = Pair(diff.total.base // len(base.nodes), diff.total.new // len(new.nodes))
        lines.append(
            f"{common.INDENT}The node counts differ; the mean node is {_change(mean, unit)}."
        )
    return lines


def _change(pair: Pair, unit: str) -> str:
    if not pair.change:
        return "unchanged in total"
    share = f" ({pair.change / abs(pair.base):+,.1%})" if pair.base else ""
    return format_change(pair.change, unit) + share


def _cells(diff: Diff, change: Change) -> tuple[str, ...]:
    unit = diff.new.sample_type.unit
    return (
        format_change(change.flat.change, unit),
        format_weight(change.flat.base, unit),
        format_weight(change.flat.new, unit),
        format_change(change.cumulative.change, unit),
        marked(diff.new, change.name),
    )
