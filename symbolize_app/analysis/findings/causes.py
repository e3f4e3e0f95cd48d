"""The place rule: from the frames that share an excess to the one line that accounts for it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.analysis.findings.weighing import StackSample, Weigher
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place, line_place
from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.profile.table import Table
from symbolize_app.util.problems import Problem

_MOST, _NEARLY_ALL = 0.5, 0.9
_EQUAL = 0.02  # of the excess: normal weights that differ by less count as equal
_OF_EQUALS = 2 / 3  # a line with less of its caller's excess is only a part of the cause
_SHARED = 0.25  # a place with that much of its excess in a cause's stacks is no second cause
_MOST_CAUSES = 5  # on one node
_FEW, _RIVALS = 24, 6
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
    """A place, within the stacks that pass through another."""

    weight: float
    depth: float  # its mean distance from their leaves
    stack: int  # one that has it


class _Cause(NamedTuple):
    place: Place
    whole: Place  # the place's equal that holds the most: all that passes there is this cause
    rivals: list[Place]  # the frames that it was chosen from


class CauseFinder:
    """Finds causes in a sample of one capture's stacks."""

    def __init__(self, weigher: Weigher, own: OwnCode, sample: StackSample) -> None:
        self._weigher, self._own, self._weights = weigher, own, sample.weights
        self._step = sample.step
        self._through = cache(self._find_through)

    def causes(self, unusual: Mapping[Place, Surplus]) -> list[Place]:
        """One place for each separate excess, the largest first."""
        return [each.place for each in self._causes(unusual)]

    def contenders(self, estimated: Mapping[Place, Surplus]) -> list[Place]:
        """The places that are worth weighing exactly. One deep stack brings hundreds."""
        places = list(estimated)
        if len(places) > _FEW:
            places = [at for each in self._causes(estimated) for at in each.rivals]
        libraries = (e for e in places if not self._is_own(e, self._through(e)[0]))
        return list(dict.fromkeys([*places, *filter(None, map(self._own_caller, libraries))]))

    def site(self, place: Place) -> Site:
        """In its heaviest stack, which also gives a function its line."""
        weigher = self._weigher
        stack = max(self._through(place), key=self._weights.__getitem__)
        depth = list(map(weigher.place_of, weigher.table.lines(stack))).index(place)
        return site_in(weigher.table, self._own, stack, depth)

    def has(self, place: Place) -> bool:
        return bool(self._through(place))

    def is_within(self, inner: Place, outer: Place) -> bool:
        """Whether nearly all the weight through the one passes through the other."""
        through, weight_of = self._through(inner), self._weights.__getitem__
        shared = set(self._through(outer)).intersection(through)
        return sum(map(weight_of, shared)) > _NEARLY_ALL * sum(map(weight_of, through))

    def _causes(self, unusual: Mapping[Place, Surplus]) -> Iterator[_Cause]:
        left = dict(unusual)
        for _ in range(_MOST_CAUSES):
            if not left:
                return
            widest = max(left, key=lambda each: (left[each].excess, each))
            cause = self._narrowed(widest, left)
            yield cause
            excess = left[cause.whole].excess
            for place, frame in self._frames(cause.whole, left).items():
                if frame.weight >= _SHARED * min(left[place].excess, excess):
                    del left[place]
            for place in (widest, cause.whole, cause.place):
                left.pop(place, None)

    def _narrowed(self, widest: Place, unusual: Mapping[Place, Surplus]) -> _Cause:
        """Of the frames that hold most of the excess, the least normal, and then the innermost."""
        frames, (excess, normal) = self._frames(widest, unusual), unusual[widest]
        holders = [
            place
            for place, frame in frames.items()
            if min(frame.weight, unusual[place].excess) > _MOST * excess or place == widest
        ]
        holders.sort(key=lambda each: (unusual[each].normal, each))
        own = next((each for each in holders if self._is_own(each, frames[each].stack)), None)
        least = unusual[own or holders[0]].normal + min(_EQUAL * excess, self._step / 2)
        equals = [
            each
            for each in holders
            if unusual[each].normal <= least and (not own or self._is_own(each, frames[each].stack))
        ]
        whole = max(equals, key=lambda each: (unusual[each].excess, frames[each].depth, each))
        if least < normal:  # the excess of a wide frame may be that of several causes
            cause = self._narrowed(whole, unusual)
            is_part = unusual[cause.whole].excess < _OF_EQUALS * excess
            return cause._replace(rivals=[widest, *cause.rivals]) if is_part else cause
        equals = [e for e in equals if unusual[e].excess >= _OF_EQUALS * unusual[whole].excess]
        equals.sort(key=lambda each: (frames[each].depth, each))
        if own:
            return _Cause(equals[0], whole, [whole, *equals[:_RIVALS]])
        return _Cause(self._own_caller(whole) or equals[0], whole, [whole, equals[0]])

    def _own_caller(self, place: Place) -> Place | None:
        """Of a library's frame, where the call has too much normal weight to stand out itself."""
        weigher, weights, through = self._weigher, self._weights, self._through(place)
        most = _MOST * sum(map(weights.__getitem__, through))
        for location in weigher.table.stacks[max(through, key=weights.__getitem__)]:
            for each, is_own in zip(weigher.places_at(location), self._own.flags(location)):
                if is_own:
                    lacks = weigher.locations_of(each).isdisjoint
                    if (
                        sum(weights[e] for e in through if not lacks(weigher.table.stacks[e]))
                        > most
                    ):
                        return each
        return None

    def _frames(self, place: Place, wanted: Collection[Place]) -> dict[Place, _Frame]:
        sums: dict[Place, tuple[float, float, int]] = {}
        for stack in self._through(place):
            weight = self._weights[stack]
            for each, depth in self._weigher.depths(stack, wanted).items():
                total, moment, _ = sums.get(each, (0, 0, stack))
                sums[each] = total + weight, moment + weight * depth, stack
        return {at: _Frame(w, moment / w, stack) for at, (w, moment, stack) in sums.items()}

    def _find_through(self, place: Place) -> list[int]:
        lacks, stacks = self._weigher.locations_of(place).isdisjoint, self._weigher.table.stacks
        return [stack for stack in self._weights if not lacks(stacks[stack])]

    def _is_own(self, place: Place, stack: int) -> bool:
        weigher = self._weigher
        location = min(weigher.locations_of(place).intersection(weigher.table.stacks[stack]))
        return self._own.flags(location)[weigher.places_at(location).index(place)]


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
