"""The one question that an engine answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.util.errors import SymbolizeError


class EngineError(SymbolizeError):
    """The engine is absent, or lost the whole batch. The next one is tried."""


class NotInstalled(EngineError):
    """The engine's tool is not on this machine, which is no fault."""


@dataclass(frozen=True)
class Answer:
    chains: dict[int, Chain]  # by ELF address; an unknown address is left out
    detail: Detail
    loss: str = ""  # what the file promises and this answer lacks, and how to get it


class Engine(Protocol):
    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> Answer:
        """The frames at each of the sorted, distinct addresses. Raises `EngineError`."""
