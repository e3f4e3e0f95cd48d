"""The place rule: from the frames that share an excess to the one line that accounts for it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.findings.weighing import StackWeights, Weigher
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place, line_place
from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.profile.table import Table
from symbolize_app.util.problems import Problem

_MOST = 0.5
_EQUAL = 0.02  # of the excess: normal weights that differ by less count as equal
_SHARED = 0.25  # a place with that much of its excess in a cause's stacks is no second cause
_MOST_CAUSES = 5  # on one node
_STACKS_READ = 300
_SHORT_STACK = 5
_CALLEES = 2


class Surplus(NamedTuple):
    excess: float
    normal: float


class Site(NamedTuple):
    """A frame within a stack, as a finding shows it."""

    place: Place
    is_own: bool
    stack: tuple[Place, ...]
    short_stack: tuple[Place, ...]
    is_folded: bool

    def in_finding(self, finding: Finding) -> Finding:
        caveats = (Problem(ClusterProblem.FOLDED_PLACE),) if self.is_folded else ()
        return replace(
            finding,
            place=self.place,
            stack=self.stack,
            short_stack=self.short_stack,
            caveats=caveats,
        )


class _Frame(NamedTuple):
    weight: float  # within the stacks that were read
    depth: float  # its mean distance from their leaves
    is_own: bool


class Locator:
    """Finds causes among one capture's stacks."""

    def __init__(self, weigher: Weigher, own: OwnCode, weights: StackWeights) -> None:
        self._weigher, self._own, self._weights = weigher, own, weights

    def causes(self, unusual: Mapping[Place, Surplus]) -> Iterator[Place]:
        """One place for each separate excess, the largest first."""
        left = dict(unusual)
        for _ in range(_MOST_CAUSES):
            if not left:
                return
            widest = max(left, key=lambda each: (left[each].excess, each))
            cause = self._narrowed(widest, left)
            yield cause
            frames = self._frames(cause)
            left = {
                place: surplus
                for place, surplus in left.items()
                if place not in (cause, widest)
                and not (
                    place in frames
                    and frames[place].weight >= _SHARED * min(surplus.excess, unusual[cause].excess)
                )
            }

    def _narrowed(self, widest: Place, unusual: Mapping[Place, Surplus]) -> Place:
        """Of the frames that hold most of the excess, the least normal, and then the innermost."""
        frames, excess = self._frames(widest), unusual[widest].excess
        holders = [
            place
            for place, frame in frames.items()
            if place in unusual and min(frame.weight, unusual[place].excess) > _MOST * excess
        ] or [widest]
        own = [each for each in holders if frames[each].is_own]
        if not own:  # the line that calls the library has too much normal weight to stand out
            callers = [
                p
                for p, e in frames.items()
                if e.is_own and e.weight > _MOST * frames[widest].weight
            ]
            if callers:
                return min(callers, key=lambda each: (frames[each].depth, each))
        least = min(unusual[each].normal for each in own or holders) + _EQUAL * excess
        equals = [each for each in own or holders if unusual[each].normal <= least]
        return min(equals, key=lambda each: (frames[each].depth, each))

    def _frames(self, place: Place) -> dict[Place, _Frame]:
        """Of the stacks through the place. The heaviest stand for all where there are many."""
        weigher, through = self._weigher, self._weigher.through(place, self._weights)
        read = heapq.nlargest(_STACKS_READ, through, key=through.__getitem__)
        scale = sum(through.values()) / sum(map(through.__getitem__, read))
        weights, depths, own = defaultdict[Place, int](int), defaultdict[Place, int](int), set()
        for stack in read:
            seen: dict[Place, int] = {}
            for location in weigher.table.stacks[stack]:
                for each, is_own in zip(weigher.places_at(location), self._own.flags(location)):
                    seen.setdefault(each, len(seen))
                    if is_own:
                        own.add(each)
            for each, depth in seen.items():
                weights[each] += through[stack]
                depths[each] += through[stack] * depth
        return {at: _Frame(w * scale, depths[at] / w, at in own) for at, w in weights.items()}

    def site(self, place: Place) -> Site:
        """In its heaviest stack, which also gives a function its line."""
        weigher, through = self._weigher, self._weigher.through(place, self._weights)
        stack = max(through, key=through.__getitem__)
        depth = list(map(weigher.place_of, weigher.table.lines(stack))).index(place)
        return site_in(weigher.table, self._own, stack, depth)


def site_in(table: Table, own: OwnCode, stack: int, depth: int | None = None) -> Site:
    """The frame at `depth` of a stack that has one; by default, the innermost of own code."""
    places = tuple(map(line_place, table.lines(stack)))
    flags = [flag for location in table.stacks[stack] for flag in own.flags(location)]
    if depth is None:
        depth = flags.index(True) if any(flags) else 0
    callees = [at for at in range(depth) if flags[at] or at == 0]
    callers = [at for at in range(depth + 1, len(places)) if flags[at] or not flags[depth]]
    shown = [*callees[:1], *callees[1:][1 - _CALLEES :], depth, *callers][:_SHORT_STACK]
    location = [at for at in table.stacks[stack] for _ in table.lines_at(at)][depth]
    short_stack, is_folded = tuple(places[at] for at in shown), table.locations[location].is_folded
    return Site(places[depth], flags[depth], places, short_stack, is_folded)
