"""The ranges of Go's own table, for the code that DWARF does not describe."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain

from symbolize_app.binary.dwarf.lookup import RawFrame
from symbolize_app.binary.index.ranges import RangeRun, RangeTable
from symbolize_app.binary.pclntab.locate import GoModule
from symbolize_app.binary.pclntab.lookup import find_chains
from symbolize_app.binary.pclntab.table import BadPclntab
from symbolize_app.util.utf8 import encode


def tabulate_go(module: GoModule, described: Sequence[RangeRun]) -> RangeTable:
    """Leaves out the runs that are `described` already. Raises one of pclntab's `DAMAGE`."""
    edges = sorted(chain.from_iterable((run.start, run.end) for run in described))
    boundaries = sorted(_boundaries(module).union(edges))
    outside = [each for each in boundaries if bisect_right(edges, each) % 2 == 0]
    found, damaged = find_chains(module, outside)
    if damaged:
        raise BadPclntab("a function's tables are damaged")
    chains: dict[int, list[RawFrame]] = {
        address: [((encode(name), None), (encode(file),), line) for name, file, line in frames]
        for address, frames in found.items()
    }
    return RangeTable(boundaries, chains)


def _boundaries(module: GoModule) -> set[int]:
    table = module.table
    found = {module.text + entry for entry in table.entries}
    for index, entry in enumerate(table.entries[:-1]):
        function = table.function(index)
        for offset in (function.files, function.lines, function.inline_indexes):
            ends = table.values(offset, function.size).ends
            found.update(module.text + entry + end for end in ends)
    return found
