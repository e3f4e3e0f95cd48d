"""A build that addresses without a build ID may belong to, for a caller with its own evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from symbolize_app.binary.frames import Resolved
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.symbolizer.code import MachineCode
from symbolize_app.symbolizer.matching import Match
from symbolize_app.symbolizer.module import Module
from symbolize_app.symbolizer.problems import Doubt
from symbolize_app.symbolizer.resolver import Resolver
from symbolize_app.symbolizer.unused import FileUsage
from symbolize_app.util.problems import Problem


@dataclass(frozen=True, eq=False)
class PossibleBuild:
    """Nothing is read or fetched until it is asked for."""

    module: Module  # what it is known as: a profile's mapping, or the name of a given file
    _match: Match
    _resolver: Resolver
    _usage: FileUsage
    code: MachineCode

    @property
    def key(self) -> str:
        """Equal for the same build."""
        return self._match.key

    @property
    def is_mapped(self) -> bool:
        """Whether --map says that it is this module."""
        return self._match.doubt is Doubt.MATCHED_BY_MAP

    @property
    def build_id(self) -> str:
        return self._match.build_id or ""

    @property
    def symbols(self) -> Callable[[], SymbolTable]:
        return self._resolver.files.symbols

    def resolve(self, elf_addresses: set[int]) -> dict[int, Resolved | Problem]:
        """Once the evidence has shown that they are this build's."""
        self._usage.use(self.module, self._match.files)
        self._resolver.binary.name = self._resolver.binary.name or self.module.name
        return self._resolver.resolve(elf_addresses)

    def refuse(self, why: Problem) -> None:
        """So that a file of the user's is not said to be unrelated."""
        self._usage.reject_for_backtrace(self._match.files, self.module, why)
