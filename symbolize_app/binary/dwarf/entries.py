"""Steps over entries. A large program has tens of millions, so these loops avoid calls."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from symbolize_app.binary.dwarf.abbreviations import Abbreviation
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uleb
from symbolize_app.binary.dwarf.forms import AttributeValues
from symbolize_app.binary.dwarf.units import Unit

_REF4 = struct.Struct("<I").unpack_from


def all_functions(unit: Unit) -> Iterator[tuple[int, Abbreviation, AttributeValues, int]]:
    """Yields each function that has code: its entry's start, abbreviation, values and end."""
    end = unit.first_child
    while start := next_function(unit, end):
        entry, values, end = unit.entry_at(start)
        yield start, entry, values, end


def next_function(unit: Unit, position: int, marked_by: bytes = b"") -> int | None:
    """Returns the offset in the unit of the next function that has code, or None at the end.

    `marked_by` is a byte string that every function's entry contains. A subtree that lacks the
    string is skipped whole, if its root has a sibling pointer.
    """
    data, table = unit.data, unit.abbreviations
    sizes, shortcuts, siblings = table.sizes, table.shortcuts, table.siblings
    mark = -1
    try:
        while True:
            while size := sizes[(code := data[position])]:
                position += size
            if at := siblings[code]:
                target = _REF4(data, position + at)[0]
                if position < target <= mark:
                    position = target
                    continue
            elif shortcut := shortcuts[code]:
                at, size, scale = shortcut
                byte = data[position + at]
                if byte < 0x80:
                    position += size + scale * byte
                    continue
            start = position + 1
            if code >= 0x80:
                code, start = read_uleb(data, position)
            entry = table[code]
            if entry.is_function:
                return position
            if entry.sibling is not None:
                if mark < position:
                    mark = data.find(marked_by, position) % (len(data) + 1)  # -1 becomes the end
                target = sibling(entry, *entry.read(data, start))
                if target <= mark or target > len(data):  # past the end, it is damage
                    position = target
                    continue
            position = entry.skip(data, start) if entry.size is None else start + entry.size
    except IndexError:
        if position != len(data):
            raise
        return None


def next_call(unit: Unit, position: int, depth: int) -> tuple[Abbreviation | None, int, int]:
    """Finds the next inlined call, looking inside lexical blocks, until `depth` parent entries end.

    Returns the call's abbreviation (None if there is no call), its values' offset and the depth.
    """
    data, table = unit.data, unit.abbreviations
    sizes, nesting, transparent = table.sizes, table.nesting, table.transparent
    while depth:
        code = data[position]
        if transparent[code] and (size := sizes[code]):
            position += size
            depth += nesting[code]
            continue
        position += 1
        if code >= 0x80:
            code, position = read_uleb(data, position - 1)
        entry = table[code]
        if entry.tag == "DW_TAG_inlined_subroutine":
            return entry, position, depth
        if entry.sibling is not None and not entry.is_transparent:
            position = sibling(entry, *entry.read(data, position))
            continue
        position = entry.skip(data, position) if entry.size is None else position + entry.size
        if entry.is_transparent:
            depth += entry.has_children
        else:
            position = skip_children(unit, position)
    return None, position, 0


def skip_children(unit: Unit, position: int, depth: int = 1) -> int:
    """Skips DWARF entries until `depth` enclosing parents have ended, and returns that offset."""
    data, table = unit.data, unit.abbreviations
    sizes, shortcuts, nesting = table.sizes, table.shortcuts, table.nesting
    while depth:
        code = data[position]
        if size := sizes[code]:
            position += size
            depth += nesting[code]
            continue
        if shortcut := shortcuts[code]:
            at, size, scale = shortcut
            byte = data[position + at]
            if byte < 0x80:
                position += size + scale * byte
                depth += nesting[code]
                continue
        code, position = read_uleb(data, position)
        entry = table[code]
        if entry.sibling is None:
            position = entry.skip(data, position)
            depth += entry.has_children
        else:
            position = sibling(entry, *entry.read(data, position))
    return position


def sibling(entry: Abbreviation, values: AttributeValues, end: int) -> int:
    """Returns the offset that an entry's DW_AT_sibling points to, which must not precede `end`."""
    assert entry.sibling is not None
    target: int = values[entry.sibling]
    if target < end:
        raise BadDwarf("a sibling pointer leads backward")
    return target
