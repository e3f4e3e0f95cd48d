"""Builds the JSON of `top`, `merge`, `diff` and `goroutines`."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.cluster import Cluster, cores
from symbolize_app.analysis.diff import Diff, Pair
from symbolize_app.analysis.findings import Excess, Finding
from symbolize_app.analysis.goroutines import GoroutineGroup
from symbolize_app.analysis.top import History, Top, TopRow
from symbolize_app.profile.table import Capture, Place, SampleType
from symbolize_app.report.json import (
    SCHEMA,
    Json,
    fields_json,
    kind_json,
    place_json,
    problems_json,
)
from symbolize_app.report.json.findings import breakdown_json
from symbolize_app.report.source import Checkout
from symbolize_app.report.wording import utc_time
from symbolize_app.util.problems import why_unnamed

_CAUSES = 3


def cluster_json(cluster: Cluster, sample_type: SampleType) -> Json:
    return {**_envelope(cluster, sample_type), **_coverage(cluster, sample_type)}


def top_json(
    top: Top, outliers: Sequence[Finding], limit: int | None, sort: str, checkout: Checkout | None
) -> Json:
    def row_json(row: TopRow) -> Json:
        return {**_located(top, row.place), "flat": row.flat, "cumulative": row.cumulative}

    def cluster_row_json(row: TopRow) -> Json:
        place, (shared, unnamed) = row.place, top.marks
        reason = why_unnamed(unnamed[place]) if place in unnamed else None
        fields = {**row_json(row), "shared": place in shared, "unnamed": reason}
        file = checkout.file(place.file) if checkout else None
        code = file and fields_json(file, "path", "checksum") | {"text": file.line(place.line)}
        return {**fields, "source": code} if checkout else fields

    result = cluster_json(top.cluster, top.sample_type)
    for node in result["nodes"]:
        node["functions"] = list(map(row_json, top.by_node[node["node"]].rows(limit, sort)))
    return {
        **result,
        "by": top.by,
        "functions": list(map(cluster_row_json, top.overall.rows(limit, sort))),
        "outliers": [_outlier(top, finding) for finding in outliers],
    }


def history_json(history: History, limit: int | None) -> Json:
    """Returns the fields that a node gains under --over-time."""
    snapshots = [
        {"path": capture.path, "time": _time(capture), "total": total}
        for capture, total in zip(history.captures, history.totals)
    ]
    rows = [{**place_json(place), "flat": flat} for place, flat in history.flat.items()]
    return {"snapshots": snapshots, "over_time": rows[:limit]}


def diff_json(diff: Diff, breakdown: Sequence[Row], limit: int | None, sort: str) -> Json:
    sample_type = diff.new.sample_type
    sides = {
        "base": _coverage(diff.base.cluster, sample_type),
        "new": _coverage(diff.new.cluster, sample_type),
    }
    for own, taken in zip(sides.values(), diff.taken):
        for node, capture in zip(own["nodes"], taken.nodes):
            node["duration_nanos"] = capture.duration_nanos or None
    lists = {
        key: [{**entry, "side": side} for side, own in sides.items() for entry in own.pop(key)]
        for key in ("errors", "warnings")
    }
    functions = []
    for place, flat, cumulative in diff.changes(sort)[:limit]:
        located = _located(diff.new if place in diff.new.overall.cumulative else diff.base, place)
        functions.append({**located, "flat": _pair(flat), "cumulative": _pair(cumulative)})
    by_node = [
        {
            "node": change.node,
            **_pair(change.total),
            "against": "namesake" if change.has_namesake else "mean",
            "most_in": change.place and _located(diff.new, change.place),
        }
        for change in diff.by_node()
    ]
    return {
        **_envelope(diff.new.cluster, sample_type),
        "by": diff.new.by,
        "change": diff.total.change,
        "scaled_to_nanos": diff.scaled_to_nanos or None,
        "functions": functions,
        "breakdown": breakdown_json(breakdown),
        "by_node": by_node,
        **sides,
        **lists,
    }


def group_json(group: GoroutineGroup) -> Json:
    return {
        "count": group.count,
        "states": sorted(group.states),
        "longest_wait_minutes": group.longest_wait,
        "created_by": sorted(group.created_by),
        "labels": [
            {"count": count, "labels": {label.key: label.value for label in labels}}
            for labels, count in group.labels.most_common()
        ],
        "stack": [place._asdict() for place in group.stack],
    }


def _located(top: Top, place: Place) -> Json:
    return place_json(top.sources.get(place.name, place) if top.by == "function" else place)


def _envelope(cluster: Cluster, sample_type: SampleType) -> Json:
    return {
        "schema": SCHEMA,
        **kind_json(cluster.kind),
        "sample_type": sample_type.name,
        "unit": sample_type.unit,
    }


def _coverage(cluster: Cluster, sample_type: SampleType) -> Json:
    nodes = [
        {
            **fields_json(node, "node", "path"),
            "program": cluster.table.program_of(node) or None,
            "total": node.total(sample_type),
            "time": _time(node),
            "duration_nanos": node.duration_nanos or None,
            "cores": cores(node),
        }
        for node in cluster.nodes
    ]
    return {
        "total": sum(node.total(sample_type) for node in cluster.nodes),
        "nodes": nodes,
        "absent": [gap.node for gap in cluster.absent],
        "errors": problems_json(cluster.gaps),
        "warnings": [{**doubt, "node": None} for doubt in problems_json(cluster.doubts)],
    }


def _outlier(top: Top, finding: Finding) -> Json:
    """Describes an unusual node. Its `causes` are the rows that most exceed its peers' median."""
    (figures,) = finding.figures
    assert isinstance(figures, Excess)
    captures, nanos = {node.node: node for node in top.cluster.nodes}, figures.scaled_to_nanos

    def flat(node: str, place: Place) -> int:
        weight = top.by_node[node].flat.get(place, 0)
        return round(weight * nanos / captures[node].duration_nanos) if nanos and weight else weight

    rows = [
        (place, flat(figures.node, place), round(median(flat(p, place) for p in figures.baseline)))
        for place in top.by_node[figures.node].flat
    ]
    rows.sort(key=lambda row: row[2] - row[1])
    causes = [
        {**(place_json(at) if at.file else {"name": at.name}), "flat": weight, "median": usual}
        for at, weight, usual in rows[:_CAUSES]
        if weight - usual >= (rows[0][1] - rows[0][2]) / 10 and weight > usual
    ]
    return {
        "node": figures.node,
        "program": top.cluster.table.program_of(captures[figures.node]),
        "peers": len(figures.baseline) + 1,
        "total": figures.total,
        "median": figures.median_total,
        "causes": causes,
        "breakdown": breakdown_json(finding.breakdown),
        **({"scaled_to_nanos": nanos} if nanos else {}),
    }


def _time(capture: Capture) -> str | None:
    time = utc_time(capture.time_nanos).isoformat(timespec="milliseconds")
    return time.replace("+00:00", "Z") if capture.time_nanos else None


def _pair(pair: Pair) -> Json:
    return {**pair._asdict(), "change": pair.change}
