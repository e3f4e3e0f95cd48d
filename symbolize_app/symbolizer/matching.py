"""Decides which build a module is, and can say why any other file that was given is not it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, takewhile
from pathlib import Path, PurePosixPath

from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.debuginfo.debug_file import checksum
from symbolize_app.debuginfo.sources.given import Argument, GivenFile, GivenFiles
from symbolize_app.symbolizer import module as modules
from symbolize_app.symbolizer.build import Build, Resources
from symbolize_app.symbolizer.module import DELETED, ListedBinary, Module, Query
from symbolize_app.symbolizer.normalize import Match
from symbolize_app.symbolizer.problems import Doubt, Reason, Unused, evidence_in
from symbolize_app.util.problems import Problem

_UNDECIDED = (Reason.UNCONFIRMED, Reason.TOO_FEW_CALLS)


class Matcher:
    def __init__(self, given: GivenFiles, shared: Resources, stated_form: str | None) -> None:
        self._given, self._shared, self._stated_form = given, shared, stated_form
        # The manifest's servers are in the key, so that one dump cannot affect another's names.
        self.builds: dict[tuple[tuple[str, ...], str], Build] = {}
        self.usage = FileUsage(given)
        self._unmatched: dict[str, Build] = {}
        self._listings: dict[int, tuple[object, dict[str, ListedBinary]]] = {}
        self._refutations: dict[tuple[str, int, str], Problem] = {}
        self._linked = cache(self._find_linked)

    def match(self, queries: Sequence[Query]) -> list[Match]:
        """Pairs each query's module with a build, in order. A failed match has `problem` set.

        A match by build ID has only started its download, and `Match.check` has not run on it yet.
        """
        by_id = list(map(self._by_id, queries))
        for match in filter(None, by_id):
            if match.query.addresses and not match.problem:
                match.build.prefetch()
        by_name = iter(self.by_name([query for query, match in zip(queries, by_id) if not match]))
        return [match or next(by_name) for match in by_id]

    def _by_id(self, query: Query) -> Match | None:
        """Matches a module by its build ID. Returns None if it must be matched by name instead."""
        module = query.module
        if modules.is_kernel(module):
            return self._no_match(query, Problem(Reason.KERNEL))
        listed, maps = self._listed(module), self._mapped_files(module)
        build_id, go_id = gnu_build_id(module.build_id), go_build_id(module.build_id)
        if go_id and listed and listed.build_id:
            build_id = listed.build_id
        if build_id:
            if any(file.build_id is None for file in maps) and not self._given.with_id(build_id):
                return None
            self.usage.matched_by_id(module, build_id, maps)
            layout = listed.layout if listed else None
            return Match(query, self._build(module, build_id), (), None, layout)
        if go_id:
            self.usage.matched_by_id(module, go_id, maps)
            if matches := self._matches(query, self._given.with_id(go_id), None):
                return matches[0]
            reason = Reason.NO_GO_BUILD if self._given else Reason.GO_BUILD_ID
            return self._no_match(query, Problem(reason))
        if not module.path and not maps:
            reason = Reason.ANONYMOUS if module.has_range else Reason.NO_MAPPING
            return self._no_match(query, Problem(reason))
        return None

    def by_name(self, queries: Sequence[Query]) -> list[Match]:
        """Matches modules without a build ID: each gets the candidate that best fits its stacks.

        All are checked first, since a build that one profile rules out is suspect in the others.
        """
        candidates = list(map(self._namesakes, queries))
        for match in chain.from_iterable(candidates):
            if evidence := evidence_in(match.check(self._stated_form).problem):
                self._refutations.setdefault(_refutation_key(match), evidence)
        return list(map(self._choose, queries, candidates))

    def possible(self, module: Module) -> list[Match]:
        """Returns unchecked matches for the module, by build ID or else by name. It may be []."""
        if match := self._by_id(query := Query(module, ())):
            return [] if match.problem else [match]
        return self._namesakes(query)

    def all_given(self, servers: tuple[str, ...]) -> list[Match]:
        """Returns a match for each build in --symbols and --map. Builds in folders come last."""
        names = {
            file: argument.mapped_name or min(file.names, key=lambda name: (len(name), name))
            for argument in sorted(self._given.arguments, key=lambda argument: argument.is_folder)
            for file in argument.files
            if not file.is_supplement
        }
        matches = []
        for key, files in self._group_by_build(list(names)).items():
            module = Module(names.get(files[0], files[0].path.name), "", servers=servers)
            is_mapped = not set(files).isdisjoint(self._given.mapped_as(module.path))
            doubt = Doubt.MATCHED_BY_MAP if is_mapped else Doubt.MATCHED_BY_CODE
            matches.append(Match(Query(module, ()), self._build(module, key, files), files, doubt))
        return matches

    def _choose(self, query: Query, matches: list[Match]) -> Match:
        module = query.module
        # The packer had the binary itself, so its build ID holds unless the stacks refute it.
        packed = [match for match in matches if match.doubt is Doubt.MATCHED_AT_PACKING]
        packed = [match for match in packed if _refutation_key(match) not in self._refutations]
        if packed and packed[0].build.build_id:
            self.usage.matched_by_id(module, packed[0].build.build_id, ())
        reasons = {match: self._why_not(match) for match in packed or matches}
        passed = [match for match, reason in reasons.items() if reason is None]
        if not (passed or packed or self._mapped_files(module)):
            passed = list(self._by_code(query, {match.build for match in matches}))
        if not passed:
            why = next(filter(None, reasons.values()), None) or self._why_unmatched(module)
            refused = (match.build for match, reason in reasons.items() if evidence_in(reason))
            return self._no_match(query, why, *(build.build_id or "" for build in refused))

        def rank(match: Match) -> tuple[int, bool, bool]:
            is_single = not set(match.files).isdisjoint(self._single_files)
            return _shared_folders(module, match.files), match.is_confirmed, is_single

        passed.sort(key=rank, reverse=True)
        is_tied = len(passed) > 1 and rank(passed[0]) == rank(passed[1])
        for match in passed[not is_tied :]:
            self.usage.reject(match, Unused.TIED if is_tied else Unused.OUTRANKED)
        if is_tied:
            several = Problem.of(Reason.SEVERAL_BUILDS, name=module.name)
            return self._no_match(query, several)
        self.usage.use(module, passed[0].files)
        return passed[0]

    def _why_not(self, match: Match) -> Problem | None:
        """Returns why a candidate build cannot be used, or None if it can. It updates `usage`."""
        reason, refutation = match.problem, self._refutations.get(_refutation_key(match))
        if refutation and not (reason or match.is_dense):
            reason = match.refusal(refutation)
        if evidence := evidence_in(reason):
            self.usage.reject(match, Unused.REFUSED, evidence)
        elif reason:  # it tells what else is needed
            self.usage.use(match.query.module, match.files)
        return reason

    def _by_code(self, query: Query, tried: set[Build]) -> Iterator[Match]:
        """Yields a match for each single --symbols file whose code fits the stacks, by any name."""
        for match in self._matches(query, self._single_files, Doubt.MATCHED_BY_CODE):
            if match.build in tried:
                continue
            if (problem := match.check(self._stated_form).problem) is None:
                yield match
            elif problem.code in _UNDECIDED and not modules.is_system(query.module):
                self.usage.reject(match, Unused.UNCONFIRMED)

    def _namesakes(self, query: Query) -> list[Match]:
        """Returns a module's candidate builds: from --map, or else by file name and manifest."""
        module = query.module
        if maps := self._mapped_files(module):
            return self._matches(query, maps, Doubt.MATCHED_BY_MAP)
        matches = self._matches(query, self._given.named(module.name), Doubt.MATCHED_BY_NAME)
        if listed := self._listed(module):
            files = self._given.with_id(listed.build_id or listed.go_build_id or "")
            groups = {listed.build_id: files} if listed.build_id else self._group_by_build(files)
            for key, group in groups.items():
                build = self._build(module, key, group)
                matches.append(Match(query, build, group, Doubt.MATCHED_AT_PACKING, listed.layout))
        return list({match.build: match for match in matches}.values())

    def _no_match(self, query: Query, why: Problem, *refused: str) -> Match:
        """Returns a failed match with a dummy build, so that the run record lists the module."""
        build = Build("", query.module, gnu_build_id(query.module.build_id) or "", (), self._shared)
        key = modules.listing_key(query.module.path, query.module.build_id)
        return Match(query, self._unmatched.setdefault(key, build), (), None, None, why, refused)

    def _why_unmatched(self, module: Module) -> Problem:
        if modules.is_anonymous(module):
            return Problem(Reason.ANONYMOUS)
        if module.name.startswith("["):
            return Problem(Reason.VDSO)
        name = module.name.removesuffix(DELETED)
        if module.name.endswith(DELETED):
            return Problem.of(Reason.DELETED, name=name)
        return Problem.of(Reason.NO_NAMESAKE if self._given else Reason.NO_BUILD_ID, name=name)

    def _matches(self, query: Query, files: list[GivenFile], doubt: Doubt | None) -> list[Match]:
        groups = self._group_by_build(files).items()
        return [Match(query, self._build(query.module, k, its), its, doubt) for k, its in groups]

    def _build(self, module: Module, key: str, files: Sequence[GivenFile] = ()) -> Build:
        """Returns the run's one object for a build. Without files, the key is its build ID."""
        if (module.servers, key) not in self.builds:
            build_id = (files[0].build_id or "") if files else key
            paths = () if build_id else tuple(file.path for file in files)
            self.builds[module.servers, key] = Build(key, module, build_id, paths, self._shared)
        return self.builds[module.servers, key]

    def _group_by_build(self, files: list[GivenFile]) -> dict[str, list[GivenFile]]:
        """Groups the files by build, and adds to each group the other given files of its build."""
        groups: dict[str, list[GivenFile]] = {}
        link_names = {f.link.name for f in files if f.link and f.has_code and not f.build_id}
        for file in files:
            if file.build_id:
                groups[file.build_id] = self._given.with_id(file.build_id)
            # Where a binary links to a debug file of that name, only the checksum can pair them.
            elif file.has_code or file.path.name not in link_names:
                groups.setdefault(_build_key(file), []).extend([file, *self._linked(file)])
        return groups

    def _find_linked(self, file: GivenFile) -> list[GivenFile]:
        for other in self._given.linked(file):
            with suppress(OSError), other.path.open("rb") as stream:
                if file.link and checksum(stream) == file.link.crc:
                    return [other]
                self.usage.reject_link(other, file)
        return []

    @cached_property
    def _single_files(self) -> list[GivenFile]:
        """Returns the files that --symbols names on their own, and not by their folder."""
        arguments = (argument for argument in self._given.arguments if not argument.mapped_name)
        return [file for argument in arguments if not argument.is_folder for file in argument.files]

    def _mapped_files(self, module: Module) -> list[GivenFile]:
        """Returns the files that --map gives for the module's path, or else for its base name."""
        path = module.path.removesuffix(DELETED)
        return self._given.mapped_as(path) or self._given.mapped_as(modules.base_name(path))

    def _listed(self, module: Module) -> ListedBinary | None:
        """Returns the entry for the module's binary in its dump's manifest, if there is one."""
        if id(module.listed) not in self._listings:
            rows = reversed(module.listed)
            index = {key: row for row in rows for key in modules.listing_keys(row)}
            self._listings[id(module.listed)] = module.listed, index
        key = modules.listing_key(module.path, module.build_id)
        return self._listings[id(module.listed)][1].get(key)


class FileUsage:
    """Records which files of --symbols and --map were used, and why the others were not."""

    def __init__(self, given: GivenFiles) -> None:
        self._given = given
        self._used: set[str] = set()  # real paths
        self._rejections: dict[str, tuple[str, Problem]] = {}  # for which mapped path, and why
        self._served: set[str] = set()  # the mapped paths that got a given file

    def use(self, module: Module, files: Sequence[GivenFile]) -> None:
        self._used.update(map(_real, files))
        if files:
            self._served.add(module.path)

    def reject(self, match: Match, code: Unused, *causes: Problem) -> None:
        why = Problem.of(code, *causes, mapped=match.query.module.name)
        for file in match.files:
            self._rejections.setdefault(_real(file), (match.query.module.path, why))

    def reject_link(self, debug_file: GivenFile, binary: GivenFile) -> None:
        why = Problem.of(Unused.WRONG_CRC, linked_by=binary.path.name)
        self._rejections[_real(debug_file)] = "", why

    def matched_by_id(self, module: Module, build_id: str, maps: Sequence[GivenFile]) -> None:
        """Marks the files with this ID as used, and rejects the others of its name or in `maps`."""
        self.use(module, self._given.with_id(build_id))
        for file in (*maps, *self._given.named(module.name)):
            found = file.go_build_id if "/" in build_id else file.build_id
            code = Unused.OTHER_BUILD_ID if found else Unused.LACKS_BUILD_ID
            why = Problem.of(code, mapped=module.name, wanted=build_id, found=found or "")
            self._rejections.setdefault(_real(file), (module.path, why))

    def unused(self) -> list[Problem]:
        """Returns a problem for each file of --symbols and --map not used so far, saying why."""
        problems = []
        for argument in self._given.arguments:
            option = "--map" if argument.mapped_name else "--symbols"
            for path, why in self._reasons(argument):
                details = {"option": option, "name": path.name, **why.details}
                problems.append(replace(why, details=details, quote=str(path)))
        return problems

    def _reasons(self, argument: Argument) -> Iterator[tuple[Path, Problem]]:
        # A supplement is found by the ID in a debug file, which a run from the cache never opens.
        unused = [f for f in argument.files if _real(f) not in self._used and not f.is_supplement]
        rejected = [(f, *why) for f in unused if (why := self._rejections.get(_real(f)))]
        if argument.unreadable and not argument.files:
            path, error = next(iter(argument.unreadable.items()))
            yield path, Problem.of(Unused.NOT_ELF, why=error)
        elif not argument.files:
            yield argument.path, Problem(Unused.EMPTY_FOLDER)
        elif argument.is_folder:
            # A folder may hold many builds. A rejected one is not reported if another served the
            # same mapping, or if a backtrace already shows the reason.
            for file, mapped_path, reason in rejected:
                if mapped_path not in self._served and reason.code is not Unused.NOT_FOR_BACKTRACE:
                    yield argument.path / file.path.relative_to(argument.path.absolute()), reason
            if not rejected and len(unused) == len(argument.files):
                yield argument.path, Problem(Unused.NO_MATCH_IN_FOLDER)
        elif rejected:
            yield argument.path, rejected[0][-1]
        elif unused and argument.mapped_name:
            name = modules.base_name(argument.mapped_name)
            yield argument.path, Problem.of(Unused.NO_SUCH_MAPPING, mapped=name)
        elif unused:
            yield argument.path, Problem(Unused.UNRELATED)


@cache
def _real(file: GivenFile) -> str:
    return os.path.realpath(file.path)


def _refutation_key(match: Match) -> tuple[str, int, str]:
    """Returns the key under which a build is ruled out: mapped path, mapping size and build."""
    module = match.query.module
    return module.path, module.limit - module.start, match.build.key


@cache
def _build_key(file: GivenFile) -> str:
    """Identifies a file without a GNU ID by its code, which stripping does not change."""
    with suppress(OSError, BadElf), open_elf(file.path) as elf:
        if text := elf.section(".text"):
            digest = hashlib.sha256(elf.read(text.file_offset, text.size)).hexdigest()
            return f"code {text.elf_address:x} {digest}"
    return f"file {os.path.realpath(file.path)}"


def _shared_folders(module: Module, files: Sequence[GivenFile]) -> int:
    """Counts the parent folders, from the innermost out, that the module and a file share."""
    mapped = PurePosixPath(module.path).parent.parts[::-1]
    are_equal = (map(str.__eq__, mapped, file.path.parent.parts[::-1]) for file in files)
    return max((sum(takewhile(bool, flags)) for flags in are_equal), default=0)
