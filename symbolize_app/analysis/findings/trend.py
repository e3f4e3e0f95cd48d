"""Whether a series of weights keeps rising, as against a warm-up, a sawtooth or noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

LEAST_SNAPSHOTS = 3
_LEAST_IN_LATE_WINDOW = 5
_SAMPLING_DEVIATIONS = 2.5
# The part of its slope that a rise must keep in its last third. The end of any warm-up that slows
# gradually looks nearly straight, so a window that starts late must keep more.
KEPT, _KEPT_IN_LATE_WINDOW = 0.5, 0.8


class Series(NamedTuple):
    times: Sequence[float]  # increasing
    weights: Sequence[float]

    def since(self, start: int) -> Series:
        return Series(self.times[start:], self.weights[start:])

    @property
    def slope(self) -> float:
        """By least squares."""
        middle = fmean(self.times)
        moment = sum((time - middle) * weight for time, weight in zip(*self))
        return moment / self._time_spread**2

    @property
    def rise(self) -> float:
        return self.slope * (self.times[-1] - self.times[0])

    @property
    def last_third(self) -> Series:
        return self.since(-max(len(self.times) // 3 + 1, LEAST_SNAPSHOTS))

    @property
    def scatter(self) -> float:
        """The standard deviation around the fitted line."""
        slope, time, weight = self.slope, fmean(self.times), fmean(self.weights)
        squares = sum((w - weight - slope * (t - time)) ** 2 for t, w in zip(*self))
        return math.sqrt(squares / (len(self.times) - 2))

    def slope_error(self, scatter: float) -> float:
        return scatter / self._time_spread

    @property
    def _time_spread(self) -> float:
        middle = fmean(self.times)
        return math.sqrt(sum((time - middle) ** 2 for time in self.times))


def start_of_rise(series: Series, least: float, quantum: float) -> int | None:
    """The index from which it rises by at least `least` and is still rising. None if it is not."""
    count = len(series.times)
    late = (each for each in (count // 2, 3 * count // 4) if count - each >= _LEAST_IN_LATE_WINDOW)
    for start in (0, *late):
        window = series.since(start)
        if (
            _is_material(window, least, quantum)
            and _is_steady(window)
            and _passes_earlier_peaks(series, window)
            and _still_rises(window, _KEPT_IN_LATE_WINDOW if start else KEPT, quantum)
        ):
            return start
    return None


def _is_material(series: Series, least: float, quantum: float) -> bool:
    first, last = series.weights[0], series.weights[-1]
    by_sampling = _SAMPLING_DEVIATIONS * math.sqrt(quantum * (abs(first) + abs(last)))
    return series.rise >= max(least, by_sampling) and last - first >= least / 2


def _is_steady(series: Series) -> bool:
    """Student's t of the slope. A few points line up by chance, so they must fit closely.

    Snapshots that a rise itself sets off, as CockroachDB's are, line up by number and not by time.
    """
    count = len(series.times)
    needed = 4 + 16 / math.pow(count - 2, 1.5)
    by_number = Series(range(count), series.weights)
    return any(e.slope >= needed * e.slope_error(e.scatter) for e in (series, by_number))


def _passes_earlier_peaks(series: Series, window: Series) -> bool:
    """A sawtooth's last tooth ends where the others did."""
    half = len(window.weights) // 2
    earlier, later = series.weights[:-half], series.weights[-half:]
    return max(later) - max(earlier) >= (window.weights[-1] - window.weights[0]) / 8


def _still_rises(series: Series, kept: float, quantum: float) -> bool:
    slope, third, weights = series.slope, series.last_third, series.weights
    if third.slope < max(kept * slope, 2.5 * third.slope_error(series.scatter)):
        return False
    # Its last fifth has too few points to prove a rise, and can only show that one has stopped.
    fifth = series.since(-max(len(weights) // 5, LEAST_SNAPSHOTS))
    bends = [abs(a - 2 * b + c) for a, b, c in zip(weights, weights[1:], weights[2:])]
    jitter = max(0.6 * median(bends), quantum)  # 0.6: a standard deviation, for normal noise
    return fifth.slope + 1.5 * fifth.slope_error(jitter) >= KEPT * slope
