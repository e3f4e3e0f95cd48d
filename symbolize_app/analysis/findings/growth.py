"""Finds weight that keeps rising over a node's snapshots, and is no warm-up, sawtooth or noise."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import fmean, median
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.compare import TOTAL, Comparison, Weighed
from symbolize_app.analysis.findings import Finding, FindingType, Trend

LEAST_SNAPSHOTS = 3
_MOST_SNAPSHOTS = 32  # of a longer series, that many evenly spaced ones show the trend
_LEAST_SHARE = 0.05  # of the node's total
# The part of its slope that a rise must keep in its last third. The end of any warm-up that slows
# gradually looks nearly straight, so a window that starts late must keep more.
_KEPT, _KEPT_IN_LATE_WINDOW = 0.5, 0.8
_DEVIATIONS = 2.5
_AHEAD = 1.5  # where most peers have levelled off, a node needs this many times their weight


def growth_findings(comparison: Comparison) -> Iterator[Finding]:
    """Yields a finding for each node whose heap or goroutines keep growing."""
    for group in comparison.peer_groups if comparison.is_judged else ():
        every = (comparison.series.get(node.node, []) for node in group)
        nodes = [_Growth(comparison, series) for series in every if len(series) >= LEAST_SNAPSHOTS]
        found = {node: finding for node in nodes if (finding := node.finding())}
        # One node's snapshots are noisy, so the peers that rose in the same function get a vote.
        for function in dict.fromkeys(map(_function_of, found.values())):
            risen = [node for node in nodes if node.has_risen(function)]
            others = [node for node in risen if node not in found]
            rising = [node for node in others if node.series(function).is_rising(_KEPT)]
            if 2 * (len(others) - len(rising)) <= len(risen):
                sure = [node for node in rising if node.series(function).has_slope(_DEVIATIONS)]
                found.update({node: node.finding_at({function: 0}) for node in sure})
                continue
            level = median(node.series(function).weights[-1] for node in others)
            for node in risen:  # most have levelled off, and one warm-up of many passes by chance
                is_here = node in found and _function_of(found[node]) == function
                if is_here and node.series(function).weights[-1] < _AHEAD * level:
                    del found[node]
        yield from found.values()


def _function_of(finding: Finding) -> int:
    return next((row.function for row in finding.breakdown if row.place == finding.place), TOTAL)


class _Growth:
    """Looks for a steady rise in one node's snapshots."""

    def __init__(self, comparison: Comparison, snapshots: Sequence[Weighed]) -> None:
        self._comparison, self._snapshots, self._last = comparison, snapshots, snapshots[-1]
        least, self._large = comparison.tolerance(self._last.capture)
        self._least = max(least, _LEAST_SHARE * self._last.total)
        count = min(len(snapshots), _MOST_SNAPSHOTS)
        self._indexes = [step * (len(snapshots) - 1) // (count - 1) for step in range(count)]
        nanos = [snapshots[at].time_nanos - snapshots[0].time_nanos for at in self._indexes]
        self._times = nanos if _is_timed(snapshots) else self._indexes

    def finding(self) -> Finding | None:
        starts = self._rising() if self._last.total >= self._least else {}
        if not starts:
            return None
        finding = self.finding_at(starts)
        # A leak's callers may also hold a cache that warmed up or a buffer that happens to be full.
        rows = [row for row in finding.breakdown if self._comparison.frames.is_own[row.function]]
        rows = [row for row in rows if row.weight >= self._least]
        stalled = {row for row in rows if not self.series(row.function).is_rising(_KEPT)}
        if not stalled:
            return finding
        leaks = {}
        for row in rows:
            # The row rises steadily itself, or a helper under it does.
            held = [row, *_rows_under(rows, row)]
            firsts = [starts[r.function] for r in held if r.function in starts]
            if firsts and not row.is_shared and stalled.isdisjoint(held):
                leaks[row.function] = firsts[0]
        return self.finding_at(leaks) if leaks else None

    def has_risen(self, number: int) -> bool:
        weights = self.series(number).weights
        return weights[-1] - weights[0] >= self._least

    def _rising(self) -> dict[int, int]:
        """Maps the number of each growing function or line to the snapshot its rise starts at."""
        firsts = (self._indexes[start] for start in _window_starts(len(self._indexes)))
        earlier = [self._snapshots[first].through for first in firsts]
        starts = {}
        for number, weight in zip(self._last.through.numbers, self._last.through.weights):
            if weight - min(through[number] for through in earlier) >= self._least:
                series = self.series(number)
                start = start_of_rise(series, self._least, self._comparison.quantum)
                # A small rise counts only in own code, and only where it adds half as much again.
                is_own = number != TOTAL and self._comparison.frames.is_own[number]
                before = series.weights[start or 0]
                needed = min(before / 2, self._large) if is_own else self._large
                if start is not None and weight - before >= needed:
                    starts[number] = self._indexes[start]
        return starts

    def series(self, number: int) -> Series:
        return Series(self._times, [self._snapshots[at].through[number] for at in self._indexes])

    def finding_at(self, starts: Mapping[int, int]) -> Finding:
        comparison, window = self._comparison, self._snapshots[min(starts.values()) :]
        first, last = window[0], window[-1]
        finding, locations = comparison.explained(FindingType.GROWTH, last, [first], starts)
        trend = Trend(
            last.node,
            first.capture,
            last.capture,
            len(window),
            first.weights_at(locations)[0],
            last.weights_at(locations)[0],
            round(first.total),
            round(last.total),
            last.time_nanos - first.time_nanos if _is_timed(window) else 0,
        )
        rise = last.total - first.total if finding.is_total else trend.after - trend.before
        return replace(finding, figures=(trend,), severity=rise / self._large)


def _rows_under(rows: list[Row], above: Row) -> Iterator[Row]:
    return takewhile(lambda row: row.depth > above.depth, rows[rows.index(above) + 1 :])


def _is_timed(series: Sequence[Weighed]) -> bool:
    nanos = [snapshot.time_nanos for snapshot in series]
    return all(0 < before < after for before, after in zip(nanos, nanos[1:]))


class Series(NamedTuple):
    times: Sequence[float]  # increasing
    weights: Sequence[float]

    def since(self, start: int) -> Series:
        return Series(self.times[start:], self.weights[start:])

    @property
    def slope(self) -> float:
        """Returns the slope of the least-squares line."""
        middle = fmean(self.times)
        return sum((time - middle) * weight for time, weight in zip(*self)) / self.time_spread**2

    @property
    def last_third(self) -> Series:
        return self.since(-max(len(self.weights) // 3 + 1, LEAST_SNAPSHOTS))

    def is_rising(self, kept: float) -> bool:
        """Says whether the last third's slope is at least `kept` times that of the whole series."""
        return self.last_third.slope >= kept * self.slope

    def has_slope(self, errors: float) -> bool:
        """Says whether the slope is at least that many of its standard errors."""
        return self.slope >= errors * self.scatter / self.time_spread

    @property
    def scatter(self) -> float:
        """Returns the weights' standard deviation around the least-squares line."""
        slope, time, weight = self.slope, fmean(self.times), fmean(self.weights)
        squares = sum((w - weight - slope * (t - time)) ** 2 for t, w in zip(*self))
        return math.sqrt(squares / (len(self.times) - 2))

    @property
    def time_spread(self) -> float:
        """Returns sqrt(sum((time - mean time) ** 2)), the divisor in the slope's standard error."""
        middle = fmean(self.times)
        return math.sqrt(sum((time - middle) ** 2 for time in self.times))


def start_of_rise(series: Series, least: float, quantum: float) -> int | None:
    """Returns where a steady rise of `least` starts, or None. `quantum` is one sample's weight."""
    for start in _window_starts(len(series.times)):
        window = series.since(start)
        first, last, half = window.weights[0], window.weights[-1], len(window.weights) // 2
        by_sampling = _DEVIATIONS * math.sqrt(quantum * (abs(first) + abs(last)))
        if (
            last - first >= max(least, by_sampling)
            and _is_steady(window)
            # A sawtooth's last tooth ends where the others did.
            and max(series.weights[-half:]) - max(series.weights[:-half]) >= (last - first) / 8
            and _still_rises(window, _KEPT_IN_LATE_WINDOW if start else _KEPT, quantum)
        ):
            return start
    return None


def _window_starts(count: int) -> list[int]:
    """Returns 0, and the starts of the last half and quarter if they hold five points or more."""
    return [0, *(start for start in (count // 2, 3 * count // 4) if count - start >= 5)]


def _is_steady(series: Series) -> bool:
    """Says whether the slope passes a t-test, which is stricter the fewer points there are.

    The x-axis may be time or the snapshot's number, as CockroachDB takes one when its heap grows.
    """
    count = len(series.times)
    needed = 4 + 16 / math.pow(count - 2, 1.5)
    by_number = Series(range(count), series.weights)
    return series.has_slope(needed) or by_number.has_slope(needed)


def _still_rises(series: Series, kept: float, quantum: float) -> bool:
    slope, weights, third = series.slope, series.weights, series.last_third
    if third.slope < max(kept * slope, _DEVIATIONS * series.scatter / third.time_spread):
        return False
    # Its last fifth has too few points to prove a rise, and can only show that one has stopped.
    fifth = series.since(-max(len(weights) // 5, LEAST_SNAPSHOTS))
    bends = [abs(a - 2 * b + c) for a, b, c in zip(weights, weights[1:], weights[2:])]
    jitter = max(0.6 * median(bends), quantum)  # 0.6 makes it a standard deviation
    return fifth.slope + 1.5 * jitter / fifth.time_spread >= _KEPT * slope
