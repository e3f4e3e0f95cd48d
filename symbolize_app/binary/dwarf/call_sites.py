"""Reads the calls that a function makes, which an optimizing gcc or clang lists for debuggers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Union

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
    calls: dict[int, Callee]  # by the address of the call's last byte
    tail_calls: list[Callee]
    has_all_calls: bool
    has_all_tail_calls: bool


def find_calls(unit: Unit, addresses: list[int]) -> dict[int, FunctionCalls]:
    """Maps each sorted address to its function's calls. One in no function is left out."""
    found: dict[int, FunctionCalls] = {}
    for start, entry, values, _ in all_functions(unit):
        if inside := [at for at in held_by(unit, entry, values, addresses) if at not in found]:
            found.update(dict.fromkeys(inside, _calls(unit, start, entry)))
        if len(found) == len(addresses):
            break
    return found


def _calls(unit: Unit, start: int, entry: Abbreviation) -> FunctionCalls:
    sites = list(_sites(unit, start, set()))
    claims_all = _has(entry, "DW_AT_call_all_calls", "DW_AT_GNU_all_call_sites")
    claims_tails = _has(entry, "DW_AT_call_all_tail_calls", "DW_AT_GNU_all_tail_call_sites")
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
            if entry.tag == "DW_TAG_call_site":
                yield _site(unit, entry, values, "DW_AT_call_return_pc", "DW_AT_call_origin")
            elif entry.tag == "DW_TAG_GNU_call_site":
                yield _site(unit, entry, values, "DW_AT_low_pc", "DW_AT_abstract_origin")
            elif entry.tag in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine"):
                place = unit.reference(entry, values, "DW_AT_abstract_origin")
                if place and unit.holding(place) and place - unit.start not in seen:
                    yield from _sites(unit, place - unit.start, seen)
        else:
            position, depth = position + 1, depth - 1
        if depth <= 0:
            return


def _site(
    unit: Unit, entry: Abbreviation, values: AttributeValues, returns_to: str, origin: str
) -> _Site:
    is_tail = _has(entry, "DW_AT_call_tail_call", "DW_AT_GNU_tail_call") or not _has(
        entry, returns_to
    )
    return_address = None if is_tail else unit.address(entry, values, returns_to)
    place = unit.reference(entry, values, origin)
    if place is None or not unit.holding(place):
        return return_address, (None, place)
    callee, values, _ = unit.entry_at(place - unit.start)
    if callee.tag != "DW_TAG_subprogram":  # the variable that holds a pointer
        return return_address, NAMELESS
    start = unit.address(callee, values, "DW_AT_low_pc") if _has(callee, "DW_AT_low_pc") else 0
    if unit.code_start <= start < 1 << 63 and start:  # else the linker dropped this copy
        return return_address, start
    return return_address, follow(entry_name(unit, callee, values), unit.holding)


def _has(entry: Abbreviation, *attributes: str) -> bool:
    return any(attribute in entry.slots for attribute in attributes)
