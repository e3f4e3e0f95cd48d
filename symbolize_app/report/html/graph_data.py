"""Gathers what the script needs to draw one kind: its nodes, samples and frames."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

from symbolize_app.analysis.cluster import ALIKE, Cluster, accumulates
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.diagnosis import KindView
from symbolize_app.analysis.findings.blocked import blocked_samples, captures_with_waits
from symbolize_app.analysis.findings.finding import Finding, Trend
from symbolize_app.analysis.goroutines import is_lock_delay
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import package_of
from symbolize_app.analysis.selection import file_problem, series_of
from symbolize_app.binary.frames import Line
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture, SampleType, Table
from symbolize_app.report.html.columns import (
    LEFT_OUT,
    Columns,
    Header,
    hidden_columns,
    numbered,
    pack,
    stack_columns,
)
from symbolize_app.report.overview import kind_title, utc_time
from symbolize_app.report.shorten import name_parts
from symbolize_app.report.source import CHECKSUM_NOTES, Checkout
from symbolize_app.report.text import printable
from symbolize_app.util.problems import describe, why_unnamed
from symbolize_app.util.units import plural

MAX_VALUES = 1_000_000  # for one kind: a sample has a stack and one value of each type
BLOCKED = SampleType("blocked goroutines", "count")
LOCK_DELAY = SampleType("lock delay", "nanoseconds")
_INLINED, _SHARED, _OWN = 1, 2, 4  # as in data.js
_CONTEXT = 2  # lines of source on each side of a sampled one


class Snapshots(NamedTuple):
    by_node: dict[str, dict[int, Capture]]  # by their numbers for --at, which start at 1
    total: int  # before thinning


class Side(NamedTuple):
    """A cluster on the page. A diff has two, which share a table."""

    cluster: Cluster
    comparison: Comparison | None = None
    snapshots: Snapshots = Snapshots({}, 0)
    is_base: bool = False

    def view_of(self, counted: SampleType) -> dict[str, str]:
        """Returns the field of view.js that shows one of the added sample types, if it is here."""
        return {"type": counted.name} if counted in self.cluster.sample_types else {}


def side_of(view: KindView, findings: Sequence[Finding]) -> Side:
    """Keeps evenly spaced snapshots within MAX_VALUES, and all that a finding speaks of."""
    cluster = view.whole.with_nodes(list(_with_counted_samples(view)))
    current = {(node.node, node.path): node for node in cluster.nodes}
    figures = [f for lead in findings for sign in (lead, *lead.also) for f in sign.figures]
    needed = {c.path for f in figures if isinstance(f, Trend) for c in (f.first, f.last)}
    needed.update(node.path for node in cluster.nodes)
    series = {node: own for node, own in series_of(view.run, cluster.kind).items() if own[1:]}
    size = sum(len(c.stacks) * (1 + len(c.values)) for own in series.values() for c in own)
    by_node = {}
    for node, own in series.items():
        count = max(2, int(len(own) * min(1, MAX_VALUES / (size or 1))))
        spaced = {round(step * (len(own) - 1) / (count - 1)) for step in range(count)}
        by_node[node] = {
            at + 1: current.get((node, capture.path), capture)
            for at, capture in enumerate(own)
            if at in spaced or capture.path in needed
        }
    return Side(cluster, view.comparison, Snapshots(by_node, sum(map(len, series.values()))))


def _with_counted_samples(view: KindView) -> Iterator[Capture]:
    """Where findings count only some samples, gives each node a sample type that has just those."""
    table, kind, measure = view.run.table, view.whole.kind, view.comparison.sample_type
    waiting = {
        capture.node: blocked_samples(view.run, capture)
        for capture in captures_with_waits(view.run, view.whole)
    }
    is_any_blocked = any(capture.stacks for capture in waiting.values())
    for node in view.whole.nodes:
        values = dict(node.values)
        if is_any_blocked and (more := waiting.get(node.node)):
            # They may come from another file than the node's, so they are further samples.
            counts = more.values[more.default_type or min(more.values)]
            values = {name: [*column, *[0] * len(counts)] for name, column in values.items()}
            values[BLOCKED] = [*[0] * len(node.stacks), *counts]
            stacks, labels = [*node.stacks, *more.stacks], [*node.labels, *more.labels]
            node = replace(node, stacks=stacks, labels=labels)
        elif family(kind) == "contention" and measure.unit == LOCK_DELAY.unit and measure in values:
            delays = zip(node.stacks, values[measure])
            values[LOCK_DELAY] = [delay * is_lock_delay(table, stack) for stack, delay in delays]
        yield replace(node, values=values)


def packed_graph(
    sides: Sequence[Side],
    default: SampleType,
    own_code: OwnCode,
    run: Run | None = None,
    checkout: Checkout | None = None,
) -> str:
    """Returns one kind's pack. With `run`, its hidden frames are taken off the stacks."""
    cluster = sides[0].cluster
    table, by_path = cluster.table, {record.path: record for record in run.profiles} if run else {}
    nodes: list[Header] = []
    captures: list[Capture] = []
    for side in sides:
        for node, series in _nodes(side):
            listed = [_capture(*entry, by_path) for entry in series.items()]
            nodes.append({**node, "captures": listed})
            captures += series.values()

    shown = run.hidden.cut(captures) if run else captures
    stacks, cut_off = stack_columns(table, shown), hidden_columns(table, captures, shown)
    locations = sorted({*stacks.columns["stackTail"], *cut_off["hiddenLocation"]})
    header, columns = frame_columns(table, locations, own_code, checkout)
    columns |= stacks.columns | cut_off
    label_sets = numbered(chain.from_iterable(capture.labels for capture in captures))
    types = numbered(measure for capture in captures for measure in capture.values)
    header.update(
        title=kind_title(cluster.kind),
        nodes=nodes,
        absent=[
            {
                "name": printable(gap.node or ""),
                "isBase": side.is_base,
                "reason": printable(describe(gap)),
            }
            for side in sides
            for gap in side.cluster.absent
        ],
        types=list(_types(types, captures)),
        defaultType=types[default],
        judgedTypes=[_type_name(default, list(types)), LOCK_DELAY.name],
        labelSets=[
            [(printable(key), printable(str(value))) for key, value, _ in table.label_sets[labels]]
            for labels in label_sets
        ],
        alikeLengths=ALIKE if accumulates(cluster.kind) else None,
        thinnedOut=list(_thinned_out(stacks.shortened, sides[0].snapshots)),
    )
    return pack(header, columns | _sample_columns(captures, label_sets, types))


def _type_name(sample_type: SampleType, others: Sequence[SampleType]) -> str:
    """Adds the unit only where two sample types share a name."""
    is_plain = Counter(other.name for other in others)[sample_type.name] <= 1
    return printable(sample_type.name if is_plain else "/".join(sample_type))


def _nodes(side: Side) -> Iterator[tuple[Header, dict[int, Capture]]]:
    cluster = side.cluster
    indexes = numbered(capture.node for capture in cluster.nodes)
    peers, outliers = (
        (side.comparison.peers, side.comparison.outliers) if side.comparison else ({}, {})
    )
    for current in cluster.nodes:
        series = side.snapshots.by_node.get(current.node) or {1: current}
        choices = [choice for choice in cluster.choices if choice.node == current.node]
        node: Header = {
            "name": printable(current.node),
            "isBase": side.is_base,
            "peers": [indexes[peer.node] for peer in peers.get(current.node, ())],
            "isUnusual": current.node in outliers,
            "current": [capture.path for capture in series.values()].index(current.path),
            "choices": [printable(f"{choice.path}: {describe(choice)}") for choice in choices],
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
    for measure, index in types.items():
        yield {
            "name": _type_name(measure, list(types)),
            "unit": measure.unit,
            "column": f"value{index}",
            "lacking": [at for at, capture in enumerate(captures) if measure not in capture.values],
        }


def _sample_columns(
    captures: Sequence[Capture], label_sets: Mapping[int, int], types: Mapping[SampleType, int]
) -> Columns:
    labels = chain.from_iterable(capture.labels for capture in captures)
    columns: Columns = {"sampleLabels": array("I", map(label_sets.__getitem__, labels))}
    for measure, index in types.items():
        values = (
            capture.values.get(measure, repeat(0, len(capture.stacks))) for capture in captures
        )
        try:
            columns[f"value{index}"] = array("q", chain.from_iterable(values))
        except OverflowError:  # a sum or a change of unit can pass 64 bits
            columns[f"value{index}"] = [
                value for c in captures for value in c.values.get(measure, [0] * len(c.stacks))
            ]
    return columns


def _thinned_out(shortened: int, snapshots: Snapshots) -> Iterator[str]:
    if shortened:
        yield (
            f"To keep this file small, the {plural(shortened, 'lightest stack')} keep only their "
            f"leaf, under {LEFT_OUT}. Totals are exact, as are flat weights with libraries; "
            "others can be low. The top command has them all."
        )
    if (kept := sum(map(len, snapshots.by_node.values()))) < snapshots.total:
        yield (
            f"To keep this file small, it has {kept:,} of the {snapshots.total:,} "
            "snapshots, evenly spaced. top --over-time has them all."
        )


def frame_columns(
    table: Table, locations: Sequence[int], own_code: OwnCode, checkout: Checkout | None
) -> tuple[Header, Columns]:
    """Returns the locations' frames, outermost first. A location keeps its index in the table."""
    sizes, mappings = [0] * len(table.locations), [0] * len(table.locations)
    lines: list[Line] = []
    flags: list[int] = []
    unnamed = {}
    for index in locations:
        location, own = table.locations[index], table.lines_at(index)
        sizes[index], mappings[index] = len(own), location.mapping
        lines += own[::-1]
        marks = chain([_SHARED * location.is_folded], [_INLINED] * (len(own) - 1))
        flags += [mark | _OWN * is_own for mark, is_own in zip(marks, own_code.flags(index)[::-1])]
        if not location.lines:
            unnamed[own[0].function.name] = location.problem

    functions = numbered(line.function for line in lines)
    names = numbered(sorted({function.name for function in functions}))
    files = numbered(sorted({function.filename for function in functions}))
    package_names = list(map(package_of, functions))
    packages = numbered(package_names)
    header: Header = {
        "names": list(map(printable, names)),
        "nameParts": [name_parts(printable(name)) for name in names],
        "files": list(map(printable, files)),
        "packages": list(map(printable, packages)),
        "mappings": [(printable(m.path), printable(m.binary)) for m in table.mappings],
        "reasons": {names[name]: printable(why_unnamed(why)) for name, why in unnamed.items()},
        "sources": checkout and _sources(checkout, lines, files),
    }
    return header, {
        "locationSize": sizes,
        "locationMapping": mappings,
        "frameFunction": [functions[line.function] for line in lines],
        "frameLine": [line.line for line in lines],
        "frameFlags": flags,
        "functionName": [names[function.name] for function in functions],
        "functionFile": [files[function.filename] for function in functions],
        "functionPackage": [packages[name] for name in package_names],
    }


def _sources(checkout: Checkout, lines: Iterable[Line], files: dict[str, int]) -> dict[int, Header]:
    """Returns, for each file, the text of the sampled lines and of those around them."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for function, line, _ in lines:
        if line:
            wanted[function.filename].update(range(line - _CONTEXT, line + _CONTEXT + 1))
    return {
        files[path]: {
            "path": printable(file.path),
            "note": CHECKSUM_NOTES[file.checksum],
            "lines": {n: text for n in sorted(numbers) if (text := file.line(n)) is not None},
        }
        for path, numbers in wanted.items()
        if (file := checkout.file(path))
    }
