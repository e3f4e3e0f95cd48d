"""`goroutines` as text."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.goroutines import GoroutineGroup, UnusualGroup
from symbolize_app.analysis.places import Place
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import NO_STACK, Labels, SampleType
from symbolize_app.report.overview import format_weight
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import printable, table
from symbolize_app.util.units import plural

_LABEL_SETS = 5
_UNUSUAL = 20
_MARGIN = 3 * common.INDENT
_WIDEST_ALIGNED = 70


def goroutines_text(
    cluster: Cluster,
    sample_type: SampleType,
    groups_of: Mapping[str, list[GoroutineGroup]],
    unusual: Sequence[UnusualGroup],
    limit: int | None,
    width: int | None,
) -> list[str]:
    """Lists the unusual groups of all nodes, and then `limit` stacks of each node."""

    def amount(count: int) -> str:
        is_count = family(cluster.kind) == "goroutine"
        return plural(count, "goroutine") if is_count else format_weight(count, sample_type.unit)

    def group_lines(group: GoroutineGroup, remark: str = "") -> list[str]:
        room = width and width - len(_MARGIN)
        stack = stack_lines(group.stack, room)
        stack += [f"created by {shorten(name, room)}" for name in sorted(group.created_by)]
        title = printable(f"{common.INDENT}{amount(group.count)}{_status(group)}{remark}")
        labels = _label_lines(group, sample_type.unit)
        return ["", title, *labels, *(_MARGIN + line for line in stack or [NO_STACK])]

    lines = [common.heading(cluster, sample_type)]
    if unusual:
        lines += ["", "Unusual"]
    for name, group, usual in unusual[: limit or _UNUSUAL]:
        why = (
            "blocked"
            if usual is None
            else f"against {format_weight(usual, sample_type.unit)} on its peers"
        )
        lines += group_lines(group, f" on node {name}, {why}")
    for node in cluster.nodes:
        groups = groups_of[node.node]
        size = f"{amount(node.total(sample_type))} in {plural(len(groups), 'stack')}"
        lines += ["", printable(f"node {node.node}: {size}")]
        for group in groups[:limit]:
            lines += group_lines(group)
        if limit and groups[limit:]:
            lines += ["", f"{common.INDENT}and {plural(len(groups) - limit, 'more stack')}"]
    return lines + common.gap_sections(cluster, width)


def stack_lines(stack: Sequence[Place], width: int | None) -> list[str]:
    """Lists each frame's name, with its file and line in a column. Recursion takes one line."""
    runs = [(place, len(list(same))) for place, same in groupby(stack)]
    sources = [
        common.source_of(place, whole=width is None) + (f" ({count:,} times)" if count > 1 else "")
        for place, count in runs
    ]
    room = width and max(width - 2 - max(map(len, sources), default=0), 30)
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
    rows = [(format_weight(count, unit), f"with {_written(each)}") for each, count in largest]
    if others := len(group.labels) - len(largest):
        rest = sum(group.labels.values()) - sum(count for _, count in largest)
        more = f"with {plural(others, 'other set')} of labels (--json lists them)"
        rows.append((format_weight(rest, unit), more))
    return [2 * common.INDENT + line.replace("  with", " with", 1) for line in table(rows, [0])]


def _written(labels: Labels) -> str:
    pairs = ((each.key, str(each.value)) for each in labels)
    return " ".join(
        f"{key}={shlex.quote(value) if ' ' in value else value}" for key, value in pairs
    )
