"""The weight that passes through a place: estimated for all places, and exact for a few.

Adding up every frame of every stack would take as long as the rest of a run. A place that can be a
finding holds a good part of a node's weight, so a sample of the stacks, drawn by weight, shows it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from symbolize_app.analysis.places import Place
from symbolize_app.binary.frames import Line
from symbolize_app.profile.table import Capture, Table

StackWeights = Mapping[int, int]

_DRAWS = 12  # from the stacks that hold the least weight that matters
_MOST_DRAWS = 2000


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

    def estimate(self, weights: StackWeights, least: float) -> dict[Place, float]:
        """Good to a fraction of `least`. A place with much less than that may be left out."""
        step = max(least / _DRAWS, sum(weights.values()) / _MOST_DRAWS, 1)
        by_location: dict[int, float] = defaultdict(float)
        for stack, weight in drawn(weights, step):
            for location in set(self.table.stacks[stack]):
                by_location[location] += weight
        by_place: dict[Place, float] = defaultdict(float)
        for location, weight in by_location.items():
            if weight > 2 * step:
                for place in set(self.places_at(location)):
                    by_place[place] += weight
        return by_place

    def weigh(
        self, places: Collection[Place], profiles: Iterable[StackWeights]
    ) -> dict[Place, list[int]]:
        """Each place's exact weight in each of the profiles."""
        listed, columns = list(places), []
        held = self._held(listed)
        wanted, stacks = set(held), self.table.stacks
        for weights in profiles if listed else ():
            by_locations: dict[frozenset[int], int] = defaultdict(int)
            for stack, weight in weights.items():
                if found := wanted.intersection(stacks[stack]):
                    by_locations[frozenset(found)] += weight
            column = [0] * len(listed)
            for locations, weight in by_locations.items():
                for index in set[int]().union(*map(held.__getitem__, locations)):
                    column[index] += weight
            columns.append(column)
        return dict(zip(listed, map(list, zip(*columns))))

    def through(self, place: Place, weights: StackWeights) -> dict[int, int]:
        """The stacks that have the place."""
        lacks, stacks = set(self._held([place])).isdisjoint, self.table.stacks
        return {stack: weight for stack, weight in weights.items() if not lacks(stacks[stack])}

    def _held(self, places: Sequence[Place]) -> dict[int, list[int]]:
        """For each location that has any of the places, their indexes."""
        indexes = {place: index for index, place in enumerate(places)}
        named = (self._by_name.get(name, ()) for name in {each.name for each in places})
        found = (
            (location, [indexes[each] for each in self.places_at(location) if each in indexes])
            for location in set[int]().union(*named)
        )
        return {location: own for location, own in found if own}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        locations = defaultdict(list)
        for index, location in enumerate(self.table.locations):
            for line in location.lines:
                locations[line.function.name].append(index)
        return locations


def drawn(weights: StackWeights, step: float) -> Iterable[tuple[int, float]]:
    """Each stack of `step` or more as it is, and one of the others for every `step` they hold."""
    owed = step / 2
    for stack, weight in weights.items():
        if weight >= step:
            yield stack, weight
        else:
            owed += weight
            if owed >= step:
                owed -= step
                yield stack, step
