"""Reads the calls that a function makes, which an optimizing gcc or clang lists for debuggers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Union

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.entries import all_functions
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.names import NAMELESS, RawName, entry_name, follow
from symbolize_app.binary.dwarf.ranges import held_by
from symbolize_app.binary.dwarf.units import Unit

Callee = Union[int, RawName]
"""The address of a function of the same unit, or else its name. A pointer has `NAMELESS`."""

_Site = tuple["int | None", Callee]  # the return address, which a tail call lacks, and the callee


class FunctionCalls(NamedTuple):
    """Holds the calls that DWARF lists for one function, and whether it says that these are all."""

    calls: dict[int, Callee]  # by the address of the call's last byte
    tail_calls: list[Callee]
    has_all_calls: bool
    has_all_tail_calls: bool


def find_calls(unit: Unit, addresses: list[int]) -> dict[int, FunctionCalls]:
    """Returns the calls of the function at each of a unit's sorted addresses."""
    found: dict[int, FunctionCalls] = {}
    for start, entry, values, _ in all_functions(unit):
        if inside := [at for at in held_by(unit, entry, values, addresses) if at not in found]:
            found.update(dict.fromkeys(inside, _calls(unit, start, entry)))
        if len(found) == len(addresses):
            break
    return found


def _calls(unit: Unit, start: int, entry: Abbreviation) -> FunctionCalls:
    sites = list(_sites(unit, start, set()))
    claims_all = _has(entry, dw.AT_CALL_ALL_CALLS, dw.AT_GNU_ALL_CALL_SITES)
    claims_tails = _has(entry, dw.AT_CALL_ALL_TAIL_CALLS, dw.AT_GNU_ALL_TAIL_CALL_SITES)
    # clang claims all too, but leaves out calls such as `new` and `memcpy`. Only gcc writes
    # sibling pointers.
    is_gcc = unit.abbreviations.has_siblings
    calls = {returns_to - 1: callee for returns_to, callee in sites if returns_to is not None}
    tail_calls = [callee for returns_to, callee in sites if returns_to is None]
    return FunctionCalls(calls, tail_calls, claims_all and is_gcc, claims_all or claims_tails)


def _sites(unit: Unit, position: int, seen: set[int]) -> Iterator[_Site]:
    """Yields the call sites under a DWARF entry, and under the abstract origins that it refers to.

    gcc puts some call sites under the abstract origin when it inlines a part of a function.
    """
    seen.add(position)
    depth = 0
    while True:
        if unit.data[position]:
            entry, values, position = unit.entry_at(position)
            depth += entry.has_children
            if entry.tag == dw.TAG_CALL_SITE:
                yield _site(unit, entry, values, dw.AT_CALL_RETURN_PC, dw.AT_CALL_ORIGIN)
            elif entry.tag == dw.TAG_GNU_CALL_SITE:
                yield _site(unit, entry, values, dw.AT_LOW_PC, dw.AT_ABSTRACT_ORIGIN)
            elif entry.tag in (dw.TAG_SUBPROGRAM, dw.TAG_INLINED_SUBROUTINE):
                place = unit.reference(entry, values, dw.AT_ABSTRACT_ORIGIN)
                if place and unit.holding(place) and place - unit.start not in seen:
                    yield from _sites(unit, place - unit.start, seen)
        else:
            position, depth = position + 1, depth - 1
        if depth <= 0:
            return


def _site(
    unit: Unit, entry: Abbreviation, values: AttributeValues, returns_to: int, origin: int
) -> _Site:
    is_tail = _has(entry, dw.AT_CALL_TAIL_CALL, dw.AT_GNU_TAIL_CALL) or not _has(entry, returns_to)
    return_address = None if is_tail else unit.address(entry, values, returns_to)
    place = unit.reference(entry, values, origin)
    if place is None or not unit.holding(place):
        return return_address, (None, place)
    callee, values, _ = unit.entry_at(place - unit.start)
    if callee.tag != dw.TAG_SUBPROGRAM:  # the variable that holds a pointer
        return return_address, NAMELESS
    start = unit.address(callee, values, dw.AT_LOW_PC) if _has(callee, dw.AT_LOW_PC) else 0
    if unit.code_start <= start < 1 << 63 and start:  # else the linker dropped this copy
        return return_address, start
    return return_address, follow(entry_name(unit, callee, values), unit.holding)


def _has(entry: Abbreviation, *attributes: int) -> bool:
    return any(attribute in entry.slots for attribute in attributes)
