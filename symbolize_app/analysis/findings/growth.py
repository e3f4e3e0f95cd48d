"""A place whose weight keeps growing over a node's snapshots."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from operator import sub
from statistics import median

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.causes import CauseFinder, Site, Surplus
from symbolize_app.analysis.findings.finding import Finding, FindingType, Priority, Trend
from symbolize_app.analysis.findings.trend import KEPT, LEAST_SNAPSHOTS, Series, start_of_rise
from symbolize_app.analysis.findings.weighing import StackSample, Weigher, sample_of
from symbolize_app.analysis.noise import Noise, noise_of
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.selection import series_of
from symbolize_app.analysis.views import KindView
from symbolize_app.profile.table import Capture, SampleType

_KINDS = ("heap", "goroutine")  # the others count from the start of a process or of a capture
_OF_OUTLIER_SHARE = 0.5  # a steady rise is stronger evidence than one profile is
_SCREEN_SHARE = 0.6
_WARM_UP_SHARE = 1 / 3  # of a rise
_SLOWED = 0.75  # of its slope, in the last third
_AHEAD = 1.5  # times the weight at which the other nodes levelled off


def followed_series(view: KindView, baselines: Baselines) -> dict[str, list[Capture]]:
    """The snapshots that compare with each node's newest, where they are enough for a trend."""
    if view.whole.kind not in _KINDS or not view.whole.nodes:
        return {}
    sample_type, followed = view.whole.sample_type(), {}
    for node, series in series_of(view.run, view.whole.kind).items():
        whole = [e for e in series if sample_type in e.values and not baselines.is_cut(e)]
        alike = [each for each in whole if baselines.compares(whole[-1], each)]
        if len(alike) >= LEAST_SNAPSHOTS:
            followed[node] = alike
    return followed


def growth_findings(view: KindView, baselines: Baselines, own: OwnCode) -> Iterator[Finding]:
    followed = followed_series(view, baselines)
    for group in view.whole.peer_groups() if followed else ():
        every = [followed[each.node] for each in group if each.node in followed]
        sample_type, newest = view.whole.sample_type(), view.run.hidden.cut([e[-1] for e in every])
        if newest and (noise := noise_of(newest, sample_type)):
            weigher = Weigher(view.run.table, (each for series in every for each in series))
            nodes = [
                _Node(series, visible, sample_type, noise, weigher, own)
                for series, visible in zip(every, newest)
            ]
            yield from _group_findings(nodes)


def _group_findings(nodes: Sequence[_Node]) -> Iterator[Finding]:
    causes = {node: node.causes() for node in nodes}
    places = dict.fromkeys(place for found in causes.values() for place in found)
    for node in nodes:
        node.weigh([each for each in places if each])
    for place in places:
        starts = {node: found[place] for node, found in causes.items() if place in found}
        # Where a noisy node could only blame a caller or a helper, the others show the line.
        inner = [each for each in places if each and each != place]
        starts = {e: at for e, at in starts.items() if not e.is_explained_by(place, inner)}
        if not starts:
            continue
        risen = [node for node in nodes if node in starts or node.has_risen(place)]
        others = [node for node in risen if node not in starts]
        if median(node.slope_kept(place, starts.get(node, 0)) for node in risen) >= KEPT:
            starts |= {node: 0 for node in others if node.slope_kept(place) > 0}
        elif others:  # most levelled off, and one of many warm-ups passes by chance
            level = median(node.rows[place][-1] for node in others)
            starts = {e: at for e, at in starts.items() if e.rows[place][-1] >= _AHEAD * level}
        yield from (node.finding(place, start) for node, start in starts.items())


class _Node:
    """One node's series. A row has a weight for each snapshot, and the place None is the total."""

    def __init__(
        self,
        captures: Sequence[Capture],
        visible: Capture,
        sample_type: SampleType,
        noise: Noise,
        weigher: Weigher,
        own: OwnCode,
    ) -> None:
        """`visible` is the last of `captures`, with its frames hidden."""
        self._captures, self._sample_type = captures, sample_type
        self._noise, self._weigher = noise, weigher
        self._totals = [each.total(sample_type) for each in captures]
        self.rows: dict[Place | None, list[int]] = {None: self._totals}
        self._least = noise.material(_OF_OUTLIER_SHARE * median(self._totals))
        self._newest = self._sample(visible)
        self._finder = CauseFinder(weigher, own, self._newest)
        nanos = [each.time_nanos for each in captures]
        self._is_timed = all(0 < before < after for before, after in zip(nanos, nanos[1:]))
        self._times = [e - nanos[0] for e in nanos] if self._is_timed else range(len(nanos))

    def causes(self) -> dict[Place | None, int]:
        """Each with the index of the snapshot from which it rises."""
        self.weigh(self._suspects())
        starts = {
            place: start_of_rise(self._series(place), self._least, self._noise.quantum)
            for place in self.rows
        }
        rising = {place: start for place, start in starts.items() if start is not None}
        warmed = [e for e in self.rows if e and e not in rising and self.slope_kept(e) < _SLOWED]
        warmed.sort(key=lambda each: self._series(each).rise, reverse=True)
        rising = {at: start for at, start in rising.items() if self._rises_without(at, warmed)}
        surpluses = {place: self._surplus(place) for place in rising if place}
        places = list(self._finder.causes({p: e for p, e in surpluses.items() if e.excess > 0}))
        self.weigh(places)
        if not places:
            return {None: rising[None]} if None in rising else {}
        return {
            each: rising.get(each, 0)
            for each in places
            if self._is_higher(each, rising.get(each, 0))
        }

    def weigh(self, places: Collection[Place]) -> None:
        if new := [each for each in places if each not in self.rows]:
            weights = (each.positive_weights(self._sample_type) for each in self._captures)
            self.rows.update(self._weigher.weigh(new, weights).items())

    def has_risen(self, place: Place | None) -> bool:
        return self._is_higher(place, 0) and self._series(place).rise >= self._least

    def is_explained_by(self, place: Place | None, others: Sequence[Place]) -> bool:
        """Whether a narrower place among the others has risen here too."""

        def is_narrower(other: Place) -> bool:
            is_within = self._finder.is_within
            return place is None or (is_within(other, place) and not is_within(place, other))

        return any(self.has_risen(each) and is_narrower(each) for each in others)

    def slope_kept(self, place: Place | None, start: int = 0) -> float:
        """The slope of the last third, as a part of the whole one."""
        series = self._series(place).since(start)
        return series.last_third.slope / series.slope if series.slope > 0 else 0

    def finding(self, place: Place | None, start: int) -> Finding:
        first, last, row = self._captures[start], self._captures[-1], self.rows[place]
        nanos = last.time_nanos - first.time_nanos if self._is_timed else 0
        trend = Trend(last.node, first, last, len(row) - start, row[start], row[-1], nanos)
        site: Site | None = self._finder.site(place) if place else None
        finding = Finding(
            FindingType.GROWTH,
            last.kind,
            (trend,),
            Priority.AT_A_PLACE if site and site.is_own else Priority.NO_OWN_PLACE,
            (trend.after - trend.before) / max(self._totals[-1], trend.after),
            self._sample_type,
            by=self._weigher.by,
        )
        return site.in_finding(finding) if site else finding

    def _rises_without(self, place: Place | None, warmed: Sequence[Place]) -> bool:
        """A warm-up and one tooth of a sawtooth add up to a straight line in their callers."""
        least = _WARM_UP_SHARE * self._series(place).rise
        large = takewhile(lambda each: self._series(each).rise >= least, warmed)
        inner = next((e for e in large if not place or self._finder.is_within(e, place)), None)
        if inner is None:
            return True
        rest = Series(self._times, list(map(sub, self.rows[place], self.rows[inner])))
        return start_of_rise(rest, self._least, self._noise.quantum) is not None

    def _suspects(self) -> list[Place]:
        count, estimate = len(self._captures), self._weigher.estimate
        enough = _SCREEN_SHARE * self._least
        indexes = {0, count // 2, 3 * count // 4} - {count - 1}
        earlier = [estimate(self._sample(self._captures[each])) for each in indexes]
        return [
            place
            for place, weight in estimate(self._newest).above(enough).items()
            if weight - min(each.at(place) for each in earlier) >= enough
        ]

    def _sample(self, capture: Capture) -> StackSample:
        return sample_of(capture.positive_weights(self._sample_type), self._least)

    def _surplus(self, place: Place) -> Surplus:
        """Of the last third, so that a warm-up through the same frames counts as normal."""
        series = self._series(place)
        excess = series.last_third.rise
        return Surplus(excess, series.weights[-1] - excess)

    def _is_higher(self, place: Place | None, start: int) -> bool:
        row = self.rows[place]
        return row[-1] > row[start] and (place is None or self._finder.has(place))

    def _series(self, place: Place | None) -> Series:
        return Series(self._times, self.rows[place])
