"""Decides what is unusual, by comparing each node's profile with those of its peers.

docs/findings.md explains the rule with an example.
"""

from __future__ import annotations

import math
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Frames, StackWeights, added_up, break_down, thinned
from symbolize_app.analysis.cluster import Cluster, ClusterProblem, common_length
from symbolize_app.analysis.findings import Excess, Finding, FindingType
from symbolize_app.analysis.goroutines import RUNTIME_LABELS, is_lock_delay
from symbolize_app.analysis.selection import series_of
from symbolize_app.binary.frames import Detail
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture, Label, SampleType
from symbolize_app.util.limits import MIB
from symbolize_app.util.ordering import values_by_key
from symbolize_app.util.problems import Problem

TOTAL = -1  # stands for the whole profile among the numbers of frames


class Tolerance(NamedTuple):
    """Says how large an excess must be to count, for one kind of profile."""

    least: float  # for an excess in own code that the baseline hardly has
    large: float  # for any other excess


_TOLERANCES = {
    "heap": Tolerance(12 * MIB, 64 * MIB),
    "cpu": Tolerance(0.1, 0.5),  # in cores
    "goroutine": Tolerance(150, 500),
    "contention": Tolerance(5e9, 60e9),  # in nanoseconds of waiting for locks
}
_RATIO = 2.1  # one more doubling of a vector or a hash table is no finding
_LEAST_SHARE = 0.1  # of the node's total
_DEVIATIONS = 4  # of the sampling noise, and of the peers' spread
_LEAST_CPU_SAMPLES = 50
_ASSUMED_SECONDS = 2  # of a CPU capture that does not say how long it ran
_MOST_PEERS = 200  # enough for a median; all pairs of 1,000 nodes would take seconds
_FEW = 8  # how many peers, and snapshots of each, are searched for the usual peak
_TYPICAL = 3  # the peers nearest to the median, whose mean a breakdown subtracts
_HEAP_INTERVAL = MIB // 2  # jemalloc's default; pprof_util does not record the interval
_CUTS = {  # the file was read, and may lack samples or frames
    DumpProblem.CHANGED,
    FormatProblem.CUT_BY_GO,
    FormatProblem.LOST_SAMPLES,
    FormatProblem.NO_USER_STACKS,
    ProfileProblem.FRAMES_LOST,
}


class Estimates:
    """Holds the total, and the weight of each frame that has 1% of it. Other frames read as 0."""

    def __init__(self, total: float, weights: dict[int, float]) -> None:
        heavy = sorted(number for number, weight in weights.items() if weight >= total / 100)
        self.numbers = array("i", [TOTAL, *heavy])  # arrays take a sixth of a dict's memory
        self.weights = array("d", [total, *map(weights.__getitem__, heavy)])

    def __getitem__(self, number: int) -> float:
        at = bisect(self.numbers, number) - 1
        return self.weights[at] if self.numbers[at] == number else 0


class Weighed:
    """Prepares a capture for comparison: it drops hidden frames and scales to a common length."""

    def __init__(self, comparison: Comparison, whole: Capture) -> None:
        self.comparison, self.whole = comparison, whole
        self.node, self.time_nanos = whole.node, whole.time_nanos
        is_scaled = comparison.length and whole.duration_nanos
        self.factor = comparison.length / whole.duration_nanos if is_scaled else 1

    @cached_property
    def capture(self) -> Capture:
        run = self.comparison.run
        (capture,) = run.hidden.cut([self.whole])
        if family(capture.kind) != "contention":
            return capture
        return capture.only([is_lock_delay(run.table, stack) for stack in self.whole.stacks])

    def weights(self) -> StackWeights:
        """Returns the scaled weight of each stack that has a positive one. It is not cached."""
        weights = self.capture.weights(self.comparison.sample_type)
        if self.factor == 1 and min(weights.values(), default=1) > 0:
            return weights
        return {stack: weight * self.factor for stack, weight in weights.items() if weight > 0}

    def weights_at(self, *places: set[int]) -> list[int]:
        """Returns the weight through each set of locations, or the total for an empty set."""
        stacks = self.comparison.run.table.stacks
        places_at = values_by_key(
            (at, number) for number, place in enumerate(places) for at in place
        )
        wanted_in, sums = set(places_at).intersection, [0.0] * len(places)
        for stack, weight in self.weights().items():
            if found := wanted_in(stacks[stack]):
                for number in set[int]().union(*map(places_at.__getitem__, found)):
                    sums[number] += weight
        return [round(sum_ if place else self.total) for place, sum_ in zip(places, sums)]

    @cached_property
    def total(self) -> float:
        values = self.capture.values[self.comparison.sample_type]
        return self.factor * sum(value for value in values if value > 0)

    @cached_property
    def functions(self) -> set[str]:
        table = self.comparison.run.table
        used = (table.locations[at] for at in table.stacks.locations_in(self.whole.stacks))
        return {line.function.name for location in used for line in location.lines}

    @cached_property
    def through(self) -> Estimates:
        """Estimates the cumulative weight of each function and line that has 1% of the total."""
        frames, weights = self.comparison.frames, thinned(self.weights())
        sums = frames.through(weights)
        for stack, weight in weights.items() if self.capture.kind == "cpu" else ():
            # Which instruction of a hot loop gets the samples differs by chance between processes.
            # So the leaf counts only for its outermost function, not for its line or inlined calls.
            if locations := frames.table.stacks[stack]:
                leaf, *callers = locations
                outer, *rest = frames.numbers_at[leaf]
                above = (frames.numbers_at[location] for location in callers)
                for number in set(rest).difference([outer], *above):
                    sums[number] -= weight
        return Estimates(self.total, sums)


class Comparison:
    def __init__(self, run: Run, cluster: Cluster, sample_type: SampleType, frames: Frames) -> None:
        """Every node of `cluster` must have `sample_type`, and stacks with no frame hidden yet."""
        self.run, self.cluster, self.sample_type, self.frames = run, cluster, sample_type, frames
        self.cut = {r.path for r in run.profiles if any(p.code in _CUTS for p in r.problems)}
        self.length = common_length([node for node in cluster.nodes if len(node.stacks)])
        self.nodes = [Weighed(self, node) for node in cluster.nodes]
        by_name = {node.node: node for node in self.nodes}
        self.peer_groups = [[by_name[c.node] for c in group] for group in cluster.peer_groups()]

    @property
    def is_judged(self) -> bool:
        """Says whether the sample type can give findings. Object counts and allocations cannot."""
        kind, (name, unit) = self.cluster.kind, self.sample_type
        units = {"heap": "bytes", "contention": "nanoseconds"}
        is_measure = units.get(family(kind), unit) == unit and not name.startswith("alloc")
        return family(kind) in _TOLERANCES and kind != "goroutineleak" and is_measure

    @cached_property
    def peers(self) -> dict[str, list[Weighed]]:
        """Maps each node to up to 200 that do the same work and are as well profiled and named."""
        peers = {}
        for group in self.peer_groups:
            step = 1 + (len(group) - 1) // _MOST_PEERS
            spread = [node for first in range(step) for node in group[first::step]]
            for node in group:
                others = (peer for peer in spread[: _MOST_PEERS + 1] if peer is not node)
                peers[node.node] = [p for p in others if self.compares(node, p)][:_MOST_PEERS]
        return peers

    @cached_property
    def outliers(self) -> dict[str, Finding]:
        """Returns a finding for each node that stands out from its peers, the furthest first."""
        unusual = {
            node: numbers
            for node in self.nodes
            if self.is_judged and not self.why_unchecked(node)
            if (numbers := self._unusual(node))
        }
        drafts = [(node, *self._draft(node, unusual[node], unusual)) for node in unusual]
        # One pass over each peer's stacks serves the places of all the findings.
        places = [locations for _, _, locations in drafts]
        weights = cache(lambda profile: profile.weights_at(*places))
        found = [
            final
            for number, (node, draft, _) in enumerate(drafts)
            if (final := self._with_figures(node, draft, number, weights))
        ]
        return {f.nodes[0]: f for f in sorted(found, key=lambda finding: -finding.severity)}

    @cached_property
    def series(self) -> dict[str, list[Weighed]]:
        """Maps nodes to comparable snapshots, oldest first. It is empty for CPU and contention."""
        if family(self.cluster.kind) not in ("heap", "goroutine"):
            return {}  # the other kinds count from the start of a process or of a capture
        # The cluster's own captures may be filtered, so they replace those of the series.
        series, current = {}, {(node.node, node.whole.path): node for node in self.nodes}
        for node, captures in series_of(self.run, self.cluster.kind).items():
            whole = [c for c in captures if self.sample_type in c.values and c.path not in self.cut]
            snapshots = [current.get((node, c.path)) or Weighed(self, c) for c in whole]
            series[node] = [base for base in snapshots if self.compares(snapshots[-1], base)]
        return series

    @cached_property
    def shallow(self) -> list[Problem]:
        """Returns a caveat for each CPU profile whose stacks were not unwound to the callers."""
        table, found = self.run.table, []
        for node in self.cluster.nodes if self.cluster.kind == "cpu" else ():
            weights = thinned(node.weights(self.sample_type))
            flat = sum(w for stack, w in weights.items() if len(table.stacks[stack]) <= 2)
            is_native = table.program_of(node) and len(weights) >= _FEW
            if is_native and flat > sum(weights.values()) * 2 / 3:
                found.append(Problem(ClusterProblem.NO_CALLERS, node.node, node.kind))
        return found

    def why_unchecked(self, node: Weighed) -> ClusterProblem | None:
        if not self.peers[node.node]:
            return ClusterProblem.NO_PEER
        enough = _LEAST_CPU_SAMPLES * self.quantum if self.cluster.kind == "cpu" else 0
        if all(w.whole.total(self.sample_type) < enough for w in (node, *self.peers[node.node])):
            return ClusterProblem.FEW_SAMPLES
        return None

    def compares(self, node: Weighed, base: Weighed) -> bool:
        """Says whether `base` is as complete and as well named as `node`, and so a fair peer."""
        named, lacks, detail = self._naming[node.whole.path]
        base_named, base_lacks, base_detail = self._naming[base.whole.path]
        is_as_named = base_lacks <= lacks or base_named >= named - _LEAST_SHARE / 2
        is_whole = base.whole.path not in self.cut and is_as_named and base_detail >= detail
        has_program = self.run.table.program_of(node.whole)
        if not is_whole or has_program or family(self.cluster.kind) == "contention":
            return is_whole
        # Profiles that name no program may be of two programs, so half their functions must match.
        fewer, more = sorted((node.functions, base.functions), key=len)
        return len(fewer & more) >= len(fewer) / 2

    def tolerance(self, capture: Capture) -> Tolerance:
        """Returns the kind's tolerance in the unit of the sample type."""
        least, large = _TOLERANCES[family(capture.kind)]
        if capture.kind != "cpu":
            return Tolerance(least, large)
        if self.sample_type.unit == "nanoseconds":
            one_core = self.length or capture.duration_nanos or _ASSUMED_SECONDS * 10**9
        else:  # samples or cycles, taken to be at 100 Hz
            one_core = _ASSUMED_SECONDS * 100 * round(self.quantum)
        return Tolerance(least * one_core, large * one_core)

    @cached_property
    def quantum(self) -> float:
        """Returns the weight of one sample, which sets the size of the sampling noise."""
        nodes, kind = self.cluster.nodes, family(self.cluster.kind)
        unit = self.sample_type.unit
        stated = [n.period for n in nodes if n.period_type and n.period_type.unit == unit]
        if kind in ("goroutine", "contention") or any(stated):
            return max([1, *stated])
        values = [sorted(filter((0).__lt__, node.values[self.sample_type]))[:3] for node in nodes]
        smallest = min((few[0] for few in values if few), default=1)
        # A stack that was sampled once weighs about one interval, so the least weight recurs.
        recurs = any(len(few) == 3 and few[2] < 1.05 * smallest for few in values)
        return smallest if kind == "cpu" or recurs else min(smallest, _HEAP_INTERVAL)

    def explained(
        self,
        type_: FindingType,
        node: Weighed,
        baseline: Sequence[Weighed],
        unusual: Collection[int],
    ) -> tuple[Finding, set[int]]:
        """Breaks down `node` less the mean of `baseline` as a finding that has no figures yet.

        Only stacks through the frames numbered `unusual` count, or all if `TOTAL` is among them.
        It also returns the locations to blame, which are empty if the finding has no place.
        """
        frames, table = self.frames, self.run.table
        is_total = TOTAL in unusual
        within = set() if is_total else set(unusual)
        base = added_up([other.weights() for other in baseline], 1 / len(baseline))
        rows, site = break_down(frames, node.weights(), base, self.cluster.kind, within)
        finding = Finding(
            type_,
            self.cluster.kind,
            (),
            sample_type=self.sample_type,
            is_total=is_total,
            breakdown=rows,
            is_from_log=any(profile.whole.is_from_log for profile in (node, *baseline)),
            label=self._label(node, baseline, frames.locations_of(within)),
        )
        if not site:
            return finding, set()
        # Lines move from build to build, and names seldom do.
        builds = {table.mappings[w.capture.program].build_id for w in (node, *baseline)}
        line = site.main_line if len(builds) == 1 and site.place.line else None
        locations = frames.locations_of([site.function if line is None else line])
        is_folded = any(table.locations[at].is_folded for at in locations)
        return replace(
            finding,
            place=site.place,
            by="function" if line is None else "line",
            stack=table.places(site.stack),
            caveats=(Problem(ClusterProblem.FOLDED_PLACE),) if is_folded else (),
        ), locations

    def _unusual(self, node: Weighed) -> list[int]:
        """Returns the numbers of the functions, lines or `TOTAL` where a node outweighs peers."""
        least, large = self.tolerance(node.whole)
        peers = self.peers[node.node]
        usual_total = median(peer.total for peer in peers)
        # Idle peers do not show what ordinary work is, and one peer's heap may be low by chance.
        is_weak = usual_total < _FEW * self.quantum if node.whole.kind == "cpu" else not peers[1:]
        least = max(least * (_RATIO if is_weak else 1), _LEAST_SHARE * node.total)
        # Where stacks lack their callers, no one function adds up the parts of an excess.
        part = least / 4 if any(problem.node == node.node for problem in self.shallow) else least
        builds = {self.run.table.mappings[w.capture.program].build_id for w in (node, *peers)}
        noise = math.sqrt(self.quantum * node.factor)

        def stands_out(number: int, weights: list[float]) -> bool:
            weight, usual = node.through[number], median(weights)
            rest, usual_rest = node.total - weight, usual_total - usual
            is_measurable = usual_rest > _LEAST_SHARE * usual_total
            # A node that is busier elsewhere may be heavier here in the same proportion.
            expected = usual * (max(rest / usual_rest, 1) if is_measurable else 1)
            excess, is_own = weight - expected, number != TOTAL and self.frames.is_own[number]
            spread = median(abs(other - usual) for other in weights)
            return (
                weight - usual >= max(part, _DEVIATIONS * spread if weights[2:] else 0)
                # One of two peers may be low, and the node is then only like the other.
                and (len(weights) != 2 or weight >= max(weights) * math.sqrt(_RATIO))
                and excess >= (part if is_own else large)
                and weight >= expected * _RATIO ** (1 if excess >= large else 2)
                and 2 * (math.sqrt(weight) - math.sqrt(usual)) >= _DEVIATIONS * noise
            )

        def peak(peer: Weighed, number: int) -> float:
            """Returns the peer's recent peak, as a buffer may just have been flushed there."""
            snapshots = self.series.get(peer.node, [])[-_FEW:]
            return max(snapshot.through[number] for snapshot in (peer, *snapshots))

        unusual = [
            number
            for number in (node.through.numbers if node.total >= least else ())
            if node.through[number] >= part
            if number == TOTAL or len(builds) == 1 or not self.frames.places[number].line
            if stands_out(number, [peak(peer, number) for peer in peers[:_FEW]])
            if stands_out(number, [peer.through[number] for peer in peers])
        ]
        # A small excess that is mostly spread over ordinary work, as a leader's is, is no finding.
        excesses = (node.through[n] - median(p.through[n] for p in peers) for n in unusual)
        if not unusual or any(excess >= large for excess in excesses):
            return unusual
        held = self.frames.only(thinned(node.weights()), unusual)
        return unusual if sum(held.values()) >= max((node.total - usual_total) / 2, least) else []

    def _draft(
        self, node: Weighed, numbers: list[int], odd: Collection[Weighed]
    ) -> tuple[Finding, set[int]]:
        """Returns a finding for a node's excess over typical peers, and the locations to blame.

        `numbers` has the node's unusual frames. `odd` has the outliers, which the baseline avoids.
        """
        peers = self.peers[node.node]
        usual_total = median(peer.total for peer in peers)
        normal = [peer for peer in peers if peer not in odd] or peers
        baseline = sorted(normal, key=lambda peer: abs(peer.total - usual_total))[:_TYPICAL]
        if node.total >= _RATIO * usual_total:  # the total then says best how large the excess is
            numbers = [TOTAL]
        finding, locations = self.explained(FindingType.OUTLIER, node, baseline, numbers)
        if finding.is_total or not numbers[1:]:
            return finding, locations
        if node.weights_at(locations)[0] >= _RATIO * baseline[0].weights_at(locations)[0]:
            return finding, locations
        # The unusual frames share only a caller that is as heavy on the peers. Explain one of them.
        heaviest = max(numbers, key=lambda n: node.through[n] - baseline[0].through[n])
        return self._draft(node, [heaviest], odd)

    def _with_figures(
        self, node: Weighed, finding: Finding, place: int, sums: Callable[[Weighed], list[int]]
    ) -> Finding | None:
        """Adds exact weights, `sums(node)[place]`, to a finding. Returns None if they refute it."""
        peers = self.peers[node.node]
        weight, *weights = (sums(profile)[place] for profile in (node, *peers))
        usual, usual_total = median(weights), median(peer.total for peer in peers)
        if not finding.is_total and weight < math.sqrt(_RATIO) * usual:
            return None
        excess = Excess(
            node.node,
            tuple(peer.node for peer in peers),
            weight,
            round(usual),
            round(node.total),
            round(usual_total),
            median(part / (peer.total or 1) for part, peer in zip(weights, peers)),
            self.length,
            self.length or node.whole.duration_nanos,
        )
        size = node.total - usual_total if finding.is_total else weight - usual
        return replace(finding, figures=(excess,), severity=size / self.tolerance(node.whole).large)

    def _label(self, node: Weighed, baseline: Sequence[Weighed], within: set[int]) -> Label | None:
        """Returns a label that most of the excess has and the baseline mostly lacks, or None."""
        table, excesses, usual = self.run.table, Counter[int](), Counter[int]()
        for profile in (node, *baseline) if any(node.capture.labels) else ():
            capture, factor = profile.capture, profile.factor
            factor *= 1 if profile is node else -1 / len(baseline)
            columns = capture.stacks, capture.labels, capture.values[self.sample_type]
            for stack, labels, weight in zip(*columns):
                usual[labels] += weight * (profile is not node)
                if not within or not within.isdisjoint(table.stacks[stack]):
                    excesses[labels] += round(weight * factor)

        def held_by_most(weights: Counter[int], share: float) -> list[Label]:
            sums = Counter[Label]()
            for labels, weight in weights.items():
                sums.update(dict.fromkeys(table.label_sets[labels], weight))
            enough = share * sum(weights.values())
            return [label for label, weight in sums.most_common() if weight > enough > 0]

        everywhere = set.intersection(*(set(table.label_sets[s]) for s in usual or [0]))
        common = {*held_by_most(usual, 1 / 2), *everywhere}
        telling = (
            label
            for label in held_by_most(excesses, 2 / 3)
            if isinstance(label.value, str) and label.key not in RUNTIME_LABELS
        )
        return next((label for label in telling if label not in common), None)

    @cached_property
    def _naming(self) -> dict[str, tuple[float, set[object], Detail]]:
        """Maps a profile's path to its share of named frames, problems and debug-info level."""
        details = {binary.build_id: binary.detail for binary in self.run.binaries if binary.engine}
        mappings = self.run.table.mappings
        return {
            record.path: (
                record.named_share or 0,
                {(problem.code, problem.details.get("binary")) for problem in record.problems},
                # A profile that came with its names has all there are.
                details.get(mappings[record.captures[0].program].build_id, Detail.INLINES),
            )
            for record in self.run.profiles
            if record.captures
        }
