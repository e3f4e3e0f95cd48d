"""Works out the frames at every code address, as ranges of addresses with equal frames.

Frames can change only at the ends of DWARF's ranges and at the rows of its line tables. So only
these boundaries are looked up, and one too many costs only time.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from symbolize_app.binary.dwarf.batches import Batch, RawFrame
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.entries import all_functions, next_call
from symbolize_app.binary.dwarf.lines import line_table, row_addresses
from symbolize_app.binary.dwarf.ranges import entry_ranges, listed_ranges, unit_ranges
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import DwarfFile, Unit
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.pclntab import BadPclntab, Pclntab, find_chains
from symbolize_app.util.ordering import numbering

_Frames = Sequence[tuple[Any, Any, int]]  # a `Chain`, or a list of `RawFrame`s


class RangeRun(NamedTuple):
    """Describes a gapless stretch of addresses, and the rows of a `RangeTable` that cover it."""

    start: int
    end: int
    rows: range


class RangeTable:
    """Holds ranges of addresses, each with its innermost scope, its file and its line.

    A scope is a function or an inlined call. The columns of names and files hold indexes into
    `names` and `paths`. If these come from DWARF, the caller replaces them with their text.
    """

    def __init__(self, boundaries: Iterable[int], chains: Mapping[Any, _Frames]) -> None:
        """`chains` maps a boundary address to the frames up to the next. The last one has none."""
        self.runs: list[RangeRun] = []
        self.starts = array("Q")
        self.scopes, self.files, self.lines = array("I"), array("I"), array("I")
        names, paths = numbering(), numbering()
        scopes = numbering()
        scopes[0, 0, 0, -1]  # scope 0 stands for no caller
        last: _Frames = ()
        first_row = 0
        for address in boundaries:
            chain = chains.get(address, ())
            if chain == last:
                continue
            if not chain:
                rows = range(first_row, len(self.starts))
                self.runs.append(RangeRun(self.starts[first_row], address, rows))
                first_row, last = rows.stop, ()
                continue
            # An inlined call's file and line are those of its caller's frame.
            scope = file = line = 0
            for name, path, own_line in reversed(chain):
                scope = scopes[names[name], scope, file, line]
                file, line = paths[path], own_line
            last = chain
            self.starts.append(address)
            self.scopes.append(scope)
            self.files.append(file)
            self.lines.append(line)
        self.names, self.paths = list(names), list(paths)
        columns = zip((0, 0, 0, 0), *list(scopes)[1:])
        self.scope_names, self.callers, self.call_files, self.call_lines = (
            array("I", column) for column in columns
        )


def tabulate(cuts: Sequence[int], batch: Batch) -> RangeTable:
    """Returns the address ranges of a batch of compile units, each range with its frames.

    `cuts` are the sorted addresses where units start or end. Each address in the batch is a cut,
    and stands for all the addresses up to the next cut.
    """
    boundaries: set[int] = set()

    def look_up(unit: Unit, starts: list[int]) -> dict[int, list[RawFrame]]:
        inner, addresses = sorted(_within_unit(unit)), []
        for start in starts:
            end = cuts[bisect_right(cuts, start)]
            addresses += [start, *inner[bisect_right(inner, start) : bisect_left(inner, end)]]
            boundaries.add(end)
        boundaries.update(addresses)
        return batch.chains(unit, addresses)

    chains = batch.gather(look_up)
    return RangeTable(sorted(boundaries), chains)


def between_units(elf: ElfFile) -> set[int]:
    """Returns the addresses where compile units' code starts or ends. Skips damaged units."""
    file, found = DwarfFile(elf.stream, find_dwarf(elf)), set[int]()
    for _, ranges in listed_ranges(file):
        found.update(*ranges)
    for header in file.headers():
        with suppress(*DAMAGE):
            found.update(*unit_ranges(file.read(header)))
    return found


def _within_unit(unit: Unit) -> set[int]:
    """Returns where each line, function and inlined call of a unit starts and ends."""
    found = row_addresses(table) if (table := line_table(unit)) else set()
    for _, function, values, position in all_functions(unit):
        ranges = list(entry_ranges(unit, function, values))
        found.update(*ranges)
        is_live = any(start >= unit.code_start for start, _ in ranges)
        depth = int(is_live and function.has_children)
        while depth:
            call, position, depth = next_call(unit, position, depth)
            if call:
                values, position = call.read(unit.data, position)
                depth += call.has_children
                found.update(*entry_ranges(unit, call, values))
    return found


def tabulate_go(table: Pclntab, described: Iterable[RangeTable]) -> RangeTable:
    """Returns Go's frames by range, for code not in `described`. May raise `pclntab.DAMAGE`."""
    edges = sorted(at for other in described for run in other.runs for at in (run.start, run.end))
    found = {*edges, *(table.text + entry for entry in table.entries)}
    for index, entry in enumerate(table.entries[:-1]):
        function = table.function(index)
        for offset in (function.files, function.lines, function.inline_indexes):
            ends = table.values(offset, function.size).ends
            found.update(table.text + entry + end for end in ends)
    boundaries = sorted(found)
    outside = [address for address in boundaries if bisect_right(edges, address) % 2 == 0]
    chains, damaged = find_chains(table, cast(list[ElfAddress], outside))
    if damaged:
        raise BadPclntab("a function's tables are damaged")
    return RangeTable(boundaries, chains)
