"""What the script needs to draw one kind: its nodes, their captures, and the samples."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from symbolize_app.analysis import rates
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.gaps import file_problem
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.report.html.columns import Columns, Header, numbered, pack
from symbolize_app.report.html.frames import frame_columns
from symbolize_app.report.html.hidden import hidden_columns
from symbolize_app.report.html.snapshots import NO_SNAPSHOTS, Snapshots
from symbolize_app.report.html.stacks import LEFT_OUT, stack_columns
from symbolize_app.report.overview import kind_title, utc_time
from symbolize_app.report.source import Checkout
from symbolize_app.report.text import printable
from symbolize_app.report.wording import describe
from symbolize_app.util.units import plural


class Side(NamedTuple):
    """A cluster on the page. A diff has two, which share a table."""

    cluster: Cluster
    peers: Mapping[str, Sequence[Capture]]
    snapshots: Snapshots = NO_SNAPSHOTS
    is_base: bool = False


def graph_data(
    sides: Sequence[Side],
    default: SampleType,
    own_code: OwnCode,
    records: Sequence[ProfileRecord] = (),
    checkout: Checkout | None = None,
    cut: Callable[[Capture], Capture] = lambda capture: capture,
) -> str:
    """`cut` takes the hidden frames off a capture's stacks."""
    cluster = sides[0].cluster
    table, by_path = cluster.table, {each.path: each for each in records}
    nodes: list[Header] = []
    captures: list[Capture] = []
    for side in sides:
        for node, series in _nodes(side):
            listed = [_capture(*each, by_path) for each in series.items()]
            nodes.append({**node, "captures": listed})
            captures += series.values()

    shown = list(map(cut, captures))
    stacks, cut_off = stack_columns(table, shown), hidden_columns(table, captures, shown)
    locations = sorted({*stacks.columns["stackTail"], *cut_off["hiddenLocation"]})
    header, columns = frame_columns(table, locations, own_code, checkout)
    columns |= stacks.columns | cut_off
    label_sets = numbered(chain.from_iterable(each.labels for each in captures))
    types = numbered(each for capture in captures for each in capture.values)
    header.update(
        title=kind_title(cluster.kind),
        nodes=nodes,
        absent=[
            {
                "name": printable(e.node or ""),
                "isBase": side.is_base,
                "reason": printable(describe(e)),
            }
            for side in sides
            for e in side.cluster.absent
        ],
        types=list(_types(types, captures)),
        defaultType=types[default],
        labelSets=[
            [(printable(key), printable(str(value))) for key, value, _ in table.label_sets[each]]
            for each in label_sets
        ],
        alikeLengths=rates.ALIKE if rates.accumulates(cluster.kind) else None,
        thinnedOut=list(_thinned_out(stacks.shortened, sides[0].snapshots)),
    )
    return pack(header, columns | _sample_columns(captures, label_sets, types))


def _type_name(sample_type: SampleType, others: Sequence[SampleType]) -> str:
    """With its unit only where the name alone is ambiguous."""
    is_plain = Counter(each.name for each in others)[sample_type.name] <= 1
    return printable(sample_type.name if is_plain else "/".join(sample_type))


def _nodes(side: Side) -> Iterator[tuple[Header, dict[int, Capture]]]:
    cluster = side.cluster
    peers, indexes = side.peers, numbered(each.node for each in cluster.nodes)
    for current in cluster.nodes:
        series = side.snapshots.by_node.get(current.node) or {1: current}
        choices = [each for each in cluster.choices if each.node == current.node]
        node: Header = {
            "name": printable(current.node),
            "isBase": side.is_base,
            "peers": [
                indexes[each.node] for each in peers.get(current.node, ())
            ],  # among its side's
            "current": [each.path for each in series.values()].index(current.path),
            "choices": [printable(f"{each.path}: {describe(each)}") for each in choices],
        }
        yield node, series


def _capture(number: int, capture: Capture, records: Mapping[str, ProfileRecord]) -> Header:
    record = records.get(capture.path)
    problem = record and file_problem(record)
    time = capture.time_nanos
    return {
        "number": number,
        "samples": len(capture.stacks),
        "seconds": time / 1e9,
        "time": f"{utc_time(time):%Y-%m-%d %H:%M:%S}" if time >= 10**9 else "",
        "length": capture.duration_nanos,
        "status": record and record.status.value,
        "named": record and record.named_share,
        "problem": problem and printable(describe(problem)),
    }


def _types(types: Mapping[SampleType, int], captures: Sequence[Capture]) -> Iterator[Header]:
    for each, index in types.items():
        yield {
            "name": _type_name(each, list(types)),
            "unit": each.unit,
            "column": f"value{index}",
            "lacking": [at for at, capture in enumerate(captures) if each not in capture.values],
        }


def _sample_columns(
    captures: Sequence[Capture], label_sets: Mapping[int, int], types: Mapping[SampleType, int]
) -> Columns:
    labels = chain.from_iterable(each.labels for each in captures)
    columns: Columns = {"sampleLabels": array("I", map(label_sets.__getitem__, labels))}
    for each, index in types.items():
        values = (capture.values.get(each, repeat(0, len(capture.stacks))) for capture in captures)
        try:
            columns[f"value{index}"] = array("q", chain.from_iterable(values))
        except OverflowError:  # a sum or a change of unit can pass 64 bits
            columns[f"value{index}"] = [
                value for e in captures for value in e.values.get(each, [0] * len(e.stacks))
            ]
    return columns


def _thinned_out(shortened: int, snapshots: Snapshots) -> Iterator[str]:
    if shortened:
        yield (
            f"To keep this file small, the {plural(shortened, 'lightest stack')} keep only their "
            f"leaf, under {LEFT_OUT}. Totals are exact, as are flat weights with libraries; "
            "others can be low. The top command has them all."
        )
    if snapshots.kept < snapshots.total:
        yield (
            f"To keep this file small, it has {snapshots.kept:,} of the {snapshots.total:,} "
            "snapshots, evenly spaced. top --over-time has them all."
        )
