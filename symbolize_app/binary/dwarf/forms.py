"""Reads an entry's attribute values. Each has a form, which says how it is encoded."""

from __future__ import annotations

import struct
from collections.abc import Callable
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
AttributeSpec = tuple[str, str, int]
_Reader = Callable[[bytes, int], tuple[Any, int]]

CONSTANTS = {
    "DW_FORM_data1",
    "DW_FORM_data2",
    "DW_FORM_data4",
    "DW_FORM_data8",
    "DW_FORM_udata",
    "DW_FORM_sdata",
    "DW_FORM_implicit_const",
}
ADDRESS_INDEXES = {
    "DW_FORM_addrx1",
    "DW_FORM_addrx2",
    "DW_FORM_addrx3",
    "DW_FORM_addrx4",
    "DW_FORM_addrx",
    "DW_FORM_GNU_addr_index",
}
STRING_INDEXES = {
    "DW_FORM_strx1",
    "DW_FORM_strx2",
    "DW_FORM_strx3",
    "DW_FORM_strx4",
    "DW_FORM_strx",
    "DW_FORM_GNU_str_index",
}
UNIT_REFERENCES = {
    "DW_FORM_ref1",
    "DW_FORM_ref2",
    "DW_FORM_ref4",
    "DW_FORM_ref8",
    "DW_FORM_ref_udata",
}
SUPPLEMENT_REFERENCES = {"DW_FORM_GNU_ref_alt", "DW_FORM_ref_sup4", "DW_FORM_ref_sup8"}
SUPPLEMENT_STRINGS = {"DW_FORM_GNU_strp_alt", "DW_FORM_strp_sup"}

_OFFSETS = {"DW_FORM_strp", "DW_FORM_line_strp", "DW_FORM_sec_offset", "DW_FORM_GNU_ref_alt"}
_FORMS_BY_SIZE = {
    0: ("DW_FORM_flag_present",),
    1: ("DW_FORM_data1", "DW_FORM_ref1", "DW_FORM_strx1", "DW_FORM_addrx1", "DW_FORM_flag"),
    2: ("DW_FORM_data2", "DW_FORM_ref2", "DW_FORM_strx2", "DW_FORM_addrx2"),
    3: ("DW_FORM_strx3", "DW_FORM_addrx3"),
    4: ("DW_FORM_data4", "DW_FORM_ref4", "DW_FORM_strx4", "DW_FORM_addrx4", "DW_FORM_ref_sup4"),
    8: ("DW_FORM_data8", "DW_FORM_ref8", "DW_FORM_ref_sig8", "DW_FORM_ref_sup8", "DW_FORM_addr"),
    16: ("DW_FORM_data16",),
}
_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_TAKE_NO_BYTES = ("DW_FORM_implicit_const", "DW_FORM_flag_present")
_STRUCT_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_ULEBS = (
    "DW_FORM_udata",
    "DW_FORM_ref_udata",
    "DW_FORM_strx",
    "DW_FORM_addrx",
    "DW_FORM_loclistx",
    "DW_FORM_rnglistx",
    "DW_FORM_GNU_addr_index",
    "DW_FORM_GNU_str_index",
)
_BLOCKS_WITH_BYTE_LENGTH = ("DW_FORM_exprloc", "DW_FORM_block", "DW_FORM_block1")


class UnitEncoding(NamedTuple):
    version: int
    offset_size: int  # 8 in 64-bit DWARF

    def size_of(self, form: str) -> int | None:
        """Returns a form's size in bytes, or None if it varies."""
        if form == "DW_FORM_ref_addr":
            return dw.ADDRESS_SIZE if self.version == 2 else self.offset_size
        if form in _OFFSETS or form in SUPPLEMENT_STRINGS:
            return self.offset_size
        return _SIZES.get(form)


class ValueSlot(NamedTuple):
    """Holds an attribute's index in the result of `EntryFormat.read`, and its DWARF form."""

    position: int
    form: str


class EntryFormat:
    """Reads the fields of an entry, or of a row in a line table's list of files.

    Each run of fixed-size fields is read by one `struct` call.
    """

    def __init__(self, fields: list[AttributeSpec], encoding: UnitEncoding) -> None:
        implicit = [field for field in fields if field[1] in _TAKE_NO_BYTES]
        self._constants: AttributeValues = tuple(constant for _, _, constant in implicit)
        self.slots = {name: ValueSlot(at, form) for at, (name, form, _) in enumerate(implicit)}
        self._steps: list[tuple[struct.Struct, _Reader]] = []  # a fixed run, then a varying field
        self._varying: list[str] = []
        self.offsets: dict[str, int] = {}  # of the fields that precede all varying ones
        count, run = len(implicit), "<"
        for name, form, _ in fields:
            if form in _TAKE_NO_BYTES:
                continue
            size = encoding.size_of(form)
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
        if self.size is not None:
            return values + self._tail.unpack_from(data, position), position + self.size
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
        """Returns `(at, size, scale)` to skip an entry, or None unless one number or block varies.

        If byte `at` of the entry's values is below 128, they take `size + scale * byte` bytes.
        """
        if len(self._varying) != 1:
            return None
        (form,) = self._varying
        is_block = form in _BLOCKS_WITH_BYTE_LENGTH
        if not (is_block or form in _ULEBS or form == "DW_FORM_sdata"):
            return None
        at = self._steps[0][0].size
        return at, at + 1 + self._tail.size, int(is_block)


def _reader(form: str, encoding: UnitEncoding) -> _Reader:
    size = encoding.size_of(form)
    if size is not None:
        return partial(read_uint, size=size)
    if form == "DW_FORM_indirect":
        return partial(_read_indirect, encoding=encoding)
    if form not in _READERS:
        raise BadDwarf(f"form {form} is unknown")
    return _READERS[form]


def _read_indirect(data: bytes, position: int, encoding: UnitEncoding) -> tuple[Any, int]:
    form, position = read_uleb(data, position)
    return _reader(dw.FORMS[form], encoding)(data, position)


def _skip_block(read_size: _Reader, data: bytes, position: int) -> tuple[int, int]:
    size, position = read_size(data, position)
    return size, position + size


def _read_index_and_offset(data: bytes, position: int) -> tuple[int, int]:
    """Reads a LEB128 index and a 4-byte offset, and returns `index << 32 | offset`."""
    index, position = read_uleb(data, position)
    offset, position = read_uint(data, position, 4)
    return index << 32 | offset, position


_READERS: dict[str, _Reader] = {
    **dict.fromkeys(_ULEBS, read_uleb),
    "DW_FORM_sdata": read_sleb,
    "DW_FORM_string": read_string,
    "DW_FORM_LLVM_addrx_offset": _read_index_and_offset,
    "DW_FORM_exprloc": partial(_skip_block, read_uleb),
    "DW_FORM_block": partial(_skip_block, read_uleb),
    "DW_FORM_block1": partial(_skip_block, partial(read_uint, size=1)),
    "DW_FORM_block2": partial(_skip_block, partial(read_uint, size=2)),
    "DW_FORM_block4": partial(_skip_block, partial(read_uint, size=4)),
}
