"""The place rule: from the frames that share an excess to the one line that accounts for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.findings.weighing import StackWeights, Weigher, drawn
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place, line_place
from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.profile.table import Table
from symbolize_app.util.problems import Problem

_MOST = 0.5
_EQUAL = 0.02  # of the excess: normal weights that differ by less count as equal
_OF_EQUALS = 2 / 3  # a line with less of its caller's excess is only a part of the cause
_SHARED = 0.25  # a place with that much of its excess in a cause's stacks is no second cause
_MOST_CAUSES = 5  # on one node
_STACKS_READ = 100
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


_ABSENT = _Frame(0, 0, False)


class Locator:
    """Finds causes among one capture's stacks."""

    def __init__(self, weigher: Weigher, own: OwnCode, weights: StackWeights) -> None:
        self._weigher, self._own = weigher, own
        self._through = cache(lambda place: weigher.through(place, weights))

    def causes(self, unusual: Mapping[Place, Surplus]) -> Iterator[Place]:
        """One place for each separate excess, the largest first."""
        left = dict(unusual)
        for _ in range(_MOST_CAUSES):
            if not left:
                return
            widest = max(left, key=lambda each: (left[each].excess, each))
            cause, whole = self._narrowed(widest, left)
            yield cause
            frames, excess = self._frames(whole), left[whole].excess
            left = {
                place: surplus
                for place, surplus in left.items()
                if place != widest
                and frames.get(place, _ABSENT).weight < _SHARED * min(surplus.excess, excess)
            }

    def _narrowed(self, widest: Place, unusual: Mapping[Place, Surplus]) -> tuple[Place, Place]:
        """Of the frames that hold most of the excess, the least normal, and then the innermost.

        The second is the equal of it that holds the most: all that passes there is this cause.
        """
        frames, (excess, normal) = self._frames(widest), unusual[widest]
        holders = [
            place
            for place, frame in frames.items()
            if place in unusual and min(frame.weight, unusual[place].excess) > _MOST * excess
        ] or [widest]
        own = [each for each in holders if frames[each].is_own]
        least = min(unusual[each].normal for each in own or holders) + _EQUAL * excess
        equals = [each for each in own or holders if unusual[each].normal <= least]
        whole = max(equals, key=lambda each: (unusual[each].excess, each))
        if least < normal:  # the excess of a wide frame may be that of several causes
            return self._narrowed(whole, unusual)
        equals = [e for e in equals if unusual[e].excess >= _OF_EQUALS * unusual[whole].excess]
        if not own:  # the line that calls the library has too much normal weight to stand out
            most = _MOST * frames[widest].weight
            equals = [at for at, e in frames.items() if e.is_own and e.weight > most] or equals
        return min(equals, key=lambda each: (frames[each].depth, each)), whole

    def _frames(self, place: Place) -> dict[Place, _Frame]:
        """Of the stacks through the place, or of a sample of them where they are many."""
        weigher, through = self._weigher, self._through(place)
        step = sum(through.values()) / _STACKS_READ if len(through) > _STACKS_READ else 0
        weights, depths = defaultdict[Place, float](float), defaultdict[Place, float](float)
        own = set()
        for stack, weight in drawn(through, step):
            seen: dict[Place, int] = {}
            for location in weigher.table.stacks[stack]:
                for each, is_own in zip(weigher.places_at(location), self._own.flags(location)):
                    seen.setdefault(each, len(seen))
                    if is_own:
                        own.add(each)
            for each, depth in seen.items():
                weights[each] += weight
                depths[each] += weight * depth
        return {at: _Frame(w, depths[at] / w, at in own) for at, w in weights.items()}

    def site(self, place: Place) -> Site:
        """In its heaviest stack, which also gives a function its line."""
        weigher, through = self._weigher, self._through(place)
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
