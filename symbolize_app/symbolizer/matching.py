"""Decides which build a module is, by its build ID or among the files that were given."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.debuginfo.check import checksum
from symbolize_app.debuginfo.sources.given import GivenFile, GivenFiles
from symbolize_app.symbolizer import module as modules
from symbolize_app.symbolizer.module import DELETED, ListedBinary, Module
from symbolize_app.symbolizer.normalize import Normalized
from symbolize_app.symbolizer.problems import FAILURES, Doubt, Reason, Unused, failure, reason_for
from symbolize_app.symbolizer.unused import FileUsage
from symbolize_app.util.problems import Problem, ProblemError

_ORIGINS = {
    Doubt.MATCHED_AT_PACKING: "that the dump was packed with",
    Doubt.MATCHED_BY_MAP: "that --map names",
}


class Match(NamedTuple):
    """A build that a module may be."""

    key: str  # tells builds apart, also those without an ID
    build_id: str | None
    files: tuple[GivenFile, ...] = ()
    layout: Layout | None = None  # the manifest's
    doubt: Doubt | None = None  # None where a build ID proves it

    def doubts(self) -> tuple[Problem, ...]:
        details = {"name": self.files[0].path.name} if self.doubt is Doubt.MATCHED_BY_CODE else {}
        return (Problem(self.doubt, details=details),) if self.doubt else ()


Trial = Callable[[Match], Normalized]


class Matcher:
    def __init__(self, given: GivenFiles) -> None:
        self._given = given
        self.usage = FileUsage(given)
        self._listings: dict[int, tuple[object, dict[str, ListedBinary]]] = {}
        self._refusals: dict[tuple[str, int, str], ProblemError] = {}
        self._key = cache(_build_key)
        self._linked = cache(self._find_linked)
        self._single_files = cache(self._find_single_files)

    def by_id(self, module: Module) -> Match | None:
        """Returns None if no build ID decides. Raises `ProblemError` if no file can name it."""
        if modules.is_kernel(module):
            raise failure(Reason.KERNEL)
        listed, maps = self._listed(module), self._mapped_files(module)
        build_id, go_id = gnu_build_id(module.build_id), go_build_id(module.build_id)
        if go_id and listed and listed.build_id:
            build_id = listed.build_id
        if build_id:
            if any(each.build_id is None for each in maps) and not self._given.with_id(build_id):
                return None
            self.usage.matched_by_id(module, build_id, maps)
            return Match(build_id, build_id, layout=listed.layout if listed else None)
        if go_id:
            self.usage.matched_by_id(module, go_id, maps)
            if matches := self._builds(self._given.with_id(go_id), None):
                return matches[0]
            raise failure(Reason.NO_GO_BUILD if self._given else Reason.GO_BUILD_ID)
        if not module.path and not maps:
            is_mapped = module.has_range
            raise failure(Reason.ANONYMOUS if is_mapped else Reason.NO_MAPPING)
        return None

    def note_refusals(self, module: Module, check: Trial) -> None:
        """Records the builds that this module refutes. Call it for all modules before `by_name`."""
        maps = self._builds(self._mapped_files(module), Doubt.MATCHED_BY_MAP)
        for match in maps or self._namesakes(module):
            try:
                check(match)
            except FAILURES as error:
                if isinstance(error, ProblemError) and error.problem.code is Reason.ANOTHER_BUILD:
                    self._refusals.setdefault(_refusal_key(module, match), error)

    def by_name(self, module: Module, check: Trial) -> tuple[Match, Normalized]:
        """Returns the best build that passes `check`. Raises `ProblemError` for none, or a tie."""
        maps = self._builds(self._mapped_files(module), Doubt.MATCHED_BY_MAP)
        matches = maps or self._namesakes(module)
        # The packer had the binary itself, so its build ID holds unless the stacks refute it.
        packed = [
            match
            for match in matches
            if match.doubt is Doubt.MATCHED_AT_PACKING
            and _refusal_key(module, match) not in self._refusals
        ]
        if packed and packed[0].build_id:
            self.usage.matched_by_id(module, packed[0].build_id, ())
        passed, reasons = self._passing(module, packed or matches, check)
        if not (passed or maps or packed):
            tried = {each.key for each in matches}
            passed = self._by_code(module, tried, check)
        if not passed:
            raise ProblemError(reasons[0] if reasons else self._why_unmatched(module))

        def rank(each: tuple[Match, Normalized]) -> tuple[int, bool, bool]:
            files = each[0].files
            is_named = not set(files).isdisjoint(self._single_files())
            return _shared_folders(module, files), each[1].is_confirmed, is_named

        passed.sort(key=rank, reverse=True)
        is_tied = len(passed) > 1 and rank(passed[0]) == rank(passed[1])
        for match, _ in passed[not is_tied :]:
            self.usage.reject(match.files, module, Unused.TIED if is_tied else Unused.OUTRANKED)
        if is_tied:
            raise failure(Reason.SEVERAL_BUILDS, name=module.name)
        self.usage.use(module, passed[0][0].files)
        return passed[0]

    def possible(self, module: Module) -> list[Match]:
        """Returns the module's candidates without checking them. Raises as `by_id` does."""
        if match := self.by_id(module):
            return [match]
        maps = self._builds(self._mapped_files(module), Doubt.MATCHED_BY_MAP)
        return maps or self._namesakes(module)

    def all_given(self) -> list[tuple[str, Match]]:
        """Returns each given build, with the name that it was probably mapped under."""
        arguments = sorted(self._given.arguments, key=lambda each: each.is_folder)
        names = {
            file: each.mapped_name or min(file.names, key=lambda name: (len(name), name))
            for each in arguments
            for file in each.files
            if not file.is_supplement
        }
        matches = self._builds(list(names), Doubt.MATCHED_BY_CODE)
        return [(names.get(each.files[0], each.files[0].path.name), each) for each in matches]

    def _passing(
        self, module: Module, matches: Iterable[Match], check: Trial
    ) -> tuple[list[tuple[Match, Normalized]], list[Problem]]:
        passed, reasons = [], []
        for match in matches:
            try:
                normalized = check(match)
                refusal = self._refusals.get(_refusal_key(module, match))
                if refusal and not normalized.is_dense:
                    raise refusal
                passed.append((match, normalized))
            except FAILURES as error:
                reason = reason_for(error)
                if reason.code is Reason.ANOTHER_BUILD:
                    self.usage.reject(match.files, module, Unused.REFUSED, *reason.causes)
                    origin = _ORIGINS.get(match.doubt or Doubt.MATCHED_BY_NAME, "of that name")
                    reason = Problem(reason.code, details={"origin": origin}, causes=reason.causes)
                else:  # the reason tells what else is needed
                    self.usage.use(module, match.files)
                reasons.append(reason)
        return passed, reasons

    def _by_code(
        self, module: Module, tried: set[str], check: Trial
    ) -> list[tuple[Match, Normalized]]:
        """A file that was named on its own may be a renamed copy, if its code confirms that."""
        passed = []
        for match in self._builds(self._single_files(), Doubt.MATCHED_BY_CODE):
            if match.key not in tried:
                try:
                    passed.append((match, check(match)))
                except FAILURES as error:
                    is_open = reason_for(error).code in (Reason.UNCONFIRMED, Reason.TOO_FEW_CALLS)
                    if is_open and not modules.is_system(module):
                        self.usage.reject(match.files, module, Unused.UNCONFIRMED)
        return passed

    def _namesakes(self, module: Module) -> list[Match]:
        matches = self._builds(self._given.named(module.name), Doubt.MATCHED_BY_NAME)
        listed = self._listed(module)
        if listed is None:
            return matches
        if listed.build_id:
            files = tuple(self._given.with_id(listed.build_id))
            packed = [Match(listed.build_id, listed.build_id, files)]
        else:
            packed = self._builds(self._given.with_id(listed.go_build_id or ""), None)
        by_key = {each.key: each for each in matches}
        for each in packed:
            by_key[each.key] = each._replace(layout=listed.layout, doubt=Doubt.MATCHED_AT_PACKING)
        return list(by_key.values())

    def _why_unmatched(self, module: Module) -> Problem:
        if modules.is_anonymous(module):
            return Problem(Reason.ANONYMOUS)
        if module.name.startswith("["):
            return Problem(Reason.VDSO)
        details = {"name": module.name.removesuffix(DELETED)}
        if module.name.endswith(DELETED):
            return Problem(Reason.DELETED, details=details)
        return Problem(Reason.NO_NAMESAKE if self._given else Reason.NO_BUILD_ID, details=details)

    def _builds(self, files: Sequence[GivenFile], doubt: Doubt | None) -> list[Match]:
        """Groups the files by build, and adds to each group the other given files of its build."""
        groups: dict[str, list[GivenFile]] = {}
        without_id = [each for each in files if not each.build_id]
        link_names = {each.link.name for each in without_id if each.link and each.has_code}
        for file in files:
            if file.build_id:
                groups[file.build_id] = self._given.with_id(file.build_id)
            # Where a binary links to a debug file of that name, only the checksum can pair them.
            elif file.has_code or file.path.name not in link_names:
                groups.setdefault(self._key(file), []).extend([file, *self._linked(file)])
        return [
            Match(key, group[0].build_id, tuple(group), doubt=doubt)
            for key, group in groups.items()
        ]

    def _find_linked(self, file: GivenFile) -> list[GivenFile]:
        for other in self._given.linked(file):
            with suppress(OSError), other.path.open("rb") as stream:
                if file.link and checksum(stream) == file.link.crc:
                    return [other]
                self.usage.reject_link(other, file)
        return []

    def _find_single_files(self) -> list[GivenFile]:
        named = (each for each in self._given.arguments if not each.mapped_name)
        return [file for each in named if not each.is_folder for file in each.files]

    def _mapped_files(self, module: Module) -> list[GivenFile]:
        """Returns the files that --map gives for the module's path, or else for its base name."""
        path = module.path.removesuffix(DELETED)
        for name in (path, modules.base_name(path)):
            if files := self._given.mapped_as(name):
                return files
        return []

    def _listed(self, module: Module) -> ListedBinary | None:
        """Returns the manifest's entry for the module. Each manifest is indexed only once."""
        if not module.listed:
            return None
        if id(module.listed) not in self._listings:
            rows = reversed(module.listed)
            index = {key: each for each in rows for key in modules.listing_keys(each)}
            self._listings[id(module.listed)] = module.listed, index
        key = modules.listing_key(module.path, module.build_id)
        return self._listings[id(module.listed)][1].get(key)


def _refusal_key(module: Module, match: Match) -> tuple[str, int, str]:
    """Mappings of another size are of another build, as during an upgrade."""
    return module.path, module.limit - module.start, match.key


def _build_key(file: GivenFile) -> str:
    """Identifies a file without a GNU ID by its code, which stripping does not change."""
    with suppress(OSError, BadElf), open_elf(file.path) as elf:
        if text := elf.section(".text"):
            digest = hashlib.sha256(elf.read(text.file_offset, text.size)).hexdigest()
            return f"code {text.elf_address:x} {digest}"
    return f"file {os.path.realpath(file.path)}"


def _shared_folders(module: Module, files: Sequence[GivenFile]) -> int:
    """Counts the folders above the mapped file that are also above one of the files."""
    mapped = PurePosixPath(module.path).parent.parts[::-1]

    def shared(path: Path) -> int:
        pairs = enumerate(zip(mapped, path.parent.parts[::-1]))
        return next((depth for depth, (ours, theirs) in pairs if ours != theirs), len(mapped))

    return max((shared(each.path) for each in files), default=0)
