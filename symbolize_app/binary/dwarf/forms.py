"""Reads an entry's attribute values. Each has a form, which says how it is encoded."""

from __future__ import annotations

import struct
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

from symbolize_app.binary.dwarf import constants as dw
from symbolize_app.binary.dwarf.encoding import (
    BadDwarf,
    read_sleb,
    read_string,
    read_uint,
    read_uleb,
)

AttributeValues = tuple[Any, ...]  # an `int` each, but `bytes` for DW_FORM_string
# An attribute or a line table's content type, its form, and the value of DW_FORM_implicit_const.
AttributeSpec = tuple[int, int, int]
_Reader = Callable[[bytes, int], tuple[Any, int]]

CONSTANTS = frozenset(
    {dw.FORM_DATA1, dw.FORM_DATA2, dw.FORM_DATA4, dw.FORM_DATA8}
    | {dw.FORM_UDATA, dw.FORM_SDATA, dw.FORM_IMPLICIT_CONST}
)
ADDRESS_INDEXES = frozenset(
    {dw.FORM_ADDRX1, dw.FORM_ADDRX2, dw.FORM_ADDRX3, dw.FORM_ADDRX4}
    | {dw.FORM_ADDRX, dw.FORM_GNU_ADDR_INDEX}
)
STRING_INDEXES = frozenset(
    {dw.FORM_STRX1, dw.FORM_STRX2, dw.FORM_STRX3, dw.FORM_STRX4}
    | {dw.FORM_STRX, dw.FORM_GNU_STR_INDEX}
)
UNIT_REFERENCES = frozenset(
    {dw.FORM_REF1, dw.FORM_REF2, dw.FORM_REF4, dw.FORM_REF8, dw.FORM_REF_UDATA}
)
SUPPLEMENT_REFERENCES = frozenset({dw.FORM_GNU_REF_ALT, dw.FORM_REF_SUP4, dw.FORM_REF_SUP8})
SUPPLEMENT_STRINGS = frozenset({dw.FORM_GNU_STRP_ALT, dw.FORM_STRP_SUP})

_OFFSETS = {dw.FORM_STRP, dw.FORM_LINE_STRP, dw.FORM_SEC_OFFSET, dw.FORM_GNU_REF_ALT}
_FORMS_BY_SIZE = {
    0: (dw.FORM_FLAG_PRESENT,),
    1: (dw.FORM_DATA1, dw.FORM_REF1, dw.FORM_STRX1, dw.FORM_ADDRX1, dw.FORM_FLAG),
    2: (dw.FORM_DATA2, dw.FORM_REF2, dw.FORM_STRX2, dw.FORM_ADDRX2),
    3: (dw.FORM_STRX3, dw.FORM_ADDRX3),
    4: (dw.FORM_DATA4, dw.FORM_REF4, dw.FORM_STRX4, dw.FORM_ADDRX4, dw.FORM_REF_SUP4),
    8: (dw.FORM_DATA8, dw.FORM_REF8, dw.FORM_REF_SIG8, dw.FORM_REF_SUP8, dw.FORM_ADDR),
    16: (dw.FORM_DATA16,),
}
_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_STRUCT_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_ULEBS = (
    *(dw.FORM_UDATA, dw.FORM_REF_UDATA, dw.FORM_STRX, dw.FORM_ADDRX, dw.FORM_LOCLISTX),
    *(dw.FORM_RNGLISTX, dw.FORM_GNU_ADDR_INDEX, dw.FORM_GNU_STR_INDEX),
)
_BLOCKS_WITH_BYTE_LENGTH = (dw.FORM_EXPRLOC, dw.FORM_BLOCK, dw.FORM_BLOCK1)


class UnitEncoding(NamedTuple):
    """Holds the fields of a unit's header that decide the sizes of forms."""

    version: int
    offset_size: int  # 8 in 64-bit DWARF

    def size_of(self, form: int) -> int | None:
        """Returns a form's size in bytes, or None if it varies."""
        if form == dw.FORM_REF_ADDR:
            return dw.ADDRESS_SIZE if self.version == 2 else self.offset_size
        if form in _OFFSETS or form in SUPPLEMENT_STRINGS:
            return self.offset_size
        return _SIZES.get(form)


class ValueSlot(NamedTuple):
    """Holds an attribute's index in the result of `EntryFormat.read`, and its DWARF form."""

    position: int
    form: int


class EntryFormat:
    """Reads the fields of an entry, or of a row in a line table's list of files.

    Each run of fixed-size fields is read by one `struct` call.
    """

    def __init__(
        self, fields: list[AttributeSpec], wanted: Container[int], encoding: UnitEncoding
    ) -> None:
        implicit = [field for field in fields if field[1] == dw.FORM_IMPLICIT_CONST]
        self._constants: AttributeValues = tuple(constant for _, _, constant in implicit)
        self.slots = {name: ValueSlot(at, form) for at, (name, form, _) in enumerate(implicit)}
        self._steps: list[tuple[struct.Struct, _Reader]] = []  # a fixed run, then a varying field
        self._varying: list[int] = []
        self.offsets: dict[int, int] = {}  # of the wanted fields that precede all varying ones
        count, run = len(implicit), "<"
        for name, form, _ in fields:
            size = encoding.size_of(form)
            if form == dw.FORM_IMPLICIT_CONST:
                continue
            if size is not None and name not in wanted:
                run += f"{size}x"
                continue
            if size in _STRUCT_CODES:
                if not self._steps:
                    self.offsets[name] = struct.calcsize(run)
                run += _STRUCT_CODES[size]
            else:
                self._steps.append((struct.Struct(run), _reader(form, encoding)))
                self._varying.append(form)
                run = "<"
            self.slots[name] = ValueSlot(count, form)
            count += 1
        self._tail = struct.Struct(run)
        self.size = None if self._steps else self._tail.size

    def read(self, data: bytes, position: int) -> tuple[AttributeValues, int]:
        values = self._constants
        for run, read_varying in self._steps:
            value, end = read_varying(data, position + run.size)
            values += (*run.unpack_from(data, position), value)
            position = end
        return values + self._tail.unpack_from(data, position), position + self._tail.size

    def skip(self, data: bytes, position: int) -> int:
        for run, read_varying in self._steps:
            position = read_varying(data, position + run.size)[1]
        return position + self._tail.size

    def shortcut(self) -> tuple[int, int, int] | None:
        """Returns `(at, size, scale)` to skip an entry fast, if just one number or block varies.

        If byte `at` of the entry's values is below 128, they take `size + scale * byte` bytes.
        """
        if len(self._varying) != 1:
            return None
        (form,) = self._varying
        is_block = form in _BLOCKS_WITH_BYTE_LENGTH
        if not (is_block or form in _ULEBS or form == dw.FORM_SDATA):
            return None
        at = self._steps[0][0].size
        return at, at + 1 + self._tail.size, int(is_block)


def _reader(form: int, encoding: UnitEncoding) -> _Reader:
    size = encoding.size_of(form)
    if size is not None:
        return partial(read_uint, size=size)
    if form == dw.FORM_INDIRECT:
        return partial(_read_indirect, encoding=encoding)
    if form not in _READERS:
        raise BadDwarf(f"form {form:#x} is unknown")
    return _READERS[form]


def _read_indirect(data: bytes, position: int, encoding: UnitEncoding) -> tuple[Any, int]:
    form, position = read_uleb(data, position)
    return _reader(form, encoding)(data, position)


def _skip_block(read_size: _Reader, data: bytes, position: int) -> tuple[int, int]:
    size, position = read_size(data, position)
    return size, position + size


def _read_index_and_offset(data: bytes, position: int) -> tuple[int, int]:
    """Reads a LEB128 index and a 4-byte offset, and returns `index << 32 | offset`."""
    index, position = read_uleb(data, position)
    offset, position = read_uint(data, position, 4)
    return index << 32 | offset, position


_READERS: dict[int, _Reader] = {
    **dict.fromkeys(_ULEBS, read_uleb),
    dw.FORM_SDATA: read_sleb,
    dw.FORM_STRING: read_string,
    dw.FORM_LLVM_ADDRX_OFFSET: _read_index_and_offset,
    dw.FORM_EXPRLOC: partial(_skip_block, read_uleb),
    dw.FORM_BLOCK: partial(_skip_block, read_uleb),
    dw.FORM_BLOCK1: partial(_skip_block, partial(read_uint, size=1)),
    dw.FORM_BLOCK2: partial(_skip_block, partial(read_uint, size=2)),
    dw.FORM_BLOCK4: partial(_skip_block, partial(read_uint, size=4)),
}
