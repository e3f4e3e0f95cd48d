"""Asks the symbolizer about the table's unnamed locations, and writes its answers into them."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial

from symbolize_app.pipeline.load import Loaded
from symbolize_app.profile.table import Capture, Location
from symbolize_app.symbolizer.symbolizer import Query, Symbolized, Symbolizer
from symbolize_app.util.problems import Problem


def name_locations(loaded: Loaded, symbolizer: Symbolizer) -> dict[int, Symbolized]:
    """The result for each mapping that had unnamed samples."""
    locations = loaded.table.locations
    unnamed = loaded.asked
    bare = (e for e in range(loaded.first_location, len(locations)) if not locations[e].lines)
    for index in loaded.table.stacks.used_among(bare, loaded.first_stack):
        unnamed.setdefault(locations[index].mapping, []).append(index)

    caller_weights = cache(partial(_caller_weights, loaded))

    def call_sites(indexes: list[int]) -> list[int]:
        weights = caller_weights()
        callers = [each for each in indexes if each in weights and each not in loaded.exact]
        callers.sort(key=weights.__getitem__, reverse=True)
        return [locations[each].address for each in callers]

    queries = [
        Query(
            loaded.modules[mapping],
            [locations[each].address for each in indexes],
            partial(call_sites, indexes),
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


def _caller_weights(loaded: Loaded) -> dict[int, float]:
    """Of the locations that stand above a leaf, and so hold return addresses.

    Kernel frames do not count as that leaf: the frame above them was interrupted.
    """
    table = loaded.table
    kernel = {i for i, each in enumerate(table.mappings) if each.path.startswith("[kernel")}
    weights: dict[int, float] = defaultdict(float)
    for stack, share in summed_shares(loaded).items():
        locations, first = table.stacks[stack], 1
        while first < len(locations) and table.locations[locations[first - 1]].mapping in kernel:
            first += 1
        for location in locations[first:]:
            weights[location] += share
    return weights
