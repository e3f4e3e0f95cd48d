"""What the text and the JSON of every cluster command share."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from symbolize_app.analysis.model import Cluster, Node, SampleType
from symbolize_app.record import SCHEMA, NodeError
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import printable, table
from symbolize_app.report.weights import format_weight

INDENT = "  "
_NARROWEST_NAME = 30
_PROSE_WIDTH = 100


def terminal_width() -> int | None:
    """None for a pipe or a file, where names stay whole."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def heading(cluster: Cluster, sample_type: SampleType, total: int) -> str:
    """Like `heap (inuse_space): 1.5 GiB on 14 of 16 nodes`."""
    weight = format_weight(total, sample_type.unit)
    return printable(f"{subject(cluster, sample_type)}: {weight} on {cluster.coverage}")


def subject(cluster: Cluster, sample_type: SampleType) -> str:
    name, unit = sample_type
    measure = name if unit in ("bytes", "nanoseconds", "count", "") else f"{name} in {unit}"
    measured = measure if measure == cluster.kind else f"{cluster.kind} ({measure})"
    if cluster.kind == measure.removesuffix("s") == "goroutine":
        measured = "goroutines"
    return f"{measured} with {cluster.filtered_by}" if cluster.filtered_by else measured


def function_table(rows: Sequence[Sequence[str]], width: int | None) -> list[str]:
    """Indented columns of numbers, then a function's name in the room that is left."""
    numbers = table([row[:-1] for row in rows], right=range(len(rows[0])))
    used = max(map(len, numbers))
    room = width and max(width - used - 2 * len(INDENT), _NARROWEST_NAME)
    return [
        f"{INDENT}{line:{used}}{INDENT}{shorten(row[-1], room)}" for line, row in zip(numbers, rows)
    ]


def wrapped(text: str, width: int | None, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width or _PROSE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + 2 * INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )


def missing(cluster: Cluster, width: int | None, side: str = "") -> list[str]:
    """The sections that name what is not counted, each after a blank line."""
    lines = []
    for title, errors in (("Absent", cluster.absent), ("Incomplete", cluster.caveats)):
        if errors:
            lines += ["", f"{title} in {side}" if side else title, *node_error_lines(errors, width)]
    return lines


def node_title(name: str) -> str:
    """A node that is only a number is called one."""
    return f"node {name}" if name.isdigit() else name


def node_error_lines(errors: Sequence[NodeError], width: int | None) -> list[str]:
    return error_lines([replace(e, node=e.node and node_title(e.node)) for e in errors], width)


def error_lines(errors: Sequence[NodeError], width: int | None) -> list[str]:
    """Those with the same message share a line."""
    nodes: dict[str, list[str]] = {}
    for error in errors:
        nodes.setdefault(error.message, []).extend([error.node] if error.node else [])
    texts = (f"{', '.join(names)}: {text}" if names else text for text, names in nodes.items())
    return [line for text in texts for line in wrapped(text, width, INDENT)]


def envelope(cluster: Cluster, sample_type: SampleType) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "kind": cluster.kind,
        "sample_type": sample_type.name,
        "unit": sample_type.unit,
    }


def coverage_json(cluster: Cluster, sample_type: SampleType) -> dict[str, Any]:
    nodes = [_node_json(node, sample_type) for node in cluster.nodes]
    return {
        "total": sum(node["total"] for node in nodes),
        "nodes": nodes,
        "absent": [error.node for error in cluster.absent],
        "errors": [asdict(error) for error in cluster.errors],
    }


def _node_json(node: Node, sample_type: SampleType) -> dict[str, Any]:
    return {
        "node": node.name,
        "program": node.program or None,
        "path": node.source.path,
        "total": sum(node.weights[sample_type]),
    }
