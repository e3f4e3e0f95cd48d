"""The layout of the table. Offsets count from the table's header unless a name says otherwise."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from typing import NamedTuple

from symbolize_app.binary.dwarf.encoding import BadDwarf, read_uleb
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.utf8 import decode

# The magic number, two zeros, the size of the shortest instruction, and that of a pointer.
OPENING = re.compile(rb"[\xf0\xf1]\xff\xff\xff\0\0[\1\2\4]\x08")
OLD_OPENING = re.compile(rb"[\xfa\xfb]\xff\xff\xff\0\0[\1\2\4]\x08")  # Go 1.2 to 1.17

_HEADER = struct.Struct("<B5xBxQ16x5Q")
_GO_1_18 = 0xF0
# Of runtime._func: the name, the tables of files and lines, the number of further tables, the
# unit, and the number of funcdata. Go 1.20 added the start line.
_FUNCTION_1_18, _FUNCTION_1_20 = struct.Struct("<4xI12xIIII3xB"), struct.Struct("<4xI12xIIII7xB")
# Of runtime.inlinedCall: the name, and the offset of an instruction that stands at the call.
_CALL_1_18, _CALL_1_20 = struct.Struct("<12xII"), struct.Struct("<4xII4x")
_U32 = struct.Struct("<I")
_PCDATA_INLINE_INDEX, _FUNCDATA_INLINE_TREE = 2, 3
_ABSENT = 0xFFFFFFFF
_MOST_ROWS = 1 << 22  # in one table of one function


class BadPclntab(SymbolizeError):
    """The table contradicts its format."""


class OldPclntab(BadPclntab):
    """It was written by Go 1.17 or earlier."""


DAMAGE = (BadPclntab, BadDwarf, IndexError, OverflowError, struct.error)


class GoFunction(NamedTuple):
    name: int  # an offset for `Pclntab.name`
    size: int  # with the padding after it
    unit: int  # where its compilation unit's files start
    files: int  # this and the next two are offsets for `Pclntab.values`, and 0 if absent
    lines: int
    inline_indexes: int
    inline_tree: int | None  # from moduledata's `gofunc`


class PcValues(NamedTuple):
    """A value for each instruction of a function."""

    ends: list[int]  # of each run of instructions, from the function's entry
    values: list[int]

    def at(self, offset: int) -> int:
        """-1 past the last instruction."""
        index = bisect_right(self.ends, offset)
        return self.values[index] if index < len(self.values) else -1


class Pclntab:
    """Any method may raise one of `DAMAGE`."""

    def __init__(self, data: bytes) -> None:
        if not OPENING.match(data):
            raise OldPclntab if OLD_OPENING.match(data) else BadPclntab("its header is unknown")
        self._data = data
        version, self._instruction_size, count, *offsets = _HEADER.unpack_from(data)
        self.names_at, self._units, self._files, self._values, self._functions = offsets
        if not count or sorted(offsets) != offsets or offsets[-1] + 8 * count + 4 > len(data):
            raise BadPclntab("its header is damaged")
        self._function = _FUNCTION_1_18 if version == _GO_1_18 else _FUNCTION_1_20
        self.inlined_call = _CALL_1_18 if version == _GO_1_18 else _CALL_1_20
        pairs = struct.unpack_from(f"<{2 * count + 1}I", data, self._functions)
        self.entries = pairs[::2]  # from the start of Go's code; the last is the end of that code
        self._records = pairs[1::2]

    def function(self, index: int) -> GoFunction:
        at = self._functions + self._records[index]
        name, files, lines, tables, unit, funcdata = self._function.unpack_from(self._data, at)
        at += self._function.size
        indexes, tree = 0, _ABSENT
        if tables > _PCDATA_INLINE_INDEX and funcdata > _FUNCDATA_INLINE_TREE:
            indexes = self._u32(at + 4 * _PCDATA_INLINE_INDEX)
            tree = self._u32(at + 4 * (tables + _FUNCDATA_INLINE_TREE))
        size = self.entries[index + 1] - self.entries[index]
        return GoFunction(
            name, size, unit, files, lines, indexes, None if tree == _ABSENT else tree
        )

    def is_name(self, offset: int) -> bool:
        """Whether a function's name starts at that offset."""
        at = self.names_at + offset
        return at < self._units and self._data[at] != 0 and (not offset or not self._data[at - 1])

    def name(self, offset: int) -> str:
        if not self.is_name(offset):
            raise BadPclntab("a function has no name")
        return self._string(self.names_at + offset)

    def file(self, function: GoFunction, index: int) -> str:
        offset = self._u32(self._units + 4 * (function.unit + index)) if index >= 0 else _ABSENT
        return "" if offset == _ABSENT else self._string(self._files + offset)

    def values(self, offset: int, size: int) -> PcValues:
        """Decodes pairs of a change of value, in zigzag form, and a number of instructions."""
        data, position = self._data, self._values + offset
        found = PcValues([], [])
        value, end = -1, 0
        while offset and end < size:
            change, position = read_uleb(data, position)
            if not change and found.ends:
                break
            count, position = read_uleb(data, position)
            if len(found.ends) > min(size, _MOST_ROWS):
                raise BadPclntab("a function's table does not end")
            value += ~(change >> 1) if change & 1 else change >> 1
            end += count * self._instruction_size
            found.ends.append(end)
            found.values.append(value)
        return found

    def _u32(self, offset: int) -> int:
        value: int = _U32.unpack_from(self._data, offset)[0]
        return value

    def _string(self, offset: int) -> str:
        end = self._data.find(0, offset, offset + limits.MIB)
        if end < 0:
            raise BadPclntab("a string does not end")
        return decode(self._data[offset:end])
