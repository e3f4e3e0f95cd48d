"""A node whose weight at one place, or whose total, differs from its peers'."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from statistics import median

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.causes import CauseFinder, Site, Surplus
from symbolize_app.analysis.findings.finding import Excess, Finding, FindingType, Priority
from symbolize_app.analysis.findings.growth import followed_series
from symbolize_app.analysis.findings.locks import is_lock_delay
from symbolize_app.analysis.findings.skid import Leaves
from symbolize_app.analysis.findings.weighing import Weigher, sample_of
from symbolize_app.analysis.noise import LOCK_DELAY, Noise, noise_of, threshold, tolerance_for
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.rates import common_length
from symbolize_app.analysis.views import KindView
from symbolize_app.profile.table import Capture, SampleType

_PLACES = 30  # about how many independent places of a node are heavy enough to be tested
# What an estimate must show. Loose, so that it loses no finding.
_SCREEN_RATIO, _OF_LEAST_RATIO, _SCREEN_SHARE = 1.4, 0.85, 0.7
_LEAST_REST = 0.05  # of a total: less says nothing of a node's load
_WEAK_EVIDENCE = 2.5  # times the usual least excess: with one peer, or outside own code
_NEARLY_ALL = 0.75
_CONFIRMED = 3  # deviations, for a second test of a place that has passed one
_PEERS_FOLLOWED, _RECENT, _ABOVE_PEAKS = 5, 20, 2


def outlier_findings(view: KindView, baselines: Baselines, own: OwnCode) -> Iterator[Finding]:
    sample_type = view.visible.sample_type()
    nodes = view.visible.nodes
    if tolerance_for(view.whole.kind, sample_type) is LOCK_DELAY:
        is_kept = cache(lambda stack: is_lock_delay(view.run.table, stack))
        wholes = view.whole.nodes
        nodes = [e.only(list(map(is_kept, whole.stacks))) for e, whole in zip(nodes, wholes)]
    cluster = view.visible.with_nodes(nodes).having(sample_type)
    peers, series = baselines.of(cluster), followed_series(view, baselines)
    for group in cluster.peer_groups():
        if len(group) > 1 and (noise := noise_of(group, sample_type)):
            weigher = Weigher(cluster.table, group)
            comparison = _Comparison(group, peers, sample_type, noise, weigher, own)
            yield from comparison.findings({e.node for e in group if baselines.is_cut(e)}, series)


class _Comparison:
    """One peer group. A node is its index, and a row has one weight for each node."""

    def __init__(
        self,
        group: Sequence[Capture],
        peers: Mapping[str, Sequence[Capture]],
        sample_type: SampleType,
        noise: Noise,
        weigher: Weigher,
        own: OwnCode,
    ) -> None:
        self._group, self._sample_type, self._noise = group, sample_type, noise
        self._weigher, self._own = weigher, own
        indexes = {each.node: index for index, each in enumerate(group)}
        self._peers = [[indexes[peer.node] for peer in peers[each.node]] for each in group]
        self._weights = [each.positive_weights(sample_type) for each in group]
        self._totals = [sum(each.weights) for each in self._weights]
        self._are_rates = bool(common_length(group))
        self._lengths = [each.duration_nanos if self._are_rates else 1 for each in group]
        self._nodes = [node for node, own_peers in enumerate(self._peers) if own_peers]
        self._usual = {node: median(self._of_peers(node, self._totals)) for node in self._nodes}
        self._samples = [
            sample_of(each, self._least(node)) for node, each in enumerate(self._weights)
        ]
        self._finders = [CauseFinder(weigher, own, each) for each in self._samples]
        self._threshold = threshold(_PLACES * len(group))

    def findings(self, cut: set[str], series: Mapping[str, Sequence[Capture]]) -> Iterator[Finding]:
        """`cut` names the nodes whose profiles may lack samples."""
        suspects = self._suspects()
        odd = {
            node: self._heaviest_own(node) for node in self._nodes if self._total_differs(node, cut)
        }
        rows = self._weigher.weigh({*suspects, *filter(None, odd.values())}, self._weights)
        causes = self._causes(suspects, rows)
        for node in self._nodes:
            places = causes.get(node, [])
            sole = odd.get(node)
            if not places and sole and self._explains_total(node, rows[sole]):
                places = [sole]
            for place in places:
                if not self._peers_reach(node, place, rows[place][node], series):
                    yield self._finding(node, rows[place], self._finders[node].site(place))
            if node in odd and not places:
                yield self._finding(node, self._totals, None)

    def _causes(
        self, suspects: Mapping[Place, list[int]], rows: Mapping[Place, list[int]]
    ) -> dict[int, list[Place]]:
        unusual: dict[int, dict[Place, Surplus]] = defaultdict(dict)
        for place, nodes in suspects.items():
            row = rows[place]
            tested = ((node, self._tested(node, place, row)) for node in nodes)
            odd = {node: surplus for node, surplus in tested if surplus}
            if len(odd) == 1 or 2 * len(odd) < len(row):  # else it is as normal as its absence
                for node, surplus in odd.items():
                    unusual[node][place] = surplus
        return {
            node: [
                place
                for place in self._finders[node].causes(places)
                if place not in places  # the caller of a library
                or places[place].excess >= _WEAK_EVIDENCE * self._least(node)
                or self._finders[node].site(place).is_own
            ]
            for node, places in unusual.items()
        }

    def _tested(self, node: int, place: Place, row: Sequence[int]) -> Surplus | None:
        """CPU time at the leaf must also show in the loop around it, whose weight is its normal."""
        surplus = self._surplus(node, row)
        if not surplus or self._group[node].kind != "cpu":
            return surplus
        if self._surplus(node, self._leaves.in_calls(place, row)):
            return surplus
        pooled = self._leaves.pooled(place, row)
        if self._deviations(node, pooled) < _CONFIRMED:
            return None
        normal = median(self._of_peers(node, pooled))
        return Surplus(min(surplus.excess, pooled[node] - normal), normal)

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._weigher, self._weights)

    def _suspects(self) -> dict[Place, list[int]]:
        """The places that may be unusual, each with its nodes."""
        estimates = list(map(self._weigher.estimate, self._samples))
        whole = sorted({peer for peers in self._peers for peer in peers})

        @cache
        def usual_rate(place: Place) -> float:
            rates = sorted(estimates[each].at(place) / self._lengths[each] for each in whole)
            return rates[max(len(rates) - 2, 0) // 2]  # no node's peers have a lower median

        suspects = defaultdict(list)
        ratio = max(_SCREEN_RATIO, _OF_LEAST_RATIO * self._noise.tolerance.least_ratio)
        for node in self._nodes:
            enough, estimated = _SCREEN_SHARE * self._least(node), {}
            for place, weight in estimates[node].above(enough).items():
                usual = usual_rate(place) * self._lengths[node]
                expected = usual * self._load(node, weight, usual, self._usual[node])
                if weight - expected >= enough and weight >= ratio * expected:
                    estimated[place] = Surplus(weight - usual, usual)
            for place in self._finders[node].contenders(estimated):
                suspects[place].append(node)
        return suspects

    def _surplus(self, node: int, row: Sequence[int]) -> Surplus | None:
        weight, least = row[node], self._least(node)
        if weight < least:
            return None
        usual = median(self._of_peers(node, row))
        if (
            weight - median(self._expected(node, row)) < least
            or weight < self._noise.tolerance.least_ratio * usual
            or self._deviations(node, row) < self._threshold
        ):
            return None
        return Surplus(weight - usual, usual)

    def _deviations(self, node: int, row: Sequence[int]) -> float:
        spread = self._noise.tolerance.place_spread
        return self._noise_at(node).deviations(row[node], self._expected(node, row), spread)

    def _expected(self, node: int, row: Sequence[int]) -> list[float]:
        """What each peer would have under the node's load."""
        peers = zip(self._of_peers(node, row), self._of_peers(node, self._totals))
        return [each * self._load(node, row[node], each, total) for each, total in peers]

    def _load(self, node: int, weight: float, peer_weight: float, peer_total: float) -> float:
        """How many times a peer's load the node has, judged by their weight elsewhere.

        Never under 1, or an idle node's background work would stand out as a share.
        """
        total, peer_rest = self._totals[node], peer_total - peer_weight
        if self._noise.tolerance is LOCK_DELAY or not peer_total:
            return 1
        if peer_rest < _LEAST_REST * peer_total:
            return max(total / peer_total, 1)
        return max((total - weight) / peer_rest, 1)

    def _total_differs(self, node: int, cut: set[str]) -> bool:
        total, peers = self._totals[node], self._of_peers(node, self._totals)
        may_be_cut = total < self._usual[node] and self._group[node].node in cut
        return not may_be_cut and self._noise_at(node).total_differs(total, peers)

    def _heaviest_own(self, node: int) -> Place | None:
        """The innermost own line of its heaviest stack: it may be all of every node's weight."""
        table, weights = self._weigher.table, self._samples[node].weights
        stack = max(weights, key=weights.__getitem__, default=None)
        frames = (
            frame
            for location in (() if stack is None else table.stacks[stack])
            for frame in zip(self._weigher.places_at(location), self._own.flags(location))
        )
        return next((place for place, is_own in frames if is_own), None)

    def _explains_total(self, node: int, row: Sequence[int]) -> bool:
        excess = self._totals[node] - self._usual[node]
        return 0 < _NEARLY_ALL * excess <= row[node] - median(self._of_peers(node, row))

    def _peers_reach(
        self, node: int, place: Place, weight: int, series: Mapping[str, Sequence[Capture]]
    ) -> bool:
        """Whether their snapshots show as much there, as of a buffer that fills and is flushed."""
        peers = (series.get(self._group[each].node) for each in self._peers[node])
        peaks = []
        for captures in islice(filter(None, peers), _PEERS_FOLLOWED):
            weights = (each.positive_weights(self._sample_type) for each in captures[-_RECENT:])
            peaks.append(max(self._weigher.weigh([place], weights)[place]))
        return bool(peaks) and weight < _ABOVE_PEAKS * median(peaks)

    def _finding(self, node: int, row: Sequence[int], site: Site | None) -> Finding:
        capture, peers, totals = self._group[node], self._peers[node], self._totals
        figures = Excess(
            capture.node,
            tuple(self._group[each].node for each in peers),
            row[node],
            round(median(self._of_peers(node, row))),
            totals[node],
            round(self._usual[node]),
            median([row[each] / (totals[each] or 1) for each in peers]),
            capture.duration_nanos if self._are_rates else 0,
        )
        severity = abs(figures.weight - figures.median) / max(figures.total, figures.median_total)
        finding = Finding(
            FindingType.OUTLIER,
            capture.kind,
            (figures,),
            Priority.AT_A_PLACE if site and site.is_own else Priority.NO_OWN_PLACE,
            severity,
            self._sample_type,
            by=self._weigher.by,
        )
        return site.in_finding(finding) if site else finding

    def _of_peers(self, node: int, row: Sequence[int]) -> list[float]:
        """As if each had been captured for as long as the node."""
        lengths = self._lengths
        return [row[each] * lengths[node] / lengths[each] for each in self._peers[node]]

    def _noise_at(self, node: int) -> Noise:
        """A shorter capture's samples weigh more once they are scaled."""
        stretch = self._lengths[node] / median([self._lengths[e] for e in self._peers[node]])
        return self._noise._replace(quantum=self._noise.quantum * max(stretch, 1))

    def _least(self, node: int) -> float:
        least = self._noise.material(self._usual.get(node, self._totals[node]))
        return _WEAK_EVIDENCE * least if len(self._peers[node]) == 1 else least
