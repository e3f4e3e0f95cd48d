"""A node whose weight at one place, or whose total, differs from its peers'."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from statistics import median

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.causes import Locator, Site, Surplus, site_in
from symbolize_app.analysis.findings.finding import Excess, Finding, FindingType, Priority
from symbolize_app.analysis.findings.locks import is_lock_delay
from symbolize_app.analysis.findings.skid import Leaves
from symbolize_app.analysis.findings.weighing import Weigher
from symbolize_app.analysis.noise import LOCK_DELAY, Noise, noise_of, threshold, tolerance_for
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.rates import common_length
from symbolize_app.analysis.views import KindView
from symbolize_app.profile.table import Capture, SampleType

_PLACES = 30  # about how many independent places of a node are heavy enough to be tested
_SCREEN_RATIO, _SCREEN_SHARE = 1.4, 0.6  # loose, since an estimate must not lose a finding
_LEAST_REST = 0.05  # of a total: less says nothing of a node's load
_WEAK_EVIDENCE = 2.5  # times the usual least excess: with one peer, or outside own code
_NEARLY_ALL = 0.75


def outlier_findings(view: KindView, baselines: Baselines, own: OwnCode) -> Iterator[Finding]:
    sample_type = view.visible.sample_type()
    nodes = view.visible.nodes
    if tolerance_for(view.whole.kind, sample_type) is LOCK_DELAY:
        is_kept = cache(lambda stack: is_lock_delay(view.run.table, stack))
        wholes = view.whole.nodes
        nodes = [e.only(list(map(is_kept, whole.stacks))) for e, whole in zip(nodes, wholes)]
    cluster = view.visible.with_nodes(nodes).having(sample_type)
    peers = baselines.of(cluster)
    for group in cluster.peer_groups():
        if len(group) > 1 and (noise := noise_of(group, sample_type)):
            weigher = Weigher(cluster.table, group)
            comparison = _Comparison(group, peers, sample_type, noise, weigher, own)
            yield from comparison.findings({e.node for e in group if baselines.is_cut(e)})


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
        self._locators = [Locator(weigher, own, each) for each in self._weights]
        self._totals = [sum(each.values()) for each in self._weights]
        self._are_rates = bool(common_length(group))
        self._lengths = [each.duration_nanos if self._are_rates else 1 for each in group]
        self._nodes = [node for node, own_peers in enumerate(self._peers) if own_peers]
        self._usual = {node: median(self._of_peers(node, self._totals)) for node in self._nodes}
        self._threshold = threshold(_PLACES * len(group))

    def findings(self, cut: set[str]) -> Iterator[Finding]:
        causes = self._causes()
        for node in self._nodes:
            total, is_cut = self._totals[node], self._group[node].node in cut
            differs = self._noise_at(node).total_differs(total, self._of_peers(node, self._totals))
            if differs and not causes.get(node) and not (is_cut and total < self._usual[node]):
                causes[node] = self._sole_place(node)
                if not causes[node]:
                    yield self._finding(node, self._totals, None)
        self._rows |= self._weigher.weigh(
            {place for places in causes.values() for place in places} - set(self._rows),
            self._weights,
        )
        for node, places in causes.items():
            for place in places:
                yield self._finding(node, self._rows[place], self._locators[node].site(place))

    def _causes(self) -> dict[int, list[Place]]:
        suspects = self._suspects()
        self._rows = self._weigher.weigh(suspects, self._weights)
        unusual: dict[int, dict[Place, Surplus]] = defaultdict(dict)
        for place, row in self._rows.items():
            tested = ((node, self._surplus(node, row)) for node in suspects[place])
            odd = {node: surplus for node, surplus in tested if surplus}
            if odd and self._group[0].kind == "cpu":
                pooled = self._leaves.pooled(place, row)
                odd = {node: each for node, each in odd.items() if self._surplus(node, pooled)}
            if len(odd) == 1 or 2 * len(odd) < len(row):  # else it is as normal as its absence
                for node, surplus in odd.items():
                    unusual[node][place] = surplus
        return {
            node: [
                place
                for place in self._locators[node].causes(places)
                if self._locators[node].site(place).is_own
                or places[place].excess >= _WEAK_EVIDENCE * self._least(node)
            ]
            for node, places in unusual.items()
        }

    @cached_property
    def _leaves(self) -> Leaves:
        return Leaves(self._weigher, self._weights)

    def _suspects(self) -> dict[Place, list[int]]:
        """The places that may be unusual, each with its nodes."""
        least = {node: self._least(node) for node in self._nodes}
        estimates = [
            self._weigher.estimate(weights, least.get(node) or self._noise.material(total))
            for node, (weights, total) in enumerate(zip(self._weights, self._totals))
        ]
        whole = sorted({peer for peers in self._peers for peer in peers})

        @cache
        def usual_rate(place: Place) -> float:
            rates = sorted(estimates[each].get(place, 0) / self._lengths[each] for each in whole)
            return rates[max(len(rates) - 2, 0) // 2]  # no node's peers have a lower median

        suspects = defaultdict(list)
        for node in self._nodes:
            enough = _SCREEN_SHARE * least[node]
            for place, weight in estimates[node].items():
                if weight >= enough:
                    usual = usual_rate(place) * self._lengths[node]
                    if weight - usual >= enough and weight >= _SCREEN_RATIO * usual:
                        suspects[place].append(node)
        return suspects

    def _surplus(self, node: int, row: Sequence[int]) -> Surplus | None:
        weight, least = row[node], self._least(node)
        if weight < least:
            return None
        peers = self._of_peers(node, row)
        usual, tolerance = median(peers), self._noise.tolerance
        if weight - usual < least or weight < tolerance.least_ratio * usual:
            return None
        expected = [each * load for each, load in zip(peers, self._loads(node, row))]
        deviations = self._noise_at(node).deviations(weight, expected, tolerance.place_spread)
        if deviations < self._threshold or weight - median(expected) < least:
            return None
        return Surplus(weight - usual, usual)

    def _loads(self, node: int, row: Sequence[int]) -> Iterator[float]:
        """How many times each peer's load the node has, judged by their weight elsewhere.

        Never under 1, or an idle node's background work would stand out as a share.
        """
        total = self._totals[node]
        rest = total - row[node]
        for weight, of_peer in zip(self._of_peers(node, row), self._of_peers(node, self._totals)):
            if self._noise.tolerance is LOCK_DELAY or not of_peer:
                yield 1
            elif of_peer - weight < _LEAST_REST * of_peer:
                yield max(total / of_peer, 1)
            else:
                yield max(rest / (of_peer - weight), 1)

    def _sole_place(self, node: int) -> list[Place]:
        """The innermost line of own code that has nearly all of a total's excess, if one has."""
        weights, usual = self._weights[node], self._usual[node]
        if self._totals[node] <= usual:
            return []
        table, stack = self._weigher.table, max(weights, key=weights.__getitem__)
        if not table.stacks[stack] or not (site := site_in(table, self._own, stack)).is_own:
            return []
        place = self._weigher.place_of(table.lines(stack)[site.stack.index(site.place)])
        row = self._weigher.weigh([place], self._weights)[place]
        excess = row[node] - median(self._of_peers(node, row))
        return [place] if excess >= _NEARLY_ALL * (self._totals[node] - usual) else []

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
        least = self._noise.material(self._usual[node])
        return least if self._peers[node][1:] else _WEAK_EVIDENCE * least
