"""Lists the files worth reading under a command line's paths, with their nodes and outputs.

`_Opener` turns the paths into dumps: folders, archives, or the named parts of them. A `_Lister`
sorts each dump's files by their use, and `layouts/` says which node each file is of.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from symbolize_app.dump import members, paths
from symbolize_app.dump.layouts import tools
from symbolize_app.dump.layouts.names import NodeIndex
from symbolize_app.dump.layouts.rule import Placer
from symbolize_app.dump.manifest import ListedProfile, Manifest, read_manifests
from symbolize_app.dump.members import Member, file_member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state import may_hold_state
from symbolize_app.profile.formats import Content, could_be_profile, folded, perf, pprof
from symbolize_app.util import limits
from symbolize_app.util.files import local_name
from symbolize_app.util.limits import check_count, check_size
from symbolize_app.util.ordering import grouped, in_order
from symbolize_app.util.problems import Problem, ProblemError, UsageError
from symbolize_app.util.progress import Progress, waiting

STDIN = Path("-")
_STDIN_NAME = "stdin"
_FOLDERS_ABOVE_A_PROFILE = 4  # nodes/<N>/heapprof/<file> is the deepest that dumps go
_NO_MANIFEST = Manifest()
_Use = Literal["input", "output", "folded", "state", "log"]
# A log starts with a time of day, a JSON object with a message, or a runtime's crash message.
_LOG_START = re.compile(
    rb'\s*(?:[^\n\0,"]{0,60}\d\d:\d\d:\d\d[^\n\0]* \w|\{[^\n]*"(?:msg|message|log|MESSAGE)": ?"'
    rb"|panic: |fatal error: |thread '.* panicked at |SIG[A-Z]+: |=+\d*=* ?(?:ERROR|\w+ BUG))"
)


@dataclass(frozen=True)
class Input:
    member: Member
    path: str  # as the run record gives it
    placement: Placement
    output: str  # as the run record gives it
    output_file: Path
    manifest: Manifest
    listed: ListedProfile | None
    named: bool  # on the command line, and not just found
    earlier_output: Member | None = None  # from an earlier run, perhaps of another input
    dump: str = ""  # tells the dumps of one run apart
    is_in_inner_archive: bool = False

    @property
    def node(self) -> str:
        return self.placement.node


class Log(NamedTuple):
    member: Member  # `formats.Content(member.chunks())` inflates it
    path: str  # as the run record gives it
    node: str
    manifest: Manifest
    is_of_process: bool = True  # false where `node` may be a mere file name, and no process


@dataclass
class Inputs:
    title: str
    report_file: Path
    warn: Callable[[str], None]
    root: Path  # the folder that the first dump's paths start from
    is_whole: bool = True  # false where only some files or folders of a dump were named
    entries: list[Input] = field(default_factory=list)
    unseen: list[Input] = field(default_factory=list)  # listed in a manifest, but not found
    state_files: dict[str, Member] = field(default_factory=dict)  # by the run record's path
    logs: list[Log] = field(default_factory=list)  # by name, and any file that was named
    problems: list[Problem] = field(default_factory=list)  # missing nodes, files and folders
    input_files: set[Path] = field(default_factory=set)  # `scan` removes our earlier merges
    # Where the outputs of each whole dump go, and whether that folder is for its outputs alone.
    output_folders: dict[Path, bool] = field(default_factory=dict)

    def node_named(self, name: str) -> str:
        """Returns the node that a pod's or host's name refers to, or else the name itself."""
        return self._index.named(name) or name

    @cached_property
    def _index(self) -> NodeIndex:
        return NodeIndex({file.node for file in self.entries} | {log.node for log in self.logs})


@contextmanager
def discover(
    targets: Sequence[Path],
    warn: Callable[[str], None],
    *,
    out: Path | None = None,
    alone: bool = False,
    progress: Progress | None = None,
) -> Iterator[Inputs]:
    """Yields the dumps' files, readable inside the block. Raises `UsageError` if no target exists.

    With `alone`, a target is a dump of its own even if a folder above it has a manifest.
    """
    absent = [str(target) for target in targets if target != STDIN and not target.exists()]
    if len(absent) == len(targets):
        raise UsageError(f"{', '.join(absent)}: no such file or folder; see symbolize --help")
    with ExitStack() as stack:
        with waiting(progress or Progress(), "listing the files"):
            opener = _Opener(alone, stack)
            for target in dict.fromkeys(targets):
                if target == STDIN and not target.exists():
                    opener.add_stdin()
                else:
                    opener.add(Path(os.path.abspath(target)))
            inputs = _inputs_of(list(opener.dumps.values()), out, warn)
        yield inputs


def _inputs_of(dumps: list[_Dump], out: Path | None, warn: Callable[[str], None]) -> Inputs:
    titles = Counter(dump.title for dump in dumps)
    listers = []
    for number, dump in enumerate(dumps, 1):
        name = f"{dump.title}-{number}" if titles[dump.title] > 1 else dump.title
        label = f"{name}/" if len(dumps) > 1 else ""  # it names no folder of this machine
        listers.append(_Lister(dump, label, out, warn))
    inputs = Inputs(", ".join(titles), listers[0].report_file(), warn, dumps[0].default_out)
    placer = Placer(
        {own.placed_as(path): file for own in listers for path, file in own.profiles.items()},
        unnamed=inputs.title,
    )
    owners = placer.place_logs(own.placed_as(path) for own in listers for path in own.logs)
    for lister in listers:
        lister.add_to(inputs, placer.placements, owners)
    if not all(lister.stated_nodes and paths.MANIFEST in lister.files for lister in listers):
        inputs.problems += placer.conflicts.values()
    return inputs


@dataclass
class _Dump:
    """Holds the files of one folder or archive, and says which of them the user asked for."""

    title: str
    default_out: Path
    is_archive: bool = False
    above: str = ""  # such as "nodes/2/", if the user named that folder of a larger dump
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
        """Returns the file's path from the top of the dump, as if inner archives were unpacked."""
        return self.above + self.unpacked(path)

    def output_paths(self, files: Collection[str]) -> dict[str, str]:
        """Returns each file's symbolized path, in a folder beside any inner archive it is in."""
        return paths.output_of_each(files, lambda at: self.unpacked(at, paths.OUTPUT_FOLDER_SUFFIX))


class _Opener:
    """Adds each target to the dump that it is part of, and opens the archives in it."""

    def __init__(self, alone: bool, stack: ExitStack) -> None:
        self.dumps: dict[Path, _Dump] = {}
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
        member = self._unless_archive(file_member(target, target.name, refusal), target)
        if member:
            dump, path = self._dump_around(target, target.parent)
            # The files beside it with the same stem decide what its output is called.
            for name in self._names_by_stem(target.parent).get(paths.stem(target.name), ()):
                sibling = path.removesuffix(target.name) + name
                dump.members[sibling] = file_member(target.with_name(name), sibling)
            dump.named[path] = replace(member, path=path)
            if target.is_file():  # it may be a link, which `_names_by_stem` leaves out
                dump.members[path] = dump.named[path]

    def add_stdin(self) -> None:
        if sys.stdin.isatty():
            raise UsageError("- reads standard input, which is a terminal; pipe a profile into it")
        try:
            member = members.spooled_member(_STDIN_NAME, sys.stdin.buffer, self._stack)
        except ProblemError as error:
            member = Member(_STDIN_NAME, refusal=error.problem)
        if profile := self._unless_archive(member, Path.cwd() / _STDIN_NAME):
            dump = self.dumps[STDIN] = _Dump(_STDIN_NAME, Path.cwd())
            dump.members[_STDIN_NAME] = dump.named[_STDIN_NAME] = profile

    def _unless_archive(self, member: Member, file: Path) -> Member | None:
        """Adds an archive as a dump and returns None, or returns any other file."""
        try:
            archive = members.open_archive(member, self._stack)
        except ProblemError as error:
            return replace(member, refusal=error.problem)
        if not archive:
            return member
        name = paths.stem(file.name)
        beside = file.with_name(name + paths.OUTPUT_FOLDER_SUFFIX)
        dump = self.dumps[file] = _Dump(archive.top or name, beside, is_archive=True, prefixes={""})
        dump.archives.append(member)
        if archive.is_cut:
            dump.problems.append(Problem(DumpProblem.CUT_ARCHIVE, path=file.name))
        self._add_members(dump, archive.below_top, depth=1)
        return None

    def _add_members(self, dump: _Dump, found: Iterable[Member], depth: int) -> None:
        new = {member.path: member for member in found if not paths.is_customer_data(member.path)}
        dump.members.update(new)
        for path, member in new.items():
            is_archive = paths.is_named_like_archive(path) and not paths.is_litter(path)
            if is_archive and not member.refusal and path not in dump.inner_archives:
                try:
                    self._add_inner_archive(dump, member, depth + 1)
                except ProblemError as error:
                    problem = Problem(DumpProblem.INNER_ARCHIVE, path=path, causes=(error.problem,))
                    dump.problems.append(problem)

    def _add_inner_archive(self, dump: _Dump, member: Member, depth: int) -> None:
        """Adds an inner archive's files, unless they lie beside it too. Raises `ProblemError`."""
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

    def _dump_around(self, target: Path, folder: Path) -> tuple[_Dump, str]:
        """Returns the dump that `folder` is part of, and the target's path in that dump."""
        root = folder if self._alone else _root_of(folder)
        if root not in self.dumps:
            is_home = root == Path(os.path.expanduser("~"))
            title = "home" if is_home else root.name  # it goes on tickets, so never the user's name
            dump = self.dumps[root] = _Dump(title, root, above=tools.path_from_top(root))
            manifest = root / paths.MANIFEST
            is_link = any(map(os.path.islink, (manifest, manifest.parent)))
            if os.path.isfile(manifest) and not is_link:
                dump.members[paths.MANIFEST] = file_member(manifest, paths.MANIFEST)
        return self.dumps[root], target.relative_to(root).as_posix()


def _names_by_stem(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError), os.scandir(folder) as scan:
        return grouped((f.name for f in scan if f.is_file(follow_symlinks=False)), paths.stem)
    return {}


def _is_unpacked(dump: _Dump, path: str, archive: members.Archive) -> bool:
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


class _Lister:
    """Sorts one dump's files into profiles, logs and state files, and adds them to `Inputs`.

    `label` goes before each path where a command was given several dumps.
    """

    def __init__(
        self, dump: _Dump, label: str, out: Path | None, warn: Callable[[str], None]
    ) -> None:
        self._dump, self._label = dump, label
        self._out = out / local_name(label) if out else dump.default_out
        self.files = {
            path: dump.members[path]
            for path in in_order(dump.members)
            if not (paths.is_litter(path) or path.endswith(paths.STALE_SUFFIX))
        }
        by_use: defaultdict[_Use, dict[str, Member]] = defaultdict(dict)
        for path, member in self.files.items():
            for use in _uses_of(member):
                by_use[use][path] = member
        inputs, outputs = by_use["input"], by_use["output"]
        self._state_files = by_use["state"]
        self.logs = {path: log for path, log in by_use["log"].items() if dump.covers(path)}
        for path, member in dump.named.items():
            if not (path in inputs or member.refusal):
                self.logs[path] = member

        # Our outputs are listed only if they have no input. `scan` decides whether they count.
        found = inputs | outputs | dump.named
        self._output_of = dump.output_paths(found)
        asked = [path for path in found if path in dump.named or dump.covers(path)]
        sources = [path for path in asked if not paths.is_output(path)]
        superseded = {self._output_of[path] for path in sources}
        superseded.update(paths.output_paths(sources) if dump.inner_archives else ())
        self.profiles = {path: found[path] for path in asked if path not in superseded}

        # The folded format cannot hold our stamp, so a merge of ours would pass for another node.
        stacks = by_use["folded"].keys()
        others = {*inputs, *outputs} - stacks - {self._output_of[path] for path in stacks}
        unnamed = stacks - dump.named.keys() if others else ()
        self._derived = {path for path in unnamed if not tools.place(dump.in_layout(path))}
        self._missing, self._outdated = tools.missing(
            {dump.in_layout(path): file for path, file in self.files.items() if dump.covers(path)},
            {dump.in_layout(path) for path in (*inputs, *outputs) if dump.covers(path)},
        )

        self._manifests = _manifests_of(dump, inputs, warn)
        self._listed: dict[str, ListedProfile] = {}
        self.stated_nodes: dict[str, str] = {}  # by a profile's path
        for top, manifest in self._manifests.items():
            self._listed.update((top + profile.path, profile) for profile in manifest.profiles)
            for node in manifest.nodes:
                self.stated_nodes.update((top + path, node.name) for path in node.profiles)

    def placed_as(self, path: str) -> str:
        """Returns the path to infer the file's node from, with a prefix that tells dumps apart."""
        return ("" if self._dump.above else self._label) + self._dump.in_layout(path)

    def report_file(self) -> Path:
        """Returns the report's path: in `profiles/`, or beside loose profiles in one folder."""
        dump, suffix = self._dump, paths.OUTPUT_FOLDER_SUFFIX
        inside = [dump.unpacked(path, suffix) for path in self.profiles if not paths.escapes(path)]
        folders = {path.rpartition("/")[0] for path in inside}
        is_dump = paths.APP in dump.members or any(map(tools.NODE_FILE.fullmatch, inside))
        if len(folders) == 1 and not (is_dump and dump.covers("")):
            return self._out / local_name(folders.pop()) / paths.REPORT_NAME
        unpacked = {dump.unpacked(path, suffix) for path in dump.members} - dump.inner_archives
        top = paths.top_folder(unpacked) if dump.covers("") else ""
        folder = local_name(top + paths.PROFILES)
        is_link = (dump.default_out / folder).is_symlink()
        return self._out / ("" if is_link else folder) / paths.REPORT_NAME

    def add_to(
        self, inputs: Inputs, placements: dict[str, Placement], owners: dict[str, tuple[str, bool]]
    ) -> None:
        dump, label = self._dump, self._label
        for path, member in self.profiles.items():
            is_found_input = path not in dump.named and not paths.is_output(path)
            if is_found_input and dump.in_layout(path) in self._outdated:
                member = replace(member, refusal=Problem(DumpProblem.FROM_OLDER_DUMP))
            elif path in self._derived:
                member = replace(member, refusal=Problem(DumpProblem.MAY_BE_DERIVED))
            placement = placements[self.placed_as(path)]
            placement = placement._replace(node=self.stated_nodes.get(path, placement.node))
            inputs.entries.append(self._entry(member, placement, self._output_of[path]))
        for path, output in dump.output_paths(self._listed).items():
            if path not in self.profiles and dump.covers(path):
                gone = Member(path, refusal=Problem(DumpProblem.GONE))
                inputs.unseen.append(self._entry(gone, Placement(self._listed[path].node), output))
        for path, log in self.logs.items():
            node, is_process = owners[self.placed_as(path)]
            inputs.logs.append(Log(log, label + path, node, self._manifest_of(path), is_process))
        for path in filter(dump.covers, self._state_files):
            inputs.state_files[label + path] = self._state_files[path]
        inputs.problems += self._problems()
        inputs.is_whole = inputs.is_whole and dump.covers("")
        if dump.covers(""):
            inputs.output_folders[self._out] = dump.is_archive and self._out == dump.default_out
        manifests = [dump.members[top + paths.MANIFEST] for top in self._manifests]
        used = [*self.profiles.values(), *self.logs.values(), *manifests, *dump.archives]
        inputs.input_files.update(m.file for m in used if m.file and m.path not in self._derived)

    def _problems(self) -> list[Problem]:
        """Lists what the dump lacks, without repeating what packing copied into the manifest."""
        found = {(problem.node, problem.kind, problem.code.value) for problem in self._missing}
        listed = [
            error.as_problem()
            for top, manifest in self._manifests.items()
            for error in manifest.errors
            if self._dump.covers(top) and (error.node, error.kind, error.code) not in found
        ]
        unread = [
            Problem(DumpProblem.BAD_MANIFEST, path=path)
            for path in self.files
            if (top := paths.dump_of_manifest(path)) is not None
            if top not in self._manifests and self._dump.covers(top)
        ]
        own = [
            replace(gap, path=gap.path and self._label + gap.path.removeprefix(self._dump.above))
            for gap in (*self._missing, *unread, *self._dump.problems)
        ]
        return list(dict.fromkeys(listed + own))

    def _entry(self, member: Member, placement: Placement, output: str) -> Input:
        dump, path, file = self._dump, member.path, self._out / local_name(output)
        is_on_disk = os.path.isfile(file) and not file.is_symlink()
        earlier = file_member(file, output) if is_on_disk else dump.members.get(output)
        return Input(
            member,
            self._label + path,
            placement,
            self._label + output,
            file,
            self._manifest_of(path),
            self._listed.get(path),
            path in dump.named,
            earlier if earlier and not earlier.refusal and output != path else None,
            self._label,
            dump.unpacked(path) != path,
        )

    def _manifest_of(self, path: str) -> Manifest:
        manifests = map(self._manifests.get, reversed(paths.folders_of(path)))
        return next(filter(None, manifests), _NO_MANIFEST)


def _manifests_of(
    dump: _Dump, inputs: Iterable[str], warn: Callable[[str], None]
) -> dict[str, Manifest]:
    manifests = read_manifests(dump.members.values(), warn)
    # A ticket that was saved beside inputs may be of an older dump, so it says nothing of them.
    tickets = tuple(
        top
        for top, manifest in manifests.items()
        if top and f"{top}SUMMARY.md" in dump.members and not manifest.profiles
    )
    if not all(path.startswith(tickets) for path in inputs):
        manifests.update(dict.fromkeys(tickets, _NO_MANIFEST))
    if paths.APP in dump.members and paths.MANIFEST not in dump.members:
        warn(f"{paths.MANIFEST} is gone, so its servers are unknown; name one with --server")
    return manifests


def _uses_of(member: Member) -> list[_Use]:
    """Lists a file's possible uses, from its name and first bytes. The list may be empty."""
    path = member.path
    if paths.is_output(path):
        return ["output"]
    head, is_named_profile = member.head(), paths.is_named_like_profile(path)
    inflated = Content([head]).head
    uses: list[_Use] = []
    if is_named_profile or could_be_profile(head):
        uses = ["input", "folded"] if folded.recognizes(inflated) else ["input"]
    elif may_hold_state(path, inflated):
        uses = ["state"]
    is_log = paths.is_named_like_log(path) or (not uses and _LOG_START.match(inflated))
    # A log may start like a text profile, but a binary one is no log, even if it is named `*.out`.
    is_profile = is_named_profile or pprof.recognizes(inflated) or perf.recognizes(inflated)
    return [*uses, "log"] if is_log and not (is_profile or member.refusal) else uses
