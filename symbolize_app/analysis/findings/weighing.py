"""The weight that passes through a place: estimated for all places, and exact for a few.

Adding up every frame of every stack would take as long as the rest of a run. A place that can be a
finding holds a good part of a node's weight, so a sample of the stacks, drawn by weight, shows it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from symbolize_app.analysis.places import Place
from symbolize_app.binary.frames import Line
from symbolize_app.profile.table import Capture, Table

StackWeights = Mapping[int, int]

_DRAWS = 16  # from the stacks that hold the least weight that matters
_MOST_DRAWS = 2000


class StackSample(NamedTuple):
    """Stacks drawn by weight, each with the weight that it stands for."""

    weights: dict[int, float]
    step: float


def sample_of(weights: StackWeights, least: float) -> StackSample:
    """Good to a fraction of `least`. A stack that weighs a step or more is there as it is."""
    step = max(least / _DRAWS, sum(weights.values()) / _MOST_DRAWS, 1)
    drawn: dict[int, float] = {}
    owed = step / 2
    for stack, weight in weights.items():
        if weight >= step:
            drawn[stack] = weight
        elif (owed := owed + weight) >= step:
            owed -= step
            drawn[stack] = step
    return StackSample(drawn, step)


class Weigher:
    """Unnamed code is no place. By function, a place has no file or line."""

    def __init__(self, table: Table, captures: Iterable[Capture]) -> None:
        """Hide frames first: that adds locations to the table, and these are listed only once."""
        self.table = table
        # Lines move from build to build, and names seldom do.
        builds = {table.mappings[each.program].build_id for each in captures}
        self.by = "line" if len(builds) == 1 else "function"
        self._places: dict[int, tuple[Place, ...]] = {}

    def place_of(self, line: Line) -> Place:
        function = line.function
        if self.by == "function":
            return Place(function.name)
        return Place(function.name, function.filename, line.line)

    def places_at(self, location: int) -> tuple[Place, ...]:
        """Innermost first."""
        if location not in self._places:
            lines = self.table.locations[location].lines
            self._places[location] = tuple(map(self.place_of, lines))
        return self._places[location]

    def estimate(self, sample: StackSample) -> dict[Place, float]:
        """A place with only a draw or two is left out."""
        by_location: dict[int, float] = defaultdict(float)
        for stack, weight in sample.weights.items():
            for location in set(self.table.stacks[stack]):
                by_location[location] += weight
        by_place: dict[Place, float] = defaultdict(float)
        for location, weight in by_location.items():
            if weight > sample.step:
                for place in set(self.places_at(location)):
                    by_place[place] += weight
        return by_place

    def weigh(
        self, places: Collection[Place], profiles: Iterable[StackWeights]
    ) -> dict[Place, list[int]]:
        """Each place's exact weight in each of the profiles."""
        held = defaultdict(list)
        for place in places:
            for location in self.locations_of(place):
                held[location].append(place)
        wanted, stacks, columns = set(held), self.table.stacks, []
        for weights in profiles if places else ():
            by_locations: dict[frozenset[int], int] = defaultdict(int)
            for stack, weight in weights.items():
                if found := wanted.intersection(stacks[stack]):
                    by_locations[frozenset(found)] += weight
            column = dict.fromkeys(places, 0)
            for locations, weight in by_locations.items():
                for place in {place for location in locations for place in held[location]}:
                    column[place] += weight
            columns.append(column)
        return {place: [each[place] for each in columns] for place in places}

    def locations_of(self, place: Place) -> set[int]:
        return self._locations[place]

    @cached_property
    def _locations(self) -> dict[tuple[str, str, int], set[int]]:
        """By plain tuples, which equal places and are quicker to make."""
        locations, by_line = defaultdict(set), self.by == "line"
        for index, location in enumerate(self.table.locations):
            for function, line, _ in location.lines:
                key = (
                    (function.name, function.filename, line) if by_line else (function.name, "", 0)
                )
                locations[key].add(index)
        return locations
