"""Adds up flat and cumulative weights by place, for the cluster, for each node, and over time."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.binary.frames import Function
from symbolize_app.profile.own_code import package_of
from symbolize_app.profile.table import NO_STACK, Capture, Place, SampleType, Table, line_place
from symbolize_app.util.ordering import sums_by_key
from symbolize_app.util.problems import Problem, UsageError

GROUPINGS = ("function", "line", "file", "package")


class Places(dict[int, tuple[int, ...]]):
    """Maps a location to the function, line, file or package of each frame, innermost first.

    The values are indexes into `found`.
    """

    def __init__(self, table: Table, by: str) -> None:
        self.table, self.by, self.found = table, by, list[Place]()
        self.index, self._index_of_frame = cache(self._add), cache(self._add_frame)

    def __missing__(self, index: int) -> tuple[int, ...]:
        location, is_by_line = self.table.locations[index], self.by == "line"
        indexes = [
            self._index_of_frame(function, line if is_by_line else 0, location.mapping)
            for function, line, _ in location.lines
        ]
        self[index] = tuple(indexes or [self.index(line_place(self.table.lines_at(index)[0]))])
        return self[index]

    def _add(self, place: Place) -> int:
        self.found.append(place)
        return len(self.found) - 1

    def _add_frame(self, function: Function, line: int, mapping: int) -> int:
        if self.by == "file":
            return self.index(Place(function.filename or "[no file]", function.filename))
        if self.by == "package":  # a C function's package is its binary
            binary = self.table.mappings[mapping].binary
            return self.index(Place(package_of(function) or binary or "[no package]"))
        return self.index(
            Place(function.name, function.filename if self.by == "line" else "", line)
        )


class TopRow(NamedTuple):
    place: Place
    flat: int
    cumulative: int


@dataclass(frozen=True)
class Weights:
    """Adds up the samples of one or more nodes by place. The flat weights add up to `total`."""

    places: Places
    nodes: Sequence[Capture]
    sample_type: SampleType

    @cached_property
    def total(self) -> int:
        return sum(node.total(self.sample_type) for node in self.nodes)

    @cached_property
    def magnitude(self) -> int:
        """Returns the sum that percentages are of. A diff's negative samples count as positive."""
        return sum(sum(map(abs, node.values[self.sample_type])) for node in self.nodes)

    @cached_property
    def flat(self) -> dict[Place, int]:
        places, sums = self.places, defaultdict[int, int](int)
        for stack, weight in self.by_stack():
            leaf = places.table.stacks.leaf(stack)
            sums[places.index(Place(NO_STACK)) if leaf is None else places[leaf][0]] += weight
        return {places.found[index]: weight for index, weight in sums.items()}

    @cached_property
    def cumulative(self) -> dict[Place, int]:
        """Returns the weight of the stacks that pass through each place. Recursion counts once."""
        return self._cumulative(None)

    def rows(self, limit: int | None, sort: str) -> list[TopRow]:
        """Returns up to `limit` rows with any weight, largest first by `sort`: "flat" or "cum"."""
        heaviest = heapq.nlargest(limit or 0, filter(None, map(abs, self.flat.values())))
        if sort == "flat" and len(heaviest) == limit:  # only these few need the costly weight
            wanted = [place for place, flat in self.flat.items() if abs(flat) >= heaviest[-1]]
            cumulative = self._cumulative(wanted)
        else:
            cumulative = self.cumulative
        rows = (TopRow(place, self.flat.get(place, 0), sum_) for place, sum_ in cumulative.items())
        shown = (row for row in rows if row.flat or row.cumulative)
        return sorted(shown, key=lambda row: rank(sort, *row))[:limit]

    def _cumulative(self, wanted: list[Place] | None) -> dict[Place, int]:
        """Returns the cumulative weight of the wanted places, or with None that of every place."""
        places, stacks, sums = self.places, self.places.table.stacks, defaultdict[int, int](int)
        indexes = set(map(places.index, wanted or ()))
        locations = range(len(places.table.locations) if wanted else 0)
        only = {at: found for at in locations if (found := indexes.intersection(places[at]))}
        places_at = only.__getitem__ if wanted else places.__getitem__
        wanted_in = set(only).intersection if wanted else iter
        for stack, weight in self.by_stack():
            for index in set[int]().union(*map(places_at, wanted_in(stacks[stack]))):
                sums[index] += weight
        empty = {place: weight for place, weight in self.flat.items() if place.name == NO_STACK}
        return {places.found[index]: weight for index, weight in sums.items()} | empty

    def by_stack(self) -> Iterator[tuple[int, int]]:
        """Yields each node's stacks with their weights. They are not cached, to save memory."""
        return chain.from_iterable(node.weights(self.sample_type).items() for node in self.nodes)


def rank(sort: str, place: Place, flat: int, cumulative: int) -> tuple[int, int, Place]:
    """Returns a sort key that puts the largest absolute `sort` weight first."""
    first, second = (flat, cumulative) if sort == "flat" else (cumulative, flat)
    return -abs(first), -abs(second), place


class Marks(NamedTuple):
    """Lists the places that need a footnote in `top`: those linker-folded, and those unnamed."""

    shared: set[Place]  # the linker folded them with other functions
    unnamed: dict[Place, Problem | None]  # they stand for a binary's unnamed code, with the reason


class Top:
    """Holds the weights of a cluster and of each node. Hide and filter the frames beforehand."""

    def __init__(self, cluster: Cluster, sample_type: SampleType, by: str = "function") -> None:
        self.cluster, self.sample_type, self.by = cluster.having(sample_type), sample_type, by
        places, nodes = Places(cluster.table, by), self.cluster.nodes
        self.overall = Weights(places, nodes, sample_type)
        self.by_node = {node.node: Weights(places, [node], sample_type) for node in nodes}

    @cached_property
    def marks(self) -> Marks:
        marks, places = Marks(set(), {}), self.overall.places
        for index, location in enumerate(self.cluster.table.locations):
            if not location.lines or location.is_folded:
                outermost = places.found[places[index][-1]]
                if not location.lines and not marks.unnamed.get(outermost):
                    marks.unnamed[outermost] = location.problem
                elif location.lines and self.by in ("function", "line"):
                    marks.shared.add(outermost)
        return marks

    @cached_property
    def sources(self) -> dict[str, Place]:
        """Maps a function's name to its heaviest line, or to its file if it is never a leaf."""
        table = self.cluster.table
        lines = sums_by_key(
            (line_place(table.lines_at(leaf)[0]), abs(weight))
            for stack, weight in self.overall.by_stack()
            if (leaf := table.stacks.leaf(stack)) is not None
        )
        used = table.stacks.locations_in(s for node in self.cluster.nodes for s in node.stacks)
        functions = sorted({line.function for at in used for line in table.locations[at].lines})
        files = {function.name: Place(function.name, function.filename) for function in functions}
        return files | {place.name: place for place in sorted(lines, key=lines.__getitem__)}


_DAY = 86_400 * 10**9
_TIME = re.compile(
    r"(?:(\d{4})-(\d\d)-(\d\d)(?:[T ]|$))?(?:(\d\d?)[:_](\d\d)(?:[:_]([0-5]\d(?:\.\d+)?))?)?"
    r" ?(?:Z|UTC|([+-])(\d\d):?(\d\d))?"
)


class Moment(NamedTuple):
    """Holds the value of --at: a time, or a position among each node's snapshots."""

    position: int | None = None  # as a Python index
    nanos: int = 0  # since the epoch; since midnight UTC where there is no date
    has_date: bool = True

    def pick(self, series: Sequence[Capture]) -> Capture:
        """Returns the nearest snapshot. Raises `UsageError` if a time cannot choose among them."""
        if self.position is not None:
            return series[max(-len(series), min(self.position, len(series) - 1))]
        timed = [capture for capture in series if capture.time_nanos]
        if not timed and len(series) > 1:
            raise UsageError(
                f"the snapshots of {series[0].node} have no times; "
                f"choose one as first, last or a number from 1 to {len(series)}"
            )
        return min(reversed(timed or series), key=self._distance)

    def _distance(self, capture: Capture) -> int:
        ahead = capture.time_nanos - self.nanos
        return abs(ahead) if self.has_date else min(ahead % _DAY, -ahead % _DAY)


class History(NamedTuple):
    """Holds one node's totals and flat weights in each of its snapshots."""

    captures: list[Capture]
    totals: list[int]
    flat: dict[Place, list[int]]  # the largest change from first to last comes first


def parse_moment(written: str) -> Moment:
    """Parses the value of --at, or raises `ValueError`."""
    if written in ("first", "last"):
        return Moment(0 if written == "first" else -1)
    if re.fullmatch(r"-?[1-9][0-9]{0,5}", written):
        return Moment(int(written) - (int(written) > 0))
    match = _TIME.fullmatch(written)
    if not match or not (match[1] or match[4]):
        raise ValueError(
            f"{written!r} is not a time; write 2026-01-02T03:04, 03:04 (UTC), first, last or N"
        )
    year, month, day, hour, minute, second, sign, *zone = match.groups("")
    date = (int(year), int(month), int(day)) if year else (1970, 1, 1)
    time = datetime(*date, int(hour or 0), int(minute or 0), tzinfo=timezone.utc)
    offset = timedelta(hours=int(zone[0]), minutes=int(zone[1])) if sign else timedelta()
    seconds = time.timestamp() + (offset if sign == "-" else -offset).total_seconds()
    return Moment(None, int(seconds) * 10**9 + int(float(second or 0) * 1e9), bool(year))


def history(table: Table, series: Sequence[Capture], sample_type: SampleType, by: str) -> History:
    """Returns the weights in each snapshot that has the sample type. It hides no frames."""
    captures = [capture for capture in series if sample_type in capture.values]
    places = Places(table, by)
    flats = [Weights(places, [capture], sample_type).flat for capture in captures]
    rows = {place: [flat.get(place, 0) for flat in flats] for place in set[Place]().union(*flats)}
    ranked = sorted(rows, key=lambda at: (-abs(rows[at][-1] - rows[at][0]), -max(rows[at]), at))
    totals = [capture.total(sample_type) for capture in captures]
    return History(captures, totals, {place: rows[place] for place in ranked})
