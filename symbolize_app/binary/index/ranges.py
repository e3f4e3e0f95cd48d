"""Works out the frames at every address of a unit, as ranges that a worker hands over.

Frames can change only at the ends of DWARF's ranges and at the rows of its line tables. So only
these boundaries are looked up, and one too many costs only time.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.entries import next_call, next_function
from symbolize_app.binary.dwarf.lines import LineTable, PathParts, row_addresses
from symbolize_app.binary.dwarf.lookup import RawFrame, SearchResult, look_up
from symbolize_app.binary.dwarf.names import RawName
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.ranges import entry_ranges, listed_ranges, unit_ranges
from symbolize_app.binary.dwarf.sections import DwarfSections
from symbolize_app.binary.dwarf.units import Unit, UnitFile, read_headers

_Key = TypeVar("_Key", bound=Hashable)


class Numbering(dict[_Key, int], Generic[_Key]):
    """Gives each new key the next number, from 0."""

    def __missing__(self, key: _Key) -> int:
        self[key] = number = len(self)
        return number


class RangeRun(NamedTuple):
    """Ranges that follow each other with no gap."""

    start: int
    end: int
    rows: range


class RangeTable:
    """Ranges of addresses, each with its innermost scope, its file and its line.

    A scope is a function or an inlined call. The columns of names and files hold indexes into
    `names` and `paths`, whose text is not yet fetched.
    """

    def __init__(self, boundaries: Iterable[int], chains: Mapping[int, Sequence[RawFrame]]) -> None:
        """`chains` gives the frames from each boundary to the next. The last has none."""
        self.runs: list[RangeRun] = []
        self.starts = array("Q")
        self.scopes, self.files, self.lines = array("I"), array("I"), array("I")
        names, paths = Numbering[RawName](), Numbering[PathParts]()
        scopes = Numbering[tuple[int, int, int, int]]()
        scopes[0, 0, 0, -1]  # scope 0 stands for no caller
        last: Sequence[RawFrame] = ()
        last_scopes: list[int] = []  # outermost first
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
            # A neighbour mostly has the same callers, whose scopes need not be looked up again.
            kept, most = 0, min(len(chain), len(last)) - 1
            while kept < most and chain[~kept] == last[~kept]:
                kept += 1
            del last_scopes[kept:]
            for depth in range(kept, len(chain)):
                name = names[chain[~depth][0]]
                if depth:
                    _, path, line = chain[-depth]
                    last_scopes.append(scopes[name, last_scopes[-1], paths[path], line])
                else:
                    last_scopes.append(scopes[name, 0, 0, 0])
            last = chain
            self.starts.append(address)
            self.scopes.append(last_scopes[-1])
            self.files.append(paths[chain[0][1]])
            self.lines.append(chain[0][2])
        self.names, self.paths = list(names), list(paths)
        columns = zip((0, 0, 0, 0), *list(scopes)[1:])
        self.scope_names, self.callers, self.call_files, self.call_lines = (
            array("I", column) for column in columns
        )


def tabulate(
    file: UnitFile, package: DwarfPackage | None, batch: list[UnitTask], cuts: Sequence[int]
) -> tuple[RangeTable, SearchResult]:
    """Returns the ranges of a batch of units, and what could not be read.

    Each address in the batch is one of the sorted `cuts`, and stands for all the addresses up to
    the next cut.
    """
    losses = SearchResult()
    tasks, boundaries = [], set()
    for task in batch:
        addresses: list[int] = []
        try:
            inner = sorted(within_unit(_open(file, package, task))) if task.addresses else []
        except DAMAGE as error:
            losses.faults.note(error)
            continue
        for start in task.addresses:
            end = cuts[bisect_right(cuts, start)]
            addresses += [start, *inner[bisect_right(inner, start) : bisect_left(inner, end)]]
            boundaries.add(end)
        boundaries.update(addresses)
        tasks.append(task._replace(addresses=addresses))
    found = look_up(file, package, tasks)
    table, found.chains = RangeTable(sorted(boundaries), found.chains), {}
    losses.add(found)
    return table, losses


def _open(file: UnitFile, package: DwarfPackage | None, task: UnitTask) -> Unit:
    unit = Unit(file, task.header, task.data)
    return (package.unit_for(unit) if package and unit.is_skeleton else None) or unit


def between_units(sections: DwarfSections) -> set[int]:
    """Returns the addresses where units start or end. The look-up reports any damage later."""
    found: set[int] = set()
    with suppress(*DAMAGE):
        for _, ranges in listed_ranges(sections.aranges):
            found.update(*ranges)
    file = UnitFile(sections)
    with suppress(*DAMAGE):
        for header in filter(None, read_headers(sections.info)):
            with suppress(*DAMAGE):
                found.update(*unit_ranges(file.read(header)))
    return found


def within_unit(unit: Unit) -> set[int]:
    """Returns the addresses where a unit's frames can change. Raises one of `DAMAGE`."""
    with_lines = unit.skeleton or unit
    offset = with_lines.root_number(dw.AT_STMT_LIST)
    found = set() if offset is None else row_addresses(LineTable(with_lines, offset))
    found.update(chain.from_iterable(_scope_ranges(unit)))
    return found


def _scope_ranges(unit: Unit) -> Iterator[tuple[int, int]]:
    """Yields the ranges of every function, and of every call that was inlined into one."""
    after_function = unit.first_child
    while (start := next_function(unit, after_function)) is not None:
        function, values, after_function = unit.entry_at(start)
        ranges = list(entry_ranges(unit, function, values))
        yield from ranges
        is_live = any(low >= unit.sections.code_start for low, _ in ranges)
        position, depth = after_function, int(is_live and function.has_children)
        while depth:
            call, position, depth = next_call(unit, position, depth)
            if call:
                values, position = call.read(unit.data, position)
                depth += call.has_children
                yield from entry_ranges(unit, call, values)
