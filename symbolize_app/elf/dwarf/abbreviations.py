"""Abbreviations: each entry opens with a code that stands for its tag and its fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from symbolize_app.elf.dwarf import constants as dw
from symbolize_app.elf.dwarf.encoding import LEB_PATTERN, BadDwarf, read_sleb, read_uleb
from symbolize_app.elf.dwarf.forms import UNIT_REFERENCES, Encoding, Field, Row
from symbolize_app.elf.dwarf.sections import SectionReader

_ATTRIBUTES = frozenset(value for name, value in vars(dw).items() if name.startswith("AT_"))
_BLOCK_BYTES = 1 << 14
# A code; then a tag, a children flag and (attribute, form) pairs up to two zeros. The common
# pair, of two single bytes, comes first; DW_FORM_implicit_const (0x21) brings a third number.
_DECLARATION = re.compile(
    rb"(?!\x00)(N)(N[\x00\x01](?:[\x01-\x7f][\x01-\x20\x22-\x7f]|(?![\x01-\x7f][\x01-\x20\x22-\x7f])"
    rb"(?!\x00)N(?:\x21N|(?!\x21)N))*)\x00\x00".replace(b"N", LEB_PATTERN)
)


class Abbreviation(Row):
    def __init__(self, declaration: bytes, encoding: Encoding) -> None:
        self.tag, position = read_uleb(declaration, 0)
        self.has_children = declaration[position]
        super().__init__(_fields(declaration, position + 1), _ATTRIBUTES, encoding)
        self.has_code = dw.AT_HIGH_PC in self.slots or dw.AT_RANGES in self.slots
        self.is_function = self.has_code and self.tag == dw.TAG_SUBPROGRAM
        sibling = self.slots.get(dw.AT_SIBLING)
        usable = sibling and self.has_children and sibling.form in UNIT_REFERENCES
        self.sibling = sibling.position if sibling and usable else None


# Units repeat one another's declarations under other codes.
_abbreviation = lru_cache(maxsize=1 << 13)(Abbreviation)


class AbbreviationTable(dict[int, Abbreviation]):
    """By code, each parsed when it is first met.

    The three lists are indexed by an entry's first byte, and let a loop step over most entries
    without a call. They leave out functions and entries with a sibling pointer.
    """

    def __init__(self, section: SectionReader, offset: int, encoding: Encoding) -> None:
        self._encoding = encoding
        self._unread = _declarations(section, offset)
        self._declarations: dict[int, bytes] = {}
        self.sizes = [1] + [0] * 255  # of the whole entry, if that is fixed
        self.shortcuts: list[tuple[int, int, int] | None] = [None] * 256  # see `Row.shortcut`
        self.nesting = [-1] + [0] * 255  # the change of depth; a zero byte ends a list of children

    def __missing__(self, code: int) -> Abbreviation:
        if code not in self._declarations:
            for next_code, declaration in self._unread:
                self._declarations[next_code] = declaration
                if next_code == code:
                    break
            else:
                raise BadDwarf(f"abbreviation {code} is not declared")
        found = self[code] = _abbreviation(self._declarations[code], self._encoding)
        if code < 0x80 and not found.is_function and found.sibling is None:
            self.nesting[code] = found.has_children
            if found.size is not None:
                self.sizes[code] = 1 + found.size
            elif shortcut := found.shortcut():
                at, size, scale = shortcut
                self.shortcuts[code] = 1 + at, 1 + size, scale
        return found


def _declarations(section: SectionReader, offset: int) -> Iterator[tuple[int, bytes]]:
    """Nothing states a table's size, so it is read by blocks until one holds no declaration."""
    while offset < section.size:
        block, position = section.read(offset, _BLOCK_BYTES), 0
        while match := _DECLARATION.match(block, position):
            yield read_uleb(block, position)[0], match[2]
            position = match.end()
        if not position:
            return
        offset += position


def _fields(declaration: bytes, position: int) -> Iterator[Field]:
    while position < len(declaration):
        attribute, position = read_uleb(declaration, position)
        form, position = read_uleb(declaration, position)
        constant = 0
        if form == dw.FORM_IMPLICIT_CONST:
            constant, position = read_sleb(declaration, position)
        yield Field(attribute, form, constant)
