"""Says where a binary's bytes lie in its file and in its address space."""

from __future__ import annotations

from typing import Any, NamedTuple, NewType

# An address as the linker assigned it. Symbols, DWARF and the frame cache all use these.
ElfAddress = NewType("ElfAddress", int)
# A position in the binary's file, counted from its first byte.
FileOffset = NewType("FileOffset", int)


class Segment(NamedTuple):
    """Holds one PT_LOAD program header."""

    file_offset: FileOffset
    elf_address: ElfAddress
    file_size: int
    memory_size: int
    executable: bool


class Layout(NamedTuple):
    machine: str  # "x86_64", "aarch64", or ELF's own name for any other
    segments: tuple[Segment, ...]

    @property
    def code(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.executable]

    def to_json(self) -> dict[str, object]:
        return {"machine": self.machine, "segments": [part._asdict() for part in self.segments]}

    @classmethod
    def from_json(cls, value: Any) -> Layout:
        """Builds a layout from its saved JSON form. Raises `ValueError` if that is malformed."""
        try:
            machine = str(value["machine"])
            rows = [[part[name] for name in Segment._fields] for part in value["segments"]]
        except (KeyError, TypeError) as error:
            raise ValueError("program headers lack a field") from error
        if not all(isinstance(cell, int) and 0 <= cell < 1 << 64 for row in rows for cell in row):
            raise ValueError("program headers hold something other than addresses")
        return cls(machine, tuple(Segment(*row) for row in rows))
