"""A build's machine code by ELF address, fetched no sooner and no wider than it is needed."""

from __future__ import annotations

from collections.abc import Iterable

from symbolize_app.binary.layout import Layout, Segment
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.util.once import Once

_BLOCK = 2048
_MOST_REQUESTS = 200  # blocks from a server, after which all of the code is cheaper


class MachineCode:
    """What needs the executable raises `Unavailable` without it, or `BadElf` or `OSError`."""

    def __init__(self, wanted: Wanted, locator: Locator) -> None:
        self._wanted, self._locator = wanted, locator
        self._layouts = Once(lambda: locator.layouts(wanted))
        self._blocks: dict[int, bytes] = {}  # by file offset, in blocks
        self._whole: list[memoryview] | None = None
        self._fetch_whole = Once(lambda: locator.whole_code(wanted))

    @property
    def layout(self) -> Layout:
        return self._layouts()[0]

    def segment_at(self, elf_address: int) -> Segment | None:
        for each in self.layout.segments:
            if each.executable and 0 <= elf_address - each.elf_address < each.file_size:
                return each
        return None

    def whole(self) -> list[tuple[Segment, memoryview]]:
        """Each code segment with its bytes. From a server that is one large download, once."""
        if self._whole is None:
            self._whole = self._fetch_whole()
        return list(zip(self.layout.code, self._whole))

    def read(self, elf_address: int, size: int) -> bytes:
        """Cut short at the end of the segment, and empty outside the code."""
        segment = self.segment_at(elf_address)
        if segment is None:
            return b""
        at = elf_address - segment.elf_address
        size = min(size, segment.file_size - at)
        numbers = _block_numbers(segment.file_offset + at, size)
        self._load(numbers)
        if self._whole is not None:
            return bytes(self._whole[self.layout.code.index(segment)][at : at + size])
        held = b"".join(map(self._blocks.__getitem__, numbers))
        return held[(segment.file_offset + at) % _BLOCK :][:size]

    def prefetch(self, elf_addresses: Iterable[int], margin: int) -> None:
        """The bytes around each address, in one exchange with a server."""
        self._load(
            number
            for address in elf_addresses
            if (segment := self.segment_at(address))
            for at in [address - segment.elf_address + segment.file_offset]
            for number in _block_numbers(max(at - margin, 0), 2 * margin)
        )

    def _load(self, numbers: Iterable[int]) -> None:
        if self._whole is not None or not (missing := sorted(set(numbers) - self._blocks.keys())):
            return
        is_local = bool(self._locator.executables_at_hand(self._wanted))
        if is_local or len(self._blocks) + len(missing) > _MOST_REQUESTS:
            self.whole()
        elif noted := self._locator.noted_whole_code(self._wanted):
            self._whole = noted
        else:
            spans = [(number * _BLOCK, _BLOCK) for number in missing]
            self._blocks.update(zip(missing, self._locator.code(self._wanted, spans)))


def _block_numbers(file_offset: int, size: int) -> range:
    return range(file_offset // _BLOCK, (file_offset + size - 1) // _BLOCK + 1)
