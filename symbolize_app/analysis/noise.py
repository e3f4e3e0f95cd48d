"""How far weights differ by chance, and how much of a difference matters.

A weight is a Poisson count of samples, around a mean that varies between healthy nodes by some
fraction of itself. That is a negative binomial distribution, and `steadied` maps it to a scale on
which the standard deviation is 1 for every mean.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import NamedTuple

from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture, SampleType

FALSE_ALARMS = 0.01  # the chance allowed to one rule, for all the nodes and places of one kind
_JEMALLOC_INTERVAL = 512 << 10  # its default; pprof_util does not record the interval
_LONGEST_INTERVAL = 8 << 20
_LEAST_SAMPLES = 10
_LEAST_CORES = 0.02
_CONTENTIONS = SampleType("contentions", "count")
_MAD_TO_DEVIATION = 1.4826


class Tolerance(NamedTuple):
    """What healthy nodes do, for one thing that is measured."""

    least: int  # a smaller difference never matters
    least_share: float  # nor does one under this part of a usual total
    place_spread: float  # the relative standard deviation at one place, once load is allowed for
    total_spread: float  # that of the totals
    least_ratio: float = 1


# One more doubling of a vector or a hash table is no finding.
HEAP = Tolerance(8 << 20, 0.1, 0.12, 0.2, least_ratio=2.1)
CPU = Tolerance(0, 0.1, 0.15, 0.25)
GOROUTINES = Tolerance(50, 0.02, 0.25, 0.25)
LOCK_DELAY = Tolerance(10**9, 0.5, 0.45, 0.6)  # delay grows much faster than load


def tolerance_for(kind: str, sample_type: SampleType) -> Tolerance | None:
    """None for what is not judged, such as the bytes ever allocated, which grow with uptime."""
    name, unit = sample_type
    if kind == "heap" and unit == "bytes" and not name.startswith("alloc"):
        return HEAP
    if family(kind) == "contention" and unit == "nanoseconds":
        return LOCK_DELAY
    return {"cpu": CPU, "goroutine": GOROUTINES}.get(kind)


class Noise(NamedTuple):
    tolerance: Tolerance
    quantum: float  # the weight of one sample
    least: float  # the smallest difference that matters in absolute terms

    def material(self, usual_total: float) -> float:
        return max(self.least, self.tolerance.least_share * usual_total)

    def steadied(self, weight: float, spread: float) -> float:
        """Anscombe's transform."""
        return 2 / spread * math.asinh(spread * math.sqrt(max(weight, 0) / self.quantum + 3 / 8))

    def deviations(self, weight: float, peers: Sequence[float], spread: float) -> float:
        """From the peers' median. Peers that differ more than `spread` widen the scale."""
        steady = [self.steadied(each, spread) for each in peers]
        middle = median(steady)
        observed = _MAD_TO_DEVIATION * median([abs(each - middle) for each in steady])
        of_median = math.pi / 2 / len(peers)  # its variance, which counts where peers are few
        deviation = max(observed, 1) * math.sqrt(1 + of_median)
        return (self.steadied(weight, spread) - middle) / deviation

    def total_differs(self, total: float, peers: Sequence[float]) -> bool:
        usual = median(peers)
        if len(peers) < 2 or abs(total - usual) < self.material(usual):
            return False  # of two nodes, neither is the odd one
        deviations = self.deviations(total, peers, self.tolerance.total_spread)
        is_either_way = self.tolerance is not LOCK_DELAY
        return (abs(deviations) if is_either_way else deviations) >= threshold(len(peers) + 1)


def threshold(tests: int) -> float:
    """The z-score that counts as unusual, Bonferroni-corrected for that many tests."""
    return NormalDist().inv_cdf(1 - FALSE_ALARMS / tests)


def noise_of(captures: Sequence[Capture], sample_type: SampleType) -> Noise | None:
    """For captures that are compared with one another. None for what is not judged."""
    tolerance = tolerance_for(captures[0].kind, sample_type)
    if tolerance is None:
        return None
    quantum = max(_quantum(captures, sample_type, tolerance), 1)
    least = float(tolerance.least)
    if tolerance is CPU:
        length = min(each.duration_nanos for each in captures)
        busy = _LEAST_CORES * length if sample_type.unit == "nanoseconds" else 0
        least = max(_LEAST_SAMPLES * quantum, busy)
    return Noise(tolerance, quantum, least)


def _quantum(captures: Sequence[Capture], sample_type: SampleType, tolerance: Tolerance) -> float:
    if tolerance is LOCK_DELAY:
        return _delay_quantum(captures, sample_type)
    unit = sample_type.unit
    if stated := max(
        e.period * (e.period_type is not None and e.period_type.unit == unit) for e in captures
    ):
        return stated
    columns = [each.values[sample_type] for each in captures]
    smallest = min(min(filter((0).__lt__, each), default=math.inf) for each in columns)
    if smallest == math.inf or tolerance is GOROUTINES:
        return 1
    if tolerance is HEAP and smallest > _JEMALLOC_INTERVAL:
        # Stacks that were sampled once weigh about one interval, so a longer one shows in several.
        is_near = (smallest * 1.05).__gt__
        recurs = any(sum(map(is_near, filter(None, each))) >= 3 for each in columns)
        return smallest if recurs and smallest <= _LONGEST_INTERVAL else _JEMALLOC_INTERVAL
    return smallest


def _delay_quantum(captures: Sequence[Capture], sample_type: SampleType) -> float:
    """Go records one contention in N and multiplies it by N, so N divides every count."""
    samples = [
        sample
        for each in captures
        for sample in zip(each.values[sample_type], each.values.get(_CONTENTIONS, ()))
        if sample[1] > 0
    ]
    fraction = math.gcd(*(count for _, count in samples))
    if fraction <= 1:
        return 1
    delay, count = max(samples)
    return 2 * delay * fraction / count  # twice, since the delays vary as well as their number
