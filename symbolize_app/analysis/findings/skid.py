"""Allows for where a CPU sample lands.

An interrupt stops a tight loop at one or two of its instructions, and at other ones in the next
process. So one line of the loop can have half of a node's samples and none of its peers'.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from symbolize_app.analysis.findings.weighing import Weigher
from symbolize_app.analysis.places import Place
from symbolize_app.profile.table import Location, StackWeights

_LOOP_BYTES = 128


class Leaves:
    """The instructions at which samples were taken, each with its weight on every node."""

    def __init__(self, weigher: Weigher, profiles: Sequence[StackWeights]) -> None:
        self._weigher, table = weigher, weigher.table
        self._rows: dict[int, list[int]] = defaultdict(lambda: [0] * len(profiles))
        for column, weights in enumerate(profiles):
            for stack, weight in zip(*weights):
                leaf = table.stacks.leaf(stack)
                if leaf is not None and table.locations[leaf].lines:
                    self._rows[leaf][column] += weight

    def in_calls(self, place: Place, row: Sequence[int]) -> list[int]:
        """The place's row, less the samples that were taken at the place itself."""
        own = [e for leaf, e in self._rows.items() if place in self._weigher.places_at(leaf)]
        return [weight - sum(at_leaves) for weight, *at_leaves in zip(row, *own)]

    def pooled(self, place: Place, row: Sequence[int]) -> list[int]:
        """The place's row, plus the samples that were taken right beside it."""
        weigher, locations = self._weigher, self._weigher.table.locations
        own = {leaf for leaf in self._rows if place in weigher.places_at(leaf)}
        beside = (
            weights
            for leaf, weights in self._rows.items()
            if leaf not in own and any(_are_near(locations[leaf], locations[at]) for at in own)
        )
        return list(map(sum, zip(row, *beside)))


def _are_near(one: Location, other: Location) -> bool:
    """Without addresses to go by, anywhere in one function is near."""
    if one.lines[-1].function.name != other.lines[-1].function.name:
        return False
    have_addresses = one.mapping == other.mapping and one.address and other.address
    return not have_addresses or abs(one.address - other.address) <= _LOOP_BYTES
