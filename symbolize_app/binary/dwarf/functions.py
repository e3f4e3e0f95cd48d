"""The function that holds an address, and the calls that were inlined into it there."""

from __future__ import annotations

from itertools import chain, filterfalse

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.discarded import live_functions, split_at_discarded_end
from symbolize_app.binary.dwarf.entries import next_call, next_function, sibling, skip_children
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.ranges import held_by
from symbolize_app.binary.dwarf.signatures import GCC_FRAME_BASE, first_gcc_function, spot_functions
from symbolize_app.binary.dwarf.units import Unit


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
    located = chain(live_functions(unit, overlapped), spot_functions(unit, addresses))
    for position, inside in located:
        entry, values, end = unit.entry_at(position)
        _search_scope(unit, CodeScope(entry, values, None), end, inside, found)
    if left := [each for each in addresses if each not in found]:
        _walk_unit(unit, left, found)
    return found


def _walk_unit(unit: Unit, addresses: list[int], found: dict[int, CodeScope]) -> None:
    """Walks as if gcc had written the unit, and again in full if that may have missed something."""
    first, end = unit.first_child, len(unit.data)
    # gcc writes most functions after all the types, so the walk starts there and wraps around.
    start = first_gcc_function(unit) or first
    is_gcc = False
    for span in ((start, end), (first, start)):
        is_gcc |= _search_span(unit, span, addresses, GCC_FRAME_BASE, found)
        addresses = list(filterfalse(found.__contains__, addresses))
    if not is_gcc and unit.abbreviations.has_siblings:
        _search_span(unit, (first, end), addresses, b"", found)


def _search_span(
    unit: Unit,
    span: tuple[int, int],
    addresses: list[int],
    marked_by: bytes,
    found: dict[int, CodeScope],
) -> bool:
    """Searches the functions in a span. Returns whether one had `marked_by` as its frame base."""
    data, (position, end), met_mark = unit.data, span, False
    left = len(addresses)  # counted, since taking each function's out of the list is quadratic
    while left and position < end and (start := next_function(unit, position, marked_by)):
        if start >= end:
            break
        entry, values, position = unit.entry_at(start)
        if not met_mark and (frame_base := entry.slots.get(dw.AT_FRAME_BASE)):
            is_one_byte = values[frame_base.position] == 1
            met_mark = is_one_byte and data.find(marked_by, start, position) >= 0
        inside = held_by(unit, entry, values, addresses)
        if inside and (inside := list(filterfalse(found.__contains__, inside))):
            left -= len(inside)
            _search_scope(unit, CodeScope(entry, values, None), position, inside, found)
        if entry.sibling is not None:
            target = sibling(entry, values, position)
            if data.find(marked_by, position, target) < 0:
                position = target
    return met_mark


def _search_scope(
    unit: Unit, scope: CodeScope, position: int, addresses: list[int], found: dict[int, CodeScope]
) -> tuple[int, int]:
    """Gives each address to the scope, or to a call inlined into it.

    Stops when none is left for another call, and returns the position and the depth reached.
    """
    depth, left = scope.entry.has_children, len(addresses)
    while depth and left:
        entry, position, depth = next_call(unit, position, depth)
        if entry is None:
            break
        values, end = entry.read(unit.data, position)
        position, open_lists = end, entry.has_children
        inside = held_by(unit, entry, values, addresses)
        if inside and (inside := list(filterfalse(found.__contains__, inside))):
            left -= len(inside)
            call = CodeScope(entry, values, scope)
            position, open_lists = _search_scope(unit, call, end, inside, found)
        if entry.sibling is not None:
            position = sibling(entry, values, end)
        elif not left:
            depth += open_lists
        elif open_lists:
            position = skip_children(unit, position, open_lists)
    for address in addresses:
        found.setdefault(address, scope)
    return position, depth
