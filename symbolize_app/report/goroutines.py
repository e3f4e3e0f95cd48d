"""`goroutines` as text and as JSON."""

from __future__ import annotations

import shlex
from itertools import groupby
from typing import Any

from symbolize_app.analysis.goroutines import Group, group_by_stack
from symbolize_app.analysis.model import Cluster, SampleType, Tags
from symbolize_app.analysis.sites import StackFrame
from symbolize_app.analysis.top import NO_STACK
from symbolize_app.report import cluster as common
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import printable, table
from symbolize_app.report.weights import format_weight
from symbolize_app.util.units import plural

_LABEL_SETS = 8
_MARGIN = 3 * common.INDENT
_WIDEST_ALIGNED = 70


def goroutines_text(
    cluster: Cluster, sample_type: SampleType, limit: int | None, width: int | None
) -> list[str]:
    """`limit` stacks of each node."""
    total = sum(sum(node.weights[sample_type]) for node in cluster.nodes)
    lines = [common.heading(cluster, sample_type, total)]

    def amount(count: int) -> str:
        is_count = cluster.kind == "goroutine"
        return plural(count, "goroutine") if is_count else format_weight(count, sample_type.unit)

    for node in cluster.nodes:
        groups = group_by_stack(node, cluster.sites, sample_type)
        size = f"{amount(sum(node.weights[sample_type]))} in {plural(len(groups), 'stack')}"
        lines += ["", printable(f"node {node.name}: {size}")]
        for group in groups[:limit]:
            lines += ["", printable(f"{common.INDENT}{amount(group.count)}{_status(group)}")]
            lines += _label_lines(group, sample_type.unit, width) + _stack_lines(group, width)
        if limit and groups[limit:]:
            lines += ["", f"{common.INDENT}and {plural(len(groups) - limit, 'more stack')}"]
    return lines + common.missing(cluster, width)


def goroutines_json(cluster: Cluster, sample_type: SampleType, limit: int | None) -> dict[str, Any]:
    coverage = common.coverage_json(cluster, sample_type)
    for node, entry in zip(cluster.nodes, coverage["nodes"]):
        groups = group_by_stack(node, cluster.sites, sample_type)
        entry["groups"] = [_group_json(group) for group in groups[:limit]]
    return {**common.envelope(cluster, sample_type), **coverage}


def _group_json(group: Group) -> dict[str, Any]:
    return {
        "count": group.count,
        "states": sorted(group.states),
        "longest_wait_minutes": group.longest_wait,
        "created_by": sorted(group.created_by),
        "labels": [
            {"count": count, "labels": {tag.key: tag.value for tag in tags}}
            for tags, count in group.labels.most_common()
        ],
        "stack": [
            {"name": each.name, "file": each.file, "line": each.line} for each in group.frames
        ],
    }


def _status(group: Group) -> str:
    parts = [" or ".join(sorted(group.states))] if group.states else []
    if group.longest_wait:
        parts.append(f"{'up to ' if group.count > 1 else ''}{plural(group.longest_wait, 'minute')}")
    return f" [{', '.join(parts)}]" if parts else ""


def _label_lines(group: Group, unit: str, width: int | None) -> list[str]:
    """A terminal gets the largest sets; a pipe gets all, so that grep finds any label."""
    largest = group.labels.most_common(width and _LABEL_SETS)
    rows = [(format_weight(count, unit), f"with {_written(tags)}") for tags, count in largest]
    if others := len(group.labels) - len(largest):
        rest = sum(group.labels.values()) - sum(count for _, count in largest)
        rows.append((format_weight(rest, unit), f"with {plural(others, 'other set')} of labels"))
    return [2 * common.INDENT + line.replace("  with", " with", 1) for line in table(rows, [0])]


def _written(tags: Tags) -> str:
    pairs = ((tag.key, str(tag.value)) for tag in tags)
    return " ".join(
        f"{key}={shlex.quote(value) if ' ' in value else value}" for key, value in pairs
    )


def _stack_lines(group: Group, width: int | None) -> list[str]:
    runs = [(frame, len(list(same))) for frame, same in groupby(group.frames)]
    places = [
        printable(_place(frame, whole=width is None)) + (f" ({count:,} times)" if count > 1 else "")
        for frame, count in runs
    ]
    room = width and max(width - len(_MARGIN) - 2 - max(map(len, places), default=0), 30)
    names = [shorten(frame.name, room) for frame, _ in runs]
    column = min(max(map(len, names), default=0), _WIDEST_ALIGNED)
    lines = [f"{name:{column}}  {place}".rstrip() for name, place in zip(names, places)]
    lines += [f"created by {shorten(name, room)}" for name in sorted(group.created_by)]
    return [_MARGIN + line for line in lines or [NO_STACK]]


def _place(frame: StackFrame, whole: bool) -> str:
    file = frame.file if whole else "/".join(frame.file.split("/")[-2:])
    return f"{file}:{frame.line}" if file and frame.line else file
