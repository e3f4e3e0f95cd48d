"""Opens a command line's paths as dumps: folders, archives, or the named parts of them."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from symbolize_app.dump import members, paths
from symbolize_app.dump.layouts import tools
from symbolize_app.dump.members import READ_FAULTS, Member, problem_of
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.formats.problems import check_count, check_size
from symbolize_app.util import limits
from symbolize_app.util.errors import UsageError
from symbolize_app.util.problems import Problem

STDIN = Path("-")
_STDIN_NAME = "stdin"
_FOLDERS_ABOVE_A_PROFILE = 4  # nodes/<N>/heapprof/<file> is the deepest that dumps go


@dataclass
class Dump:
    """One folder or archive, and the parts of it that were asked for."""

    title: str
    default_out: Path
    is_archive: bool = False
    above: str = ""  # the layout's own folders that lead to it, where a part of a dump was named
    members: dict[str, Member] = field(default_factory=dict)
    prefixes: set[str] = field(default_factory=set)  # folders to take whole
    named: dict[str, Member] = field(default_factory=dict)
    inner_archives: set[str] = field(default_factory=set)  # their members lie below their paths
    archives: list[Member] = field(default_factory=list)  # every one that was opened
    problems: list[Problem] = field(default_factory=list)

    def covers(self, path: str) -> bool:
        return not self.prefixes.isdisjoint(paths.folders_of(path))

    def unpacked(self, path: str, suffix: str = "") -> str:
        """Replaces the extension of each inner archive in the path with `suffix`."""
        for folder in reversed(paths.folders_of(path)) if self.inner_archives else ():
            if folder[:-1] in self.inner_archives:
                path = f"{paths.stem(folder[:-1])}{suffix}/{path[len(folder) :]}"
        return path

    def in_layout(self, path: str) -> str:
        """Returns the path that the file would have in the whole dump, with no inner archive."""
        return self.above + self.unpacked(path)

    def output_paths(self, files: Collection[str]) -> dict[str, str]:
        """Returns each file's output. Those of an inner archive go into a folder beside it."""
        return paths.output_of_each(
            files, partial(self.unpacked, suffix=paths.OUTPUT_FOLDER_SUFFIX)
        )


def open_targets(targets: Sequence[Path], alone: bool, stack: ExitStack) -> list[Dump]:
    """Raises `UsageError` if no target exists."""
    absent = [str(target) for target in targets if target != STDIN and not target.exists()]
    if len(absent) == len(targets):
        raise UsageError(f"{', '.join(absent)}: no such file or folder; see symbolize --help")
    opener = _Opener(alone, stack)
    for target in dict.fromkeys(targets):
        if target == STDIN and not target.exists():
            opener.add_stdin()
        else:
            opener.add(Path(os.path.abspath(target)))
    return list(opener.dumps.values())


class _Opener:
    """Adds each target to the dump that it is part of, and opens the archives in it."""

    def __init__(self, alone: bool, stack: ExitStack) -> None:
        self.dumps: dict[Path, Dump] = {}
        self._alone, self._stack = alone, stack
        self._names_by_stem = cache(_names_by_stem)
        self._inner_bytes = self._inner_entries = 0

    def add(self, target: Path) -> None:
        if target.is_dir():
            dump, path = self._dump_around(target, target)
            prefix = "" if path == "." else f"{path}/"
            dump.prefixes.add(prefix)
            found = members.folder_members(dump.default_out, dump.problems.append, prefix)
            self._add_members(dump, found, depth=0)
            return
        refusal = members.refusal_for(False, is_file=target.is_file() or not target.exists())
        member = self._unless_archive(members.file_member(target, target.name, refusal), target)
        if member:
            dump, path = self._dump_around(target, target.parent)
            # The files beside it with the same stem decide what its output is called.
            for name in self._names_by_stem(target.parent)[paths.stem(target.name)]:
                sibling = path.removesuffix(target.name) + name
                dump.members[sibling] = members.file_member(target.with_name(name), sibling)
            dump.named[path] = replace(member, path=path)
            if target.is_file():  # it may be a link, which `_names_by_stem` leaves out
                dump.members[path] = dump.named[path]

    def add_stdin(self) -> None:
        if sys.stdin.isatty():
            raise UsageError("- reads standard input, which is a terminal; pipe a profile into it")
        try:
            member = members.spooled_member(_STDIN_NAME, sys.stdin.buffer, self._stack)
        except READ_FAULTS as error:
            member = Member(_STDIN_NAME, refusal=problem_of(error))
        if profile := self._unless_archive(member, Path.cwd() / _STDIN_NAME):
            dump = self.dumps[STDIN] = Dump(_STDIN_NAME, Path.cwd())
            dump.members[_STDIN_NAME] = dump.named[_STDIN_NAME] = profile

    def _unless_archive(self, member: Member, file: Path) -> Member | None:
        """Adds an archive as a dump. Any other file comes back, to be read as a profile."""
        try:
            archive = members.open_archive(member, self._stack)
        except READ_FAULTS as error:
            return replace(member, refusal=problem_of(error))
        if not archive:
            return member
        name = paths.stem(file.name)
        beside = file.with_name(name + paths.OUTPUT_FOLDER_SUFFIX)
        dump = self.dumps[file] = Dump(archive.top or name, beside, is_archive=True, prefixes={""})
        dump.archives.append(member)
        if archive.is_cut:
            dump.problems.append(Problem(DumpProblem.CUT_ARCHIVE, path=file.name))
        self._add_members(dump, archive.below_top, depth=1)
        return None

    def _add_members(self, dump: Dump, found: Iterable[Member], depth: int) -> None:
        new = {member.path: member for member in found if not paths.is_customer_data(member.path)}
        dump.members.update(new)
        for path, member in new.items():
            is_archive = paths.is_named_like_archive(path) and not paths.is_litter(path)
            if is_archive and not member.refusal and path not in dump.inner_archives:
                try:
                    self._add_inner_archive(dump, member, depth + 1)
                except READ_FAULTS as error:
                    problem = Problem(DumpProblem.INNER_ARCHIVE, path=path)
                    dump.problems.append(replace(problem, causes=(problem_of(error),)))

    def _add_inner_archive(self, dump: Dump, member: Member, depth: int) -> None:
        """Opens it within limits that all inner archives share, as a small one can hold many."""
        check_count(depth, limits.ARCHIVE_DEPTH, "archives inside one another")
        check_count(len(dump.inner_archives) + 1, limits.INNER_ARCHIVES, "archives in the dump")
        archive = members.open_archive(member, self._stack, self._count_inner_bytes)
        if not archive:
            return
        self._inner_entries += len(archive.members)
        check_count(self._inner_entries, limits.ARCHIVE_ENTRIES, "entries in inner archives")
        dump.archives.append(member)
        if _is_unpacked(dump, member.path, archive):
            return
        dump.inner_archives.add(member.path)
        if archive.is_cut:
            dump.problems.append(Problem(DumpProblem.CUT_ARCHIVE, path=member.path))
        inside = (replace(file, path=f"{member.path}/{file.path}") for file in archive.below_top)
        self._add_members(dump, inside, depth)

    def _count_inner_bytes(self, count: int) -> None:
        self._inner_bytes += count
        check_size(self._inner_bytes, limits.ARCHIVE_BYTES, "the size of the inner archives")

    def _dump_around(self, target: Path, folder: Path) -> tuple[Dump, str]:
        """Returns the dump that `folder` is part of, and the target's path in that dump."""
        root = folder if self._alone else _root_of(folder)
        if root not in self.dumps:
            is_home = root == Path(os.path.expanduser("~"))
            title = "home" if is_home else root.name  # it goes on tickets, so never the user's name
            dump = self.dumps[root] = Dump(title, root, above=tools.path_from_top(root))
            manifest = root / paths.MANIFEST
            is_link = any(map(os.path.islink, (manifest, manifest.parent)))
            if os.path.isfile(manifest) and not is_link:
                dump.members[paths.MANIFEST] = members.file_member(manifest, paths.MANIFEST)
        return self.dumps[root], target.relative_to(root).as_posix()


def _names_by_stem(folder: Path) -> defaultdict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError), os.scandir(folder) as scan:
        for child in scan:
            if child.is_file(follow_symlinks=False):
                names[paths.stem(child.name)].append(child.name)
    return names


def _is_unpacked(dump: Dump, path: str, archive: members.Archive) -> bool:
    """Tells whether the archive's profiles also lie beside it, where they would count twice."""
    beside, own_folder = path[: path.rfind("/") + 1], f"{paths.stem(path)}/"
    stored, inside = archive.members, archive.below_top
    for folder, found in ((beside, stored), (own_folder, stored), (own_folder, inside)):
        wanted = [file for file in found if not paths.is_litter(file.path) and not file.refusal]
        wanted = [file for file in wanted if paths.is_named_like_profile(file.path)] or wanted
        copies = (dump.members.get(folder + file.path) for file in wanted)
        if all(copy and copy.size == file.size for copy, file in zip(copies, wanted)):
            return True
    return False


def _root_of(folder: Path) -> Path:
    """Returns the packed dump that the folder is part of, or else the folder."""
    for above in [folder, *folder.parents][:_FOLDERS_ABOVE_A_PROFILE]:
        # Any other folder below a dump may be another dump, unzipped there.
        first = folder.relative_to(above).parts[:1]
        is_part = first in ((), (paths.PROFILES,), (tools.NODES,))
        if is_part and os.path.isfile(above / paths.MANIFEST):
            return above
    return folder
