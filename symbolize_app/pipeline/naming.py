"""Asks the symbolizer about the table's unnamed locations, and writes its answers into them."""

from __future__ import annotations

from functools import cache, partial
from operator import attrgetter
from typing import cast

from symbolize_app.pipeline.load import Loaded
from symbolize_app.profile.table import Capture, Location
from symbolize_app.symbolizer.module import Query, RuntimeAddress, Step, steps_in
from symbolize_app.symbolizer.symbolizer import Symbolized, Symbolizer
from symbolize_app.util.ordering import grouped, sums_by_key
from symbolize_app.util.problems import Problem


def name_locations(loaded: Loaded, symbolizer: Symbolizer) -> dict[int, Symbolized]:
    """Symbolizes the loaded profiles' bare addresses in place. Returns the results by mapping."""
    locations = loaded.table.locations
    bare = (at for at in range(loaded.first_location, len(locations)) if not locations[at].lines)
    used = loaded.table.stacks.used_among(bare, loaded.first_stack)
    unnamed = loaded.asked = grouped(used, lambda index: locations[index].mapping)

    @cache
    def steps() -> dict[int, list[Step]]:
        stacks = ((loaded.table.stacks[s], share) for s, share in summed_shares(loaded).items())
        place = attrgetter("mapping", "address")
        return steps_in(stacks, lambda index: place(locations[index]), loaded.modules, loaded.exact)

    queries = [
        Query(
            loaded.modules[mapping],
            cast("list[RuntimeAddress]", [locations[index].address for index in indexes]),
            partial(lambda mapping: steps()[mapping], mapping),
            mapping in loaded.from_perf,
        )
        for mapping, indexes in unnamed.items()
    ]
    results = dict(zip(unnamed, symbolizer.symbolize_all(queries)))
    for mapping, indexes in unnamed.items():
        for index, found in zip(indexes, results[mapping].frames):
            address = locations[index].address
            if isinstance(found, Problem):
                locations[index] = Location((), mapping, address, problem=found)
            else:
                locations[index] = Location(found.lines, mapping, address, found.is_folded)
    return results


def stack_shares(capture: Capture) -> dict[int, float]:
    """Returns each stack's share of the capture's absolute values. If all are 0, each counts 1."""
    assert capture.default_type is not None
    values = list(map(abs, capture.values[capture.default_type]))
    if not any(values):
        values = [1] * len(values)
    total = sum(values)
    return sums_by_key(zip(capture.stacks, (value / total for value in values)))


def summed_shares(loaded: Loaded) -> dict[int, float]:
    """Returns each stack's share summed over the captures, so that all captures weigh the same."""
    captures = (capture for record in loaded.records for capture in record.captures)
    return sums_by_key(pair for capture in captures for pair in stack_shares(capture).items())
