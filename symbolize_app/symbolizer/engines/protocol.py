"""What an engine is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.util.problems import Problem

if TYPE_CHECKING:
    from symbolize_app.debuginfo.debug_file import DebugFile


class EngineResult(NamedTuple):
    """Not yet checked against the symbol table: see `verify`. An unknown name is empty."""

    chains: dict[int, Chain]  # by ELF address; an unknown address may be left out
    detail: Detail
    losses: tuple[Problem, ...] = ()  # why it has less than the file holds


class Engine(Protocol):
    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> EngineResult:
        """The frames at each of the sorted, distinct addresses. Raises `EngineError`."""
