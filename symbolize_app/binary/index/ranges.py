"""The frames at every address of some code, in little memory, as a worker hands them over."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.line_header import PathParts
from symbolize_app.binary.dwarf.lookup import RawFrame, SearchResult, look_up
from symbolize_app.binary.dwarf.names import RawName
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.units import Unit, UnitFile
from symbolize_app.binary.index.boundaries import within_unit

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
    """A range has an innermost scope, a file and a line. A scope is a function or an inlined call.

    `names` and `paths` are not yet fetched. The columns of names and files count in these lists.
    """

    def __init__(self, boundaries: Iterable[int], chains: Mapping[int, Sequence[RawFrame]]) -> None:
        """`chains` has the frames from a boundary to the next. The last boundary has none."""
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
    """Each address of the batch is one of the sorted `cuts`, and stands for all up to the next.

    The result keeps only its losses.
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
