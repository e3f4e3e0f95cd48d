"""A build that addresses without a build ID may belong to, for a caller with its own evidence."""

from __future__ import annotations

from dataclasses import dataclass

from symbolize_app.binary.frames import Detail, Resolved
from symbolize_app.symbolizer.calls import Calls
from symbolize_app.symbolizer.matching import Match
from symbolize_app.symbolizer.module import Module
from symbolize_app.symbolizer.problems import Doubt
from symbolize_app.symbolizer.resolver import Answers, Resolver
from symbolize_app.symbolizer.unused import FileUsage
from symbolize_app.util.problems import Problem


@dataclass(frozen=True, eq=False)
class PossibleBuild:
    """Nothing is read or fetched until it is asked for."""

    module: Module  # what it is known as: a profile's mapping, or the name of a given file
    _match: Match
    _resolver: Resolver
    _usage: FileUsage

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

    def calls(self) -> Calls:
        return self._resolver.files.calls()

    def resolve(self, elf_addresses: set[int]) -> dict[int, Resolved | Problem]:
        """Once the evidence has shown that they are this build's."""
        self._usage.use(self.module, self._match.files)
        self._resolver.binary.name = self._resolver.binary.name or self.module.name
        return self._resolver.resolve(elf_addresses)

    def limited(self, answers: Answers, limits: dict[int, Detail]) -> Answers:
        return self._resolver.limited(answers, limits)

    def refuse(self, why: Problem) -> None:
        """So that a file of the user's is not said to be unrelated."""
        self._usage.reject_for_backtrace(self._match.files, self.module, why)
