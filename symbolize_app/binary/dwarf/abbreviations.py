"""Reads abbreviations. Each entry opens with a code that stands for its tag and attributes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf import forms
from symbolize_app.binary.dwarf.encoding import LEB_PATTERN, BadDwarf, read_sleb, read_uleb
from symbolize_app.binary.dwarf.forms import CONSTANTS, AttributeSpec, EntryFormat, UnitEncoding
from symbolize_app.binary.dwarf.sections import SectionReader

_BLOCKS = ("DW_TAG_lexical_block", "DW_TAG_try_block", "DW_TAG_catch_block")
_FIRST_BLOCK_BYTES = 128  # often only a unit's own entry is wanted, and LLVM declares it first
_BLOCK_BYTES = 1 << 14
_DECLARATION = re.compile(
    rb"""
    (?!\0) (%(number)s)                                 # the code
    (%(number)s [\0\x01] [^\0]* (?: \0 [^\0]+ )*)       # tag, children flag, (attribute, form)...
    # The value of a last DW_FORM_implicit_const (0x21) may itself end in a zero.
    (?: (?<=[\x21\x80-\xff]) \0 | (?<![\x21\x80-\xff]) | (?!\0\0\0) )
    \0\0 (?=.)
    | (.+)                                              # or all the rest, if that is no declaration
    """
    % {b"number": LEB_PATTERN},
    re.DOTALL | re.VERBOSE,
)


class Abbreviation(EntryFormat):
    def __init__(self, declaration: bytes, encoding: UnitEncoding) -> None:
        tag, position = read_uleb(declaration, 0)
        self.tag = dw.TAGS[tag]
        self.has_children = declaration[position]
        fields = _fields(declaration + b"\0", position + 1)  # see `_DECLARATION` for the zero
        super().__init__(list(fields), encoding)
        self.has_code = "DW_AT_high_pc" in self.slots or "DW_AT_ranges" in self.slots
        self.is_function = self.has_code and self.tag == "DW_TAG_subprogram"
        # Whether a search for inlined calls goes on right after the entry's own values.
        is_leaf = not self.has_children and self.tag != "DW_TAG_inlined_subroutine"
        self.is_transparent = is_leaf or self.tag in _BLOCKS

        # The usual way to cover code, an address and a size, as positions among the values.
        self.extent: tuple[int, int] | None = None
        low, high = self.slots.get("DW_AT_low_pc"), self.slots.get("DW_AT_high_pc")
        if low and high and low.form == "DW_FORM_addr" and high.form in CONSTANTS:
            self.extent = low.position, high.position

        # The usual way to say where a call was inlined, a file and a line, likewise.
        self.call_site: tuple[int, int] | None = None
        file, line = self.slots.get("DW_AT_call_file"), self.slots.get("DW_AT_call_line")
        if file and line and file.form in CONSTANTS and line.form in CONSTANTS:
            self.call_site = file.position, line.position

        self.sibling: int | None = None  # the pointer's position among the values
        self.sibling_at: int | None = None  # and among the bytes, if that is fixed
        slot = self.slots.get("DW_AT_sibling")
        if slot and self.has_children and slot.form in forms.UNIT_REFERENCES:
            self.sibling = slot.position
            if slot.form == "DW_FORM_ref4":
                self.sibling_at = self.offsets.get("DW_AT_sibling")


# Units repeat one another's declarations under other codes.
_abbreviation = lru_cache(maxsize=1 << 13)(Abbreviation)


class AbbreviationTable(dict[int, Abbreviation]):
    """Maps codes to abbreviations, and parses each one when it is first used.

    Its lists, such as `sizes`, are indexed by an entry's first byte, so that a loop can skip most
    entries without a Python call. No list covers functions, and only `siblings` covers entries that
    have a sibling pointer.
    """

    def __init__(self, section: SectionReader, offset: int, encoding: UnitEncoding) -> None:
        self._encoding = encoding
        self._unread = _declarations(section, offset)
        self._declarations: dict[bytes, bytes] = {}  # by the code as it is stored
        self.sizes = [1] + [0] * 255  # of the whole entry, if that is fixed
        self.shortcuts: list[tuple[int, int, int] | None] = [None] * 256  # as in `EntryFormat`
        self.nesting = [-1] + [0] * 255  # the change of depth; a zero byte ends a list of children
        self.transparent = [True] + [False] * 255
        self.siblings = [0] * 256  # where a 4-byte sibling pointer is, if that is fixed
        self.has_siblings = False  # whether any entry met so far has a sibling pointer

    def __missing__(self, code: int) -> Abbreviation:
        stored_code = _uleb(code)
        while stored_code not in self._declarations:
            more = next(self._unread, None)
            if more is None:
                raise BadDwarf(f"abbreviation {code} is not declared")
            for other_code, declaration, _ in more:
                self._declarations.setdefault(other_code, declaration)
        found = self[code] = _abbreviation(self._declarations[stored_code], self._encoding)
        self.has_siblings |= found.sibling is not None
        if code < 0x80 and not found.is_function and found.sibling_at is not None:
            self.siblings[code] = 1 + found.sibling_at
        if code < 0x80 and not found.is_function and found.sibling is None:
            self.nesting[code] = found.has_children
            self.transparent[code] = found.is_transparent
            if found.size is not None:
                self.sizes[code] = 1 + found.size
            elif shortcut := found.shortcut():
                at, size, scale = shortcut
                self.shortcuts[code] = 1 + at, 1 + size, scale
        return found


def _declarations(section: SectionReader, offset: int) -> Iterator[list[tuple[bytes, ...]]]:
    """Yields a table's declarations. Nothing states its size, so it is read block by block."""
    size = _FIRST_BLOCK_BYTES
    while offset < section.size:
        block = section.read(offset, size)
        if len(block) < size:
            block += b"\0"  # the last table need not have its end
        *found, (_, _, rest) = _DECLARATION.findall(block)
        yield found
        if rest.startswith(b"\0") or (not found and size == _BLOCK_BYTES):
            return
        offset += len(block) - len(rest)
        size = _BLOCK_BYTES


def _uleb(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _uleb(value >> 7)


def _fields(declaration: bytes, position: int) -> Iterator[AttributeSpec]:
    while position < len(declaration) and declaration[position]:
        attribute, position = read_uleb(declaration, position)
        form, position = read_uleb(declaration, position)
        constant = 0
        if dw.FORMS[form] == "DW_FORM_implicit_const":
            constant, position = read_sleb(declaration, position)
        yield dw.ATTRIBUTES[attribute], dw.FORMS[form], constant
