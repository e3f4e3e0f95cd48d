"""The engine that needs nothing installed: it reads the ELF file itself."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.elf.file import BadElf, open_elf
from symbolize_app.elf.symbols import read_symbols
from symbolize_app.engines.protocol import Answer, EngineError
from symbolize_app.frames import Chain, Detail, Frame
from symbolize_app.progress import Progress


class BuiltinEngine:
    name = "builtin"

    def __init__(self, progress: Progress, names_only: bool = False) -> None:
        self._progress = progress
        self._names_only = names_only

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> Answer:
        try:
            with open_elf(debug_file.path) as elf:
                symbols = read_symbols(elf)
        except (BadElf, OSError) as error:
            raise EngineError(f"the debug file cannot be read: {error}") from error
        chains: dict[int, Chain] = {
            address: (Frame(symbol.name),)
            for address in elf_addresses
            if (symbol := symbols.at(address))
        }
        return Answer(chains, Detail.NAMES if symbols else Detail.NONE, symbols.damage)
