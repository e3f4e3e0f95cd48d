"""Looks addresses up in an index. Only the blocks that hold them are inflated."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, chain, islice
from operator import itemgetter
from typing import TypeVar

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.format import GROUP_ROWS, SCOPE_MASK, Block, unpack_columns
from symbolize_app.binary.index.problems import BadIndex, IndexProblem
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.util import limits
from symbolize_app.util.utf8 import decode

_Found = TypeVar("_Found")
_Key = TypeVar("_Key", bound=int)  # an address, or the number of a string


class Index:
    """Reads an index from its bytes. The constructor and every method may raise `BadIndex`."""

    def __init__(self, data: bytes) -> None:
        with _as_bad_index():
            self.facts, self._tables = index_format.unpack(data)
        self.display_names: dict[str, str] = {}  # of every linkage name that was handed out

    def chains(self, elf_addresses: Sequence[ElfAddress]) -> dict[ElfAddress, Chain]:
        """Maps the sorted addresses to the debug info's frames. One with none is left out."""
        with _as_bad_index():
            found = self._search("ranges", elf_addresses, _frames_in)
            rows = list(chain.from_iterable(found.values()))
            name_numbers, file_numbers, lines = (list(map(itemgetter(at), rows)) for at in range(3))
            if max(lines, default=0) >> 32:
                raise ValueError("a line has more than 32 bits")
            names = self._linkage_names(name_numbers)
            files = self._search("files", sorted(set(file_numbers)), _files_in)
            frames = map(Frame, names, map(files.__getitem__, file_numbers), lines)
            return {address: tuple(islice(frames, len(own))) for address, own in found.items()}

    @cached_property
    def symbols(self) -> SymbolTable:
        return self._symbol_table("symbols")

    def stub_targets(self, elf_addresses: Sequence[int]) -> dict[int, str]:
        """Returns the symbol that each PLT stub jumps to. Needs `facts.has_code`."""
        stub_at = self._symbol_table("stubs").at
        return {address: stub.name for address in elf_addresses if (stub := stub_at(address))}

    def calls_among(self, elf_addresses: Collection[int]) -> set[int]:
        """Returns the addresses that are the last byte of a call. Needs `facts.has_code`."""
        with _as_bad_index():
            return set(self._search("calls", sorted(elf_addresses), _calls_in))

    def source_md5s(self) -> dict[str, set[bytes]]:
        """Returns the digests that the DWARF records for the files of its frames."""
        found: dict[str, set[bytes]] = {}
        with _as_bad_index():
            for block in self._whole("md5s"):
                for row in _strings(block)[:-1]:
                    digest, path = row.split(" ", 1)
                    found.setdefault(path, set()).add(bytes.fromhex(digest))
        return found

    def _whole(self, table: str) -> Sequence[Block]:
        """Returns all the blocks of a table, if it is small enough to inflate at once."""
        blocks = self._tables[table]
        index_format.check_size(sum(block.size for block in blocks), limits.INDEX_BLOCK_BYTES)
        return blocks

    def _symbol_table(self, table: str) -> SymbolTable:
        starts, sizes, numbers = array("Q"), array("Q"), list[int]()
        with _as_bad_index():
            for block in self._whole(table):
                steps, more_sizes, more_numbers = unpack_columns(block.inflate(), 3)
                starts.fromlist(list(accumulate(steps, initial=block.first))[1:])
                sizes.fromlist(list(more_sizes))
                numbers += more_numbers
            if not len(starts) == len(sizes) == len(numbers):
                raise ValueError("the columns differ in length")
            return SymbolTable(starts, sizes, self._linkage_names(numbers).__getitem__)

    def _linkage_names(self, numbers: Sequence[int]) -> list[str]:
        names = self._search("names", sorted(set(numbers)), _names_in)
        if any(linkage and not display for linkage, display in names.values()):
            raise ValueError("a function has no display name")
        self.display_names.update(names.values())
        return [names[number][0] for number in numbers]

    def _search(
        self,
        table: str,
        keys: Sequence[_Key],
        read: Callable[[Block, Sequence[_Key]], dict[_Key, _Found]],
    ) -> dict[_Key, _Found]:
        """Calls `read` on each block with the sorted keys that lie in it."""
        blocks = self._tables[table]
        cuts = [*(bisect_left(keys, block.first) for block in blocks), len(keys)]
        found = {}
        for block, low, high in zip(blocks, cuts, cuts[1:]):
            if low < high:
                found.update(read(block, keys[low:high]))
        return found


def _frames_in(block: Block, addresses: Sequence[_Key]) -> dict[_Key, list[tuple[int, int, int]]]:
    """Returns the frames at each address, with numbers in place of their names and files."""
    *columns, group_offsets, group_scopes = unpack_columns(block.inflate(), 10)
    steps, scope_steps, files, lines, names, callers, call_files, call_lines = columns
    found = {}
    for address in addresses:
        offset = address - block.first
        group = bisect_right(group_offsets, offset) - 1
        if group < 0:
            raise ValueError("a block does not start at its address")
        first = group * GROUP_ROWS
        distances = list(accumulate(steps[first + 1 : first + GROUP_ROWS]))
        row = first + bisect_right(distances, offset - group_offsets[group])
        if scope := sum(scope_steps[first + 1 : row + 1], group_scopes[group]) & SCOPE_MASK:
            frames = found[address] = [(names[scope], files[row], lines[row])]
            while distance := callers[scope]:
                if distance >= scope or len(frames) == index_format.DEEPEST_CHAIN:
                    raise ValueError("a scope has no outermost caller")
                frames.append((names[scope - distance], call_files[scope], call_lines[scope]))
                scope -= distance
    return found


def _names_in(block: Block, numbers: Sequence[int]) -> dict[int, tuple[str, str]]:
    """Maps each function name's number in the index to its linkage name and its display name."""
    strings = _strings(block)
    pairs = list(zip(strings[0::2], strings[1::2]))
    return {number: pairs[number - block.first] for number in numbers}


def _files_in(block: Block, numbers: Sequence[int]) -> dict[int, str]:
    strings = _strings(block)
    return {number: strings[number - block.first] for number in numbers}


def _strings(block: Block) -> list[str]:
    return decode(block.inflate()).split("\0")


def _calls_in(block: Block, addresses: Sequence[int]) -> dict[int, None]:
    bitmap = block.inflate()
    bits = ((address, *divmod(address - block.first, 8)) for address in addresses)
    return {key: None for key, byte, bit in bits if byte < len(bitmap) and bitmap[byte] >> bit & 1}


@contextmanager
def _as_bad_index() -> Iterator[None]:
    try:
        yield
    except index_format.DAMAGE as error:
        raise BadIndex.of(IndexProblem.DAMAGED) from error
