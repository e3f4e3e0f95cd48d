"""Reads a file's debug sections by offset, without holding any of them whole."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import IO, NamedTuple

from symbolize_app.binary import compression
from symbolize_app.binary.compression import BadSection, Codec, SectionOverLimit, StoredSection
from symbolize_app.binary.dwarf.encoding import BadDwarf, read_length, read_string, read_uint
from symbolize_app.binary.elf import ElfFile
from symbolize_app.util import limits

_NAMES = (
    *("info", "abbrev", "aranges", "ranges", "rnglists", "addr"),
    *("line", "line_str", "str", "str_offsets", "cu_index"),
)
_FIRST_WINDOW_BYTES = 2 * limits.MIB
_USUAL_STRING_BYTES = 512
_LONGEST_LENGTH = 12  # the bytes that `read_length` may need


class StoredDwarf(NamedTuple):
    """Says where a file's DWARF sections lie, which is all that a worker needs to read them."""

    stored: dict[str, StoredSection]  # by name, less ".debug_"
    code_start: int  # what lies below this address was discarded by the linker
    is_gold: bool = False  # which leaves discarded code above that address too


def find_dwarf(elf: ElfFile) -> StoredDwarf:
    """Locates the sections of a debug file or a .dwp. Raises `BadElf` or `BadSection`."""
    suffix = ".dwo" if elf.section(".debug_cu_index") else ""
    spelled = {name: f".debug_{name}{'' if name == 'cu_index' else suffix}" for name in _NAMES}
    stored = {name: at for name in _NAMES if (at := compression.find_stored(elf, spelled[name]))}
    starts = [section.elf_address for section in elf.sections if section.is_code]
    is_gold = any(section.name == ".note.gnu.gold-version" for section in elf.sections)
    return StoredDwarf(stored, min(starts, default=0), is_gold)


class SectionReader:
    """Reads one section. It inflates forward, and keeps a window behind the last read.

    Linkers lay out every section in the order of the units, so reads seldom go back. One that
    does starts the section again with a wider window, which bounds how often that happens.
    """

    def __init__(self, stream: IO[bytes], section: StoredSection) -> None:
        self.size = section.size
        self._stream = stream
        self._section = section
        self._window = _FIRST_WINDOW_BYTES
        self._start_again()

    def read(self, offset: int, size: int) -> bytes:
        """Reads `size` bytes, or fewer at the section's end. A bad offset raises `BadDwarf`."""
        position = offset - self._last_start
        if position >= 0 and position + size <= len(self._last):
            return self._last[position : position + size]
        if not 0 <= offset < self.size:
            raise BadDwarf(f"an offset lies outside {self._section.name}")
        size = min(size, self.size - offset)
        if size > limits.UNIT_BYTES:
            raise SectionOverLimit(f"a unit in {self._section.name}", limits.UNIT_BYTES)
        if self._section.codec is Codec.NONE:
            self._stream.seek(self._section.file_offset + offset)
            return self._stream.read(size)
        self._cover(offset, offset + size)
        return self._gather(offset, offset + size)

    def number(self, offset: int, size: int) -> int:
        return read_uint(self.read(offset, size), 0, size)[0]

    def string(self, offset: int) -> bytes:
        position = offset - self._last_start
        if 0 <= position < len(self._last) and (end := self._last.find(0, position)) >= 0:
            return self._last[position:end]
        size = _USUAL_STRING_BYTES
        while 0 not in (data := self.read(offset, size)) and len(data) == size < limits.MIB:
            size *= 4
        return read_string(data, 0)[0]

    def table_at(self, offset: int) -> tuple[bytes, int, int]:
        """Returns a length-prefixed table's bytes, its offset size and its length field's size."""
        size, offset_size, position = read_length(self.read(offset, _LONGEST_LENGTH))
        if offset + size > self.size:
            raise BadDwarf(f"a table in {self._section.name} is cut short")
        return self.read(offset, size), offset_size, position

    def tables(self) -> Iterator[tuple[bytes, int, int]]:
        offset = 0
        while offset < self.size:
            yield (table := self.table_at(offset))
            offset += len(table[0])

    def _start_again(self) -> None:
        self._source = compression.inflate(self._stream, self._section)
        self._chunks: list[bytes] = []
        self._starts = [0]  # of each chunk, and of the one to come
        self._last, self._last_start = b"", 0

    def _cover(self, start: int, end: int) -> None:
        if start < self._starts[0]:
            self._window *= 4
            self._start_again()
        chunks, starts = self._chunks, self._starts
        while starts[-1] < end:
            chunk = next(self._source, None)
            if chunk is None:
                raise BadSection(f"{self._section.name} does not inflate")
            if chunk:
                chunks.append(chunk)
                starts.append(starts[-1] + len(chunk))
            while chunks and starts[1] + self._window < start:
                del chunks[0], starts[0]

    def _gather(self, start: int, end: int) -> bytes:
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, end - 1) - 1
        self._last, self._last_start = self._chunks[last], self._starts[last]
        if first == last:
            return self._last[start - self._last_start : end - self._last_start]
        head = self._chunks[first][start - self._starts[first] :]
        tail = self._last[: end - self._last_start]
        return b"".join([head, *self._chunks[first + 1 : last], tail])
