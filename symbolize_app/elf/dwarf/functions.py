"""The function that holds an address, and the calls that were inlined into it there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symbolize_app.elf.dwarf import constants as dw
from symbolize_app.elf.dwarf.abbreviations import Abbreviation
from symbolize_app.elf.dwarf.encoding import read_uleb
from symbolize_app.elf.dwarf.entries import next_function, sibling, skip_children
from symbolize_app.elf.dwarf.forms import Values
from symbolize_app.elf.dwarf.ranges import covered, entry_ranges
from symbolize_app.elf.dwarf.units import Unit

_BLOCKS = frozenset({dw.TAG_LEXICAL_BLOCK, dw.TAG_TRY_BLOCK, dw.TAG_CATCH_BLOCK})


class Scope(NamedTuple):
    """The entry of a function or of an inlined call."""

    position: int
    entry: Abbreviation
    values: Values
    caller: Scope | None  # what it was inlined into


def find_scopes(unit: Unit, addresses: Sequence[int]) -> dict[int, Scope]:
    """The innermost scope at each of the sorted addresses that has one."""
    found: dict[int, Scope] = {}
    # gcc puts nearly all functions at the top, so sibling pointers spare us most entries.
    # The rest (a local class's methods; with LTO, a namespace's functions) need a second look.
    for use_siblings in (True, False):
        _search_unit(unit, [each for each in addresses if each not in found], use_siblings, found)
    return found


def _search_unit(
    unit: Unit, addresses: list[int], use_siblings: bool, found: dict[int, Scope]
) -> None:
    position = unit.first_child
    while addresses and (start := next_function(unit, position, use_siblings)) is not None:
        entry, values, end = unit.entry_at(start)
        inside = covered(entry_ranges(unit, entry, values), addresses, unit.sections.code_start)
        position = end
        if inside:
            addresses = _without(addresses, inside)
            position, _ = _search_scope(unit, Scope(start, entry, values, None), end, inside, found)
        if entry.sibling is not None and use_siblings:
            position = sibling(entry, values, end)
        elif not use_siblings:
            position = end


def _search_scope(
    unit: Unit, scope: Scope, position: int, addresses: list[int], found: dict[int, Scope]
) -> tuple[int, int]:
    """Gives each address to the scope, or to a call inlined into it.

    Stops when none is left for another call, and returns the position and the depth reached.
    """
    data, table, code_start = unit.data, unit.abbreviations, unit.sections.code_start
    depth = scope.entry.has_children
    while depth and addresses:
        start = position
        code, position = read_uleb(data, position)
        if not code:
            depth -= 1
            continue
        entry = table[code]
        is_call = entry.tag == dw.TAG_INLINED_SUBROUTINE
        if not is_call and (entry.tag in _BLOCKS or not entry.has_children):
            position = entry.skip(data, position)
            depth += entry.has_children
            continue
        values, end = entry.read(data, position)
        position, open_lists = end, entry.has_children
        if is_call and (
            inside := covered(entry_ranges(unit, entry, values), addresses, code_start)
        ):
            addresses = _without(addresses, inside)
            call = Scope(start, entry, values, scope)
            position, open_lists = _search_scope(unit, call, end, inside, found)
        if entry.sibling is not None:
            position = sibling(entry, values, end)
        elif not addresses:
            depth += open_lists
        elif open_lists:
            position = skip_children(unit, position, open_lists)
    for address in addresses:
        found[address] = scope
    return position, depth


def _without(addresses: list[int], inside: list[int]) -> list[int]:
    if len(inside) == len(addresses):
        return []
    taken = set(inside)
    return [each for each in addresses if each not in taken]
