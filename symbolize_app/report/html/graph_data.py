"""Packs one kind's nodes, samples and frames for `templates/report/js/data.js`, which draws them.

A pack is base64 of zlib of: a JSON header, a zero byte, and the columns that the header lists
as [name, array type, length]. A column is stored as byte planes, the lowest first: the high
bytes of neighbouring numbers are alike, and so compress far better side by side.
"""

from __future__ import annotations

import base64
import json
import sys
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, compress, count
from typing import NamedTuple, TypeVar

from symbolize_app.analysis.cluster import ALIKE, Cluster, accumulates
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.diagnosis import KindView
from symbolize_app.analysis.findings import Finding, Trend
from symbolize_app.analysis.findings.blocked import blocked_samples, captures_with_waits
from symbolize_app.analysis.goroutines import is_lock_delay
from symbolize_app.analysis.selection import file_problem, series_of
from symbolize_app.binary.frames import Function, Line
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import family
from symbolize_app.profile.own_code import OwnCode, package_of
from symbolize_app.profile.table import NO_STACK, Capture, Location, SampleType, Table
from symbolize_app.report.shorten import name_parts
from symbolize_app.report.source import Checkout
from symbolize_app.report.text import printable
from symbolize_app.report.wording import kind_title, utc_time
from symbolize_app.util.problems import describe, why_unnamed
from symbolize_app.util.units import plural

MAX_LOCATIONS = 4_000_000  # for one kind; at worst a location takes two bytes of the file
MAX_VALUES = 1_000_000  # for one kind: a sample has a stack and one value of each type
BLOCKED = SampleType("blocked goroutines", "count")
LOCK_DELAY = SampleType("lock delay", "nanoseconds")
_INLINED, _SHARED, _OWN = 1, 2, 4  # as in data.js
_CONTEXT = 2  # lines of source on each side of a sampled one
LEFT_OUT = "[callers left out]"
_CUT_DEPTH = 2  # LEFT_OUT and the leaf
_LEVEL = 3  # the last of zlib's fast levels

Header = dict[str, object]
Columns = dict[str, Sequence[int]]
_Item = TypeVar("_Item", bound=Hashable)


class Side(NamedTuple):
    """Holds the nodes that one flame graph draws. A diff has two sides, which share a table."""

    cluster: Cluster
    comparison: Comparison | None = None
    snapshots: Mapping[str, dict[int, Capture]] = {}  # by node, and by their numbers for --at
    all_snapshots: int = 0  # how many there were before thinning
    is_base: bool = False

    def series(self, node: Capture) -> dict[int, Capture]:
        return self.snapshots.get(node.node) or {1: node}

    def view_of(self, counted: SampleType) -> dict[str, str]:
        """Returns the URL parameter that selects this sample type, or {} if no node has it."""
        return {"type": counted.name} if counted in self.cluster.sample_types else {}


def side_of(view: KindView, findings: Sequence[Finding]) -> Side:
    """Picks the flame graph's profiles: each node's, snapshots in findings, and more that fit."""
    cluster = view.whole.with_nodes(list(_with_counted_samples(view)))
    current = {(node.node, node.path): node for node in cluster.nodes}
    figures = [f for lead in findings for sign in (lead, *lead.also) for f in sign.figures]
    needed = {c.path for f in figures if isinstance(f, Trend) for c in (f.first, f.last)}
    needed.update(node.path for node in cluster.nodes)
    series = {node: own for node, own in series_of(view.run, cluster.kind).items() if own[1:]}
    size = sum(len(c.stacks) * (1 + len(c.values)) for own in series.values() for c in own)
    by_node = {}
    for node, own in series.items():
        kept = max(2, int(len(own) * min(1, MAX_VALUES / (size or 1))))
        spaced = {round(step * (len(own) - 1) / (kept - 1)) for step in range(kept)}
        by_node[node] = {
            at + 1: current.get((node, capture.path), capture)
            for at, capture in enumerate(own)
            if at in spaced or capture.path in needed
        }
    return Side(cluster, view.comparison, by_node, sum(map(len, series.values())))


def _with_counted_samples(view: KindView) -> Iterator[Capture]:
    """Yields each node's profile, adding a sample type for blocked goroutines or lock delay."""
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
    """Encodes one kind's data for the page. With `run`, it first removes the hidden frames."""
    cluster = sides[0].cluster
    table, records = cluster.table, {record.path: record for record in run.profiles} if run else {}
    nodes = [node for side in sides for node in _nodes(side, records)]
    gaps = [(gap.node or "", side, describe(gap)) for side in sides for gap in side.cluster.absent]
    captures = [c for side in sides for n in side.cluster.nodes for c in side.series(n).values()]
    shown = run.hidden.cut(captures) if run else captures
    stacks, shortened = _stack_columns(table, shown)
    stacks |= _hidden_columns(table, captures, shown)
    locations = sorted({*stacks["stackTail"], *stacks["hiddenLocation"]})
    header, frames = _frame_columns(table, locations, own_code, checkout)
    label_sets = _numbered(chain.from_iterable(capture.labels for capture in captures))
    columns = {name: _narrowest(values) for name, values in (frames | stacks).items()}
    labels = (array("I", map(label_sets.__getitem__, capture.labels)) for capture in captures)
    columns["sampleLabels"] = _narrowest(*labels)
    measures = _numbered(measure for capture in captures for measure in capture.values)
    namesakes, types = Counter(measure.name for measure in measures), []
    for measure, index in measures.items():
        column = f"value{index}"
        values = (capture.values.get(measure, [0] * len(capture.stacks)) for capture in captures)
        columns[column] = _narrowest(*values)
        name = printable(measure.name if namesakes[measure.name] == 1 else "/".join(measure))
        lacking = [at for at, capture in enumerate(captures) if measure not in capture.values]
        types.append({"name": name, "unit": measure.unit, "column": column, "lacking": lacking})
    header.update(
        title=kind_title(cluster.kind),
        nodes=nodes,
        absent=[
            {"name": printable(name), "isBase": side.is_base, "reason": printable(reason)}
            for name, side, reason in gaps
        ],
        types=types,
        defaultType=measures[default],
        judgedTypes=[types[measures[default]]["name"], LOCK_DELAY.name],
        labelSets=[
            [(printable(key), printable(str(value))) for key, value, _ in table.label_sets[index]]
            for index in label_sets
        ],
        alikeLengths=ALIKE if accumulates(cluster.kind) else None,
        thinnedOut=list(_thinned_out(shortened, sides[0])),
    )
    return _pack(header, columns)


def _nodes(side: Side, records: Mapping[str, ProfileRecord]) -> Iterator[Header]:
    cluster = side.cluster
    indexes = _numbered(capture.node for capture in cluster.nodes)
    peers = side.comparison.peers if side.comparison else {}
    outliers = side.comparison.outliers if side.comparison else {}
    for current in cluster.nodes:
        series = side.series(current)
        choices = [choice for choice in cluster.choices if choice.node == current.node]
        yield {
            "name": printable(current.node),
            "isBase": side.is_base,
            "peers": [indexes[peer.node] for peer in peers.get(current.node, ())],
            "isUnusual": current.node in outliers,
            "current": [capture.path for capture in series.values()].index(current.path),
            "choices": [printable(f"{choice.path}: {describe(choice)}") for choice in choices],
            "captures": [_capture(*numbered, records) for numbered in series.items()],
        }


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


def _thinned_out(shortened: int, side: Side) -> Iterator[str]:
    if shortened:
        yield (
            f"To keep this file small, the {plural(shortened, 'lightest stack')} keep only their "
            f"leaf, under {LEFT_OUT}. Totals are exact, as are flat weights with libraries; "
            "others can be low. The top command has them all."
        )
    if (kept := sum(map(len, side.snapshots.values()))) < side.all_snapshots:
        yield (
            f"To keep this file small, it has {kept:,} of the {side.all_snapshots:,} "
            "snapshots, evenly spaced. top --over-time has them all."
        )


def _frame_columns(
    table: Table, locations: Sequence[int], own_code: OwnCode, checkout: Checkout | None
) -> tuple[Header, Columns]:
    """Encodes the locations' frames, outermost first, as string tables and arrays of numbers."""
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

    functions = _numbered(line.function for line in lines)
    names = _numbered(sorted({function.name for function in functions}))
    files = _numbered(sorted({function.filename for function in functions}))
    shown = list(map(printable, names))
    package_names = list(map(package_of, functions))
    packages = _numbered(package_names)
    header: Header = {
        "names": shown,
        "nameParts": list(map(name_parts, shown)),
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
            "note": file.note,
            "lines": {n: text for n in sorted(numbers) if (text := file.line(n)) is not None},
        }
        for path, numbers in wanted.items()
        if (file := checkout.file(path))
    }


def _stack_columns(table: Table, captures: Sequence[Capture]) -> tuple[Columns, int]:
    """Encodes the distinct stacks, root first, and in `sampleStack` each sample's stack number.

    It also returns how many stacks were cut down to their leaf to stay within MAX_LOCATIONS.
    A large dump has millions of stacks, so this uses arrays and not an object for each.
    """
    empty, cut = (
        table.stacks.add((table.add_location(Location((Line(Function(name)),))),))
        for name in (NO_STACK, LEFT_OUT)
    )
    typecode = table.stacks[cut].typecode
    is_used = bytearray(len(table.stacks))
    for capture in captures:
        for stack in capture.stacks:
            is_used[stack] = True
    stacks = array("I", compress(range(len(is_used)), is_used))
    is_light = _too_light(table, captures, stacks)

    cut_path = cache(lambda leaf: array(typecode, [*table.stacks[cut], leaf]).tobytes())
    paths = [
        cut_path(locations[0]) if is_light[stack] else locations[::-1].tobytes()
        for stack in stacks
        for locations in [table.stacks[stack] or table.stacks[empty]]
    ]
    ordered = {path: position for position, path in enumerate(sorted(set(paths)))}
    index_of = array("I", [0]) * len(table.stacks)
    for stack, path in zip(stacks, paths):
        index_of[stack] = ordered[path]
    del paths
    columns = _path_columns(ordered, typecode)
    sampled = chain.from_iterable(capture.stacks for capture in captures)
    columns["sampleStack"] = array("I", map(index_of.__getitem__, sampled))
    return columns, sum(is_light)


def _too_light(table: Table, captures: Sequence[Capture], stacks: Sequence[int]) -> bytearray:
    """Flags the lightest stacks, which must be cut to keep all within MAX_LOCATIONS locations."""
    is_light = bytearray(len(table.stacks))
    if sum(map(len, map(table.stacks.__getitem__, stacks))) <= MAX_LOCATIONS:
        return is_light
    shares = array("f", [0]) * len(table.stacks)
    for capture in captures:
        for weights in capture.values.values():
            total = sum(map(abs, weights)) or 1
            for stack, weight in zip(capture.stacks, weights):
                shares[stack] += abs(weight) / total

    room = MAX_LOCATIONS
    for stack in sorted(stacks, key=shares.__getitem__, reverse=True):
        depth = len(table.stacks[stack])
        room -= depth
        is_light[stack] = room < 0 and depth > _CUT_DEPTH
    return is_light


def _path_columns(ordered: Iterable[bytes], typecode: str) -> Columns:
    """Stores each stack as the length that it shares with the one before, and the rest."""
    sizes, prefixes, tails = array("I"), array("I"), array(typecode)
    width, previous = tails.itemsize, b""
    for path in ordered:
        common = min(len(previous), len(path))
        differing = int.from_bytes(previous[:common], "big") ^ int.from_bytes(path[:common], "big")
        prefix = (8 * common - differing.bit_length()) // (8 * width)
        sizes.append(len(path) // width)
        prefixes.append(prefix)
        tails.frombytes(path[prefix * width :])
        previous = path
    return {"stackSize": sizes, "stackPrefix": prefixes, "stackTail": tails}


def _hidden_columns(table: Table, wholes: Sequence[Capture], cuts: Sequence[Capture]) -> Columns:
    """Encodes each sample's hidden frames, since the page's Focus and Ignore filters match them.

    `sampleHidden` has the number of each sample's list of hidden locations. List 0 is empty.
    """
    numbers, of_samples = {b"": 0}, array("I")
    for whole, cut in zip(wholes, cuts):
        for stack, rest in zip(whole.stacks, cut.stacks):
            if stack == rest:
                of_samples.append(0)
                continue
            hidden = table.stacks[stack]
            del hidden[len(hidden) - len(table.stacks[rest]) + 1 :]  # the last may be cut in part
            of_samples.append(numbers.setdefault(hidden.tobytes(), len(numbers)))
    locations = array(table.stacks[0].typecode, b"".join(numbers))
    sizes = [len(packed) // locations.itemsize for packed in numbers]
    return {"sampleHidden": of_samples, "hiddenSize": sizes, "hiddenLocation": locations}


def _pack(header: Header, columns: Mapping[str, array[int] | array[float]]) -> str:
    listing = [(name, column.typecode, len(column)) for name, column in columns.items()]
    text = json.dumps({**header, "columns": listing}, separators=(",", ":"))
    deflater = zlib.compressobj(_LEVEL)
    parts = [deflater.compress(f"{text}\0".encode())]
    for column in columns.values():
        if sys.byteorder == "big":
            column.byteswap()
        raw, width = column.tobytes(), column.itemsize
        parts += [deflater.compress(raw[plane::width]) for plane in range(width)]
    return base64.b64encode(b"".join([*parts, deflater.flush()])).decode()


def _narrowest(*parts: Sequence[int]) -> array[int] | array[float]:
    """Concatenates integers into an array of the narrowest unsigned type, or else of doubles."""
    for typecode in "BHI":
        with suppress(OverflowError):
            return array(typecode, b"".join(array(typecode, part) for part in parts))
    return array("d", chain(*parts))


def _numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    """Numbers the distinct items in the order in which they first occur."""
    return dict(zip(dict.fromkeys(items), count()))
