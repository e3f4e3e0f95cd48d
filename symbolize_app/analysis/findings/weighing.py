"""The weight that passes through a place: estimated for all places, and exact for a few.

Adding up every frame of every stack would take as long as the rest of a run. A place that can be a
finding holds a good part of a node's weight, so a sample of the stacks, drawn by weight, shows it.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

from symbolize_app.analysis.places import Place, line_place
from symbolize_app.binary.frames import Line
from symbolize_app.profile.table import Capture, StackWeights, Table

_DRAWS = 10  # from the stacks that hold the least weight that matters
_MOST_DRAWS = 500


class StackSample(NamedTuple):
    """Stacks drawn by weight, each with the weight that it stands for."""

    weights: dict[int, float]
    step: float


def sample_of(weights: StackWeights, least: float) -> StackSample:
    """Good to a fraction of `least`. A stack that weighs a step or more is there as it is."""
    step = max(least / _DRAWS, sum(weights.weights) / _MOST_DRAWS, 1)
    drawn: dict[int, float] = {}
    owed = step / 2
    for stack, weight in zip(*weights):
        if weight >= step:
            drawn[stack] = weight
        elif (owed := owed + weight) >= step:
            owed -= step
            drawn[stack] = step
    return StackSample(drawn, step)


class Estimate(NamedTuple):
    """The weight through each place, as a sample shows it."""

    numbers: Mapping[tuple[str, str, int], int]
    keys: Sequence[tuple[str, str, int]]
    drawn: Sequence[int]  # sorted numbers. Arrays, as every node's estimate is held at once
    weights: Sequence[float]

    def at(self, place: Place) -> float:
        number = self.numbers[place]
        index = bisect_left(self.drawn, number)
        return self.weights[index] if number in self.drawn[index : index + 1] else 0

    def above(self, least: float) -> dict[Place, float]:
        pairs = zip(self.drawn, self.weights)
        return {Place(*self.keys[number]): each for number, each in pairs if each >= least}


class Weigher:
    """Unnamed code is no place. By function, a place has no file or line."""

    def __init__(self, table: Table, captures: Iterable[Capture]) -> None:
        """Hide frames first: that adds locations to the table, and these are listed only once."""
        self.table = table
        # Lines move from build to build, and names seldom do.
        builds = {table.mappings[each.program].build_id for each in captures}
        self.by = "line" if len(builds) == 1 else "function"
        # Places go by number here, and start as plain tuples, which equal them and cost less.
        numbers: dict[tuple[str, str, int], int] = defaultdict(count().__next__)
        self._numbers_at = [
            [numbers[f.name, f.filename, line] for f, line, _ in location.lines]
            if self.by == "line"
            else [numbers[each.function.name, "", 0] for each in location.lines]
            for location in table.locations
        ]
        self._numbers, self._keys = dict(numbers), list(numbers)
        self._locations: dict[int, list[int]] = defaultdict(list)
        for location, own in enumerate(self._numbers_at):
            for number in own:
                self._locations[number].append(location)

    def place_of(self, line: Line) -> Place:
        return Place(line.function.name) if self.by == "function" else line_place(line)

    def places_at(self, location: int) -> list[Place]:
        """Innermost first."""
        return [Place(*self._keys[each]) for each in self._numbers_at[location]]

    def locations_of(self, place: Place) -> set[int]:
        return set(self._locations[self._numbers[place]])

    def depths(self, stack: int, places: Iterable[Place]) -> dict[Place, int]:
        """For those of the places that the stack has, their distance from its leaf."""
        frames = list(
            chain.from_iterable(map(self._numbers_at.__getitem__, self.table.stacks[stack]))
        )
        depths = dict(zip(reversed(frames), reversed(range(len(frames)))))
        numbered = ((place, self._numbers[place]) for place in places)
        return {place: depths[number] for place, number in numbered if number in depths}

    def estimate(self, sample: StackSample) -> Estimate:
        draws, stacks = Counter[int](), self.table.stacks
        beyond: dict[int, float] = defaultdict(float)  # a step, in the stacks that weigh more
        for stack, weight in sample.weights.items():
            numbers = set[int]().union(*map(self._numbers_at.__getitem__, stacks[stack]))
            draws.update(numbers)
            if more := weight - sample.step:
                for number in numbers:
                    beyond[number] += more
        drawn, step = sorted(draws), sample.step
        weights = [draws[number] * step + beyond.get(number, 0) for number in drawn]
        return Estimate(self._numbers, self._keys, array("I", drawn), array("d", weights))

    def weigh(
        self, places: Collection[Place], profiles: Iterable[StackWeights]
    ) -> dict[Place, list[int]]:
        """Each place's exact weight in each of the profiles."""
        bits: dict[int, int] = defaultdict(int)  # for a location, one for each place that it has
        for index, place in enumerate(places):
            for location in self.locations_of(place):
                bits[location] |= 1 << index
        wanted_in, stacks, columns = set(bits).intersection, self.table.stacks, []
        for weights in profiles if places else ():
            by_bits: dict[int, int] = defaultdict(int)
            for stack, weight in zip(*weights):
                held = 0
                for location in wanted_in(stacks[stack]):
                    held |= bits[location]
                by_bits[held] += weight
            column = [0] * len(places)
            for held, weight in by_bits.items():
                while held:
                    index = held.bit_length() - 1
                    column[index] += weight
                    held ^= 1 << index
            columns.append(column)
        return dict(zip(places, map(list, zip(*columns))))
