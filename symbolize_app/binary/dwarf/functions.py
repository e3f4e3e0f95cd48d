"""The function that holds an address, and the calls that were inlined into it there."""

from __future__ import annotations

from collections.abc import Container
from itertools import chain

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.discarded import live_functions, split_at_discarded_end
from symbolize_app.binary.dwarf.entries import (
    ALL_TAGS,
    next_call,
    next_function,
    sibling,
    skip_children,
)
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.ranges import held_by, without
from symbolize_app.binary.dwarf.signatures import spot_functions
from symbolize_app.binary.dwarf.units import Unit

# Which entries each pass goes into, where gcc's sibling pointers offer a way around. Nearly all
# functions are at the top; a lambda is in a class within a function; with LTO, in a namespace.
_PASSES: tuple[Container[int], ...] = (
    frozenset(),
    frozenset({dw.TAG_SUBPROGRAM, dw.TAG_LEXICAL_BLOCK, dw.TAG_STRUCTURE_TYPE, dw.TAG_CLASS_TYPE}),
    ALL_TAGS,
)


class CodeScope:
    """The entry of a function, or of a call that was inlined into `caller`."""

    __slots__ = ("caller", "entry", "values")

    def __init__(
        self, entry: Abbreviation, values: AttributeValues, caller: CodeScope | None
    ) -> None:
        self.entry = entry
        self.values = values
        self.caller = caller


def find_scopes(unit: Unit, addresses: list[int]) -> dict[int, CodeScope]:
    """The innermost scope at each of the sorted addresses that has one."""
    found: dict[int, CodeScope] = {}
    overlapped, addresses = split_at_discarded_end(unit, addresses)
    for position, inside in chain(
        live_functions(unit, overlapped), spot_functions(unit, addresses)
    ):
        entry, values, end = unit.entry_at(position)
        _search_scope(unit, CodeScope(entry, values, None), end, inside, found)
    for entered in _PASSES:
        _search_unit(unit, [each for each in addresses if each not in found], entered, found)
        if all(map(found.__contains__, addresses)) or not unit.abbreviations.has_siblings:
            break
    return found


def _search_unit(
    unit: Unit, addresses: list[int], entered: Container[int], found: dict[int, CodeScope]
) -> None:
    position = unit.first_child
    while addresses and (start := next_function(unit, position, entered)) is not None:
        entry, values, position = unit.entry_at(start)
        inside = held_by(unit, entry, values, addresses)
        if inside:
            addresses = without(addresses, inside)
            _search_scope(unit, CodeScope(entry, values, None), position, inside, found)
        if entry.sibling is not None and entry.tag not in entered:
            position = sibling(entry, values, position)


def _search_scope(
    unit: Unit, scope: CodeScope, position: int, addresses: list[int], found: dict[int, CodeScope]
) -> tuple[int, int]:
    """Gives each address to the scope, or to a call inlined into it.

    Stops when none is left for another call, and returns the position and the depth reached.
    """
    depth = scope.entry.has_children
    while depth and addresses:
        entry, position, depth = next_call(unit, position, depth)
        if entry is None:
            break
        values, end = entry.read(unit.data, position)
        position, open_lists = end, entry.has_children
        if inside := held_by(unit, entry, values, addresses):
            addresses = without(addresses, inside)
            call = CodeScope(entry, values, scope)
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
