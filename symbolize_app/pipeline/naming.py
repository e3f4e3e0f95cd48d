"""Asks the symbolizer about the table's unnamed locations, and writes its answers into them."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial
from operator import attrgetter

from symbolize_app.pipeline.load import Loaded
from symbolize_app.profile.table import Capture, Location
from symbolize_app.symbolizer.module import Step, steps_in
from symbolize_app.symbolizer.symbolizer import Query, Symbolized, Symbolizer
from symbolize_app.util.problems import Problem


def name_locations(loaded: Loaded, symbolizer: Symbolizer) -> dict[int, Symbolized]:
    """The result for each mapping that had unnamed samples."""
    locations = loaded.table.locations
    unnamed = loaded.asked
    bare = (e for e in range(loaded.first_location, len(locations)) if not locations[e].lines)
    for index in loaded.table.stacks.used_among(bare, loaded.first_stack):
        unnamed.setdefault(locations[index].mapping, []).append(index)

    @cache
    def steps() -> dict[int, list[Step]]:
        stacks = ((loaded.table.stacks[s], share) for s, share in summed_shares(loaded).items())
        place = attrgetter("mapping", "address")
        return steps_in(stacks, lambda index: place(locations[index]), loaded.modules, loaded.exact)

    queries = [
        Query(
            loaded.modules[mapping],
            [locations[index].address for index in indexes],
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
    """Each stack's share of the default sample type's absolute values; equal where all are 0."""
    assert capture.default_type is not None
    values = list(map(abs, capture.values[capture.default_type]))
    if not any(values):
        values = [1] * len(values)
    total = sum(values)
    shares: dict[int, float] = defaultdict(float)
    for stack, value in zip(capture.stacks, values):
        shares[stack] += value / total
    return shares


def summed_shares(loaded: Loaded) -> dict[int, float]:
    """By stack, with each capture counting as much as any other."""
    summed: dict[int, float] = defaultdict(float)
    for capture in (each for record in loaded.records for each in record.captures):
        for stack, share in stack_shares(capture).items():
            summed[stack] += share
    return summed
