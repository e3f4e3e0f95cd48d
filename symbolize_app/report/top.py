"""`top` as text and as JSON."""

from __future__ import annotations

from typing import Any

from symbolize_app.analysis.top import Row, Top, Weights
from symbolize_app.report import cluster as common
from symbolize_app.report.outliers import describe
from symbolize_app.report.text import percent, printable
from symbolize_app.report.weights import format_change, format_weight

ROWS = 20
_ROWS_PER_NODE = 3
_HEADER = ("FLAT", "%", "CUM", "%", "FUNCTION")


def top_text(top: Top, limit: int | None, width: int | None) -> list[str]:
    lines = [common.heading(top.cluster, top.sample_type, top.overall.total)]
    if heaviest := function_lines(top, limit, width):
        lines += ["", *heaviest]
    if len(top.by_node) > 1:
        lines += _node_lines(top, min(limit or ROWS, _ROWS_PER_NODE), width)
    if top.outliers:
        lines += ["", "Stands out", *outlier_lines(top, width)]
    return lines + common.missing(top.cluster, width)


def function_lines(top: Top, limit: int | None, width: int | None) -> list[str]:
    """The cluster's heaviest functions, and what the marks among them mean."""
    rows = _with_own_weight(top.overall, limit)
    if not rows:
        return []
    lines = common.function_table([_HEADER, *(_cells(top, top.overall, r) for r in rows)], width)
    return lines + footnotes(top, [row.name for row in rows], width)


def marked(top: Top, name: str) -> str:
    return f"{name} (shared)" if name in top.shared else name


def footnotes(top: Top, names: list[str], width: int | None) -> list[str]:
    notes = [
        f"{name} is unnamed code: {top.unnamed[name]}" for name in names if name in top.unnamed
    ]
    if top.shared.intersection(names):
        notes.append("(shared): the linker folded identical functions, so it may be any of them")
    lines = [line for note in notes for line in common.wrapped(note, width, common.INDENT)]
    return ["", *lines] if lines else []


def outlier_lines(top: Top, width: int | None) -> list[str]:
    unit = top.sample_type.unit
    lines = []
    for outlier in top.outliers:
        sentence = f"{common.node_title(outlier.node)} {describe(outlier, unit)}"
        lines += common.wrapped(sentence, width, common.INDENT)
        causes = [
            (common.INDENT + format_change(flat - median, unit), marked(top, name))
            for name, flat, median in outlier.causes
        ]
        if causes:
            lines += common.function_table(causes, width)
        else:
            lines.append(f"{2 * common.INDENT}no single function explains it")
    return lines


def top_json(top: Top, limit: int | None) -> dict[str, Any]:
    coverage = common.coverage_json(top.cluster, top.sample_type)
    for node in coverage["nodes"]:
        node["functions"] = [row._asdict() for row in top.by_node[node["node"]].rows(limit)]
    functions = [
        {**row._asdict(), "shared": row.name in top.shared, "unnamed": top.unnamed.get(row.name)}
        for row in top.overall.rows(limit)
    ]
    outliers = [
        {**outlier._asdict(), "causes": [cause._asdict() for cause in outlier.causes]}
        for outlier in top.outliers
    ]
    envelope = common.envelope(top.cluster, top.sample_type)
    return {**envelope, "functions": functions, "outliers": outliers, **coverage}


def _with_own_weight(weights: Weights, limit: int | None) -> list[Row]:
    """Mere callers, such as a runtime's start-up code, would bury the few that matter."""
    return [row for row in weights.rows(limit) if row.flat]


def _node_lines(top: Top, count: int, width: int | None) -> list[str]:
    """A block for each node, all from one table so that their columns line up."""
    rows = {
        name: [_cells(top, weights, row) for row in _with_own_weight(weights, count)]
        for name, weights in top.by_node.items()
    }
    every = [row for own in rows.values() for row in own]
    table = iter(common.function_table([_HEADER, *every], width)[1:])
    lines = [""]
    for node in top.cluster.nodes:
        total = format_weight(top.by_node[node.name].total, top.sample_type.unit)
        program = f" ({node.program})" if node.program else ""
        lines.append(printable(f"node {node.name}{program}: {total}"))
        lines += [next(table) for _ in rows[node.name]]
    return lines


def _cells(top: Top, weights: Weights, row: Row) -> tuple[str, ...]:
    def share(weight: int) -> str:
        return percent(weight / weights.magnitude) if weights.magnitude else "-"

    unit = top.sample_type.unit
    flat, cumulative = format_weight(row.flat, unit), format_weight(row.cumulative, unit)
    return flat, share(row.flat), cumulative, share(row.cumulative), marked(top, row.name)
