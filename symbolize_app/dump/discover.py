"""Lists the files worth reading under a command line's paths, with their nodes and outputs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from symbolize_app.dump import layouts, paths
from symbolize_app.dump.layouts import cockroachdb
from symbolize_app.dump.layouts.logs import NodeIndex, Owner, place_logs
from symbolize_app.dump.layouts.rule import Placer
from symbolize_app.dump.manifest import ListedProfile, Manifest, read_manifests
from symbolize_app.dump.members import Member, file_member, refused_member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state import may_hold_state
from symbolize_app.dump.targets import Dump, folders_of, open_targets
from symbolize_app.profile.formats import Content, could_be_profile, folded
from symbolize_app.util.files import local_name
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress, Silent, waiting

_NO_MANIFEST = Manifest()


@dataclass(frozen=True)
class Entry:
    """A file that may be a profile."""

    member: Member
    path: str  # as the run record gives it
    placement: Placement
    output: str  # as the run record gives it
    output_file: Path
    manifest: Manifest
    listed: ListedProfile | None
    named: bool  # on the command line, and not just found
    earlier_output: Member | None = None  # its stamp says whether it is of this input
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
    is_of_process: bool = True  # false where its path does not show that `node` is one


@dataclass
class Inputs:
    title: str
    report_file: Path
    warn: Callable[[str], None]
    root: Path  # the folder that the first dump's paths start from
    is_whole: bool = True  # false where only some files or folders of a dump were named
    entries: list[Entry] = field(default_factory=list)
    unseen: list[Entry] = field(default_factory=list)  # in a manifest, and not under that path
    state_files: dict[str, Member] = field(default_factory=dict)  # by the run record's path
    logs: list[Log] = field(default_factory=list)  # by name, and any file that was named
    problems: list[Problem] = field(default_factory=list)  # what is not there to be read
    input_files: set[Path] = field(default_factory=set)  # `scan` removes our earlier merges
    # Where the outputs of each whole dump go, and whether that folder is for its outputs alone.
    output_folders: dict[Path, bool] = field(default_factory=dict)

    def node_named(self, name: str) -> str:
        """Returns the node that a pod's or a host's name means, which may be a new one."""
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
    """Yields files that stay readable inside the block. Raises `UsageError` if no target exists.

    With `alone`, a target is a dump of its own even inside a packed one.
    """
    with ExitStack() as stack:
        with waiting(progress or Silent(), "listing the files"):
            dumps = open_targets(targets, alone, stack)
            title = ", ".join(dict.fromkeys(dump.title for dump in dumps))
            inputs = Inputs(title, Path(), warn, dumps[0].default_out)
            listers = [
                _Lister(dump, label, out / local_name(label) if out else dump.default_out, warn)
                for dump, label in zip(dumps, _labels(dumps))
            ]
            profiles = dict(chain.from_iterable(lister.profiles_to_place() for lister in listers))
            placer = Placer(profiles, unnamed=title)
            owners = place_logs(
                [path for lister in listers for path in lister.logs_to_place()], placer
            )
            for lister in listers:
                lister.add_to(inputs, placer, owners)
                if lister is listers[0]:
                    below = local_name(_report_folder(dumps[0], inputs.entries))
                    inputs.report_file = lister.out / below / paths.REPORT_NAME
            if not all(lister.states_its_nodes for lister in listers):
                inputs.problems += placer.conflicts
        yield inputs


def _labels(dumps: list[Dump]) -> list[str]:
    """Returns a prefix for each dump's paths, which names no folder of this machine."""
    if len(dumps) == 1:
        return [""]
    uses = Counter(dump.title for dump in dumps)
    return [
        f"{dump.title}-{number}/" if uses[dump.title] > 1 else f"{dump.title}/"
        for number, dump in enumerate(dumps, 1)
    ]


class _Lister:
    """Lists one dump's files. Paths are the dump's own until `label` goes in front."""

    def __init__(self, dump: Dump, label: str, out: Path, warn: Callable[[str], None]) -> None:
        self._dump, self._label, self.out = dump, label, out
        self._contents = sort_out(dump.members.values())
        self._manifests = read_manifests(dump.members.values(), warn)
        # A ticket that was saved beside inputs may be of an older dump, so it says nothing of them.
        tickets = tuple(
            top
            for top in self._manifests
            if top and f"{top}SUMMARY.md" in dump.members and not self._manifests[top].profiles
        )
        if not all(path.startswith(tickets) for path in self._contents.candidates):
            self._manifests.update(dict.fromkeys(tickets, _NO_MANIFEST))
        if paths.APP in dump.members and paths.MANIFEST not in dump.members:
            warn(f"{paths.MANIFEST} is gone, so its servers are unknown; name one with --server")
        self._listed = {
            top + profile.path: profile
            for top, manifest in self._manifests.items()
            for profile in manifest.profiles
        }
        self._stated_nodes = {
            top + path: node.name
            for top, manifest in self._manifests.items()
            for node in manifest.nodes
            for path in node.profiles
        }
        self.states_its_nodes = paths.MANIFEST in dump.members and bool(self._stated_nodes)

    def profiles_to_place(self) -> Iterator[tuple[str, Member]]:
        dump, contents = self._dump, self._contents
        own_outputs = set(self._output_paths(list(contents.candidates)).values())
        for path, member in {**contents.candidates, **contents.outputs, **dump.named}.items():
            if path in dump.named or (dump.covers(path) and path not in own_outputs):
                yield self._labelled(path), member

    def logs_to_place(self) -> Iterator[str]:
        return map(self._labelled, self._log_files())

    def add_to(self, inputs: Inputs, placer: Placer, owners: dict[str, Owner]) -> None:
        dump, contents, self._placer = self._dump, self._contents, placer
        visible = {
            self._in_layout(path): member
            for path, member in contents.everything.items()
            if dump.covers(path)
        }
        profiles = {self._in_layout(path) for path in (*contents.candidates, *contents.outputs)}
        profiles &= visible.keys()
        missing = layouts.missing(visible, profiles)
        entries = self._inputs(cockroachdb.left_by_older_dump(visible, profiles))
        entries = self._with_outputs(entries)
        if dump.covers(""):
            inputs.output_folders[self.out] = dump.is_archive and self.out == dump.default_out
        logs = self._logs(owners)

        inputs.is_whole = inputs.is_whole and dump.covers("")
        inputs.entries += entries
        inputs.unseen += self._unseen(entries)
        inputs.logs += logs
        inputs.problems += self._problems(missing)
        for path in filter(dump.covers, contents.state_files):
            inputs.state_files[self._label + path] = contents.state_files[path]
        manifests = [dump.members[top + paths.MANIFEST] for top in self._manifests]
        used = [*(entry.member for entry in entries), *(log.member for log in logs), *manifests]
        inputs.input_files.update(dump.archive_files)
        inputs.input_files.update(m.file for m in used if m.file and m.path not in self._derived)

    def _inputs(self, outdated: set[str]) -> list[Entry]:
        dump = self._dump
        known = {**self._contents.candidates, **dump.named}
        outputs = self._output_paths([p for p in known if not p.endswith(paths.OUTPUT_SUFFIX)])
        entries = []
        for path, member in known.items():
            if path not in dump.named and self._in_layout(path) in outdated:
                member = replace(member, refusal=Problem(DumpProblem.FROM_OLDER_DUMP))
            elif path in self._derived:
                member = replace(member, refusal=Problem(DumpProblem.MAY_BE_DERIVED))
            if path in dump.named or dump.covers(path):
                entries.append(self._entry(member, outputs.get(path, path)))
        return entries

    @cached_property
    def _derived(self) -> set[str]:
        """Returns the folded files that lie among other profiles and in no dump tool's layout.

        The folded format cannot hold our stamp, so a merge of ours would pass for another node.
        """
        contents = self._contents
        own_outputs = set(self._output_paths(list(contents.folded)).values())
        if not (
            contents.candidates.keys() - contents.folded or contents.outputs.keys() - own_outputs
        ):
            return set()
        unnamed = contents.folded - self._dump.named.keys()
        return {path for path in unnamed if not layouts.place_by_tool(self._in_layout(path))}

    def _with_outputs(self, entries: list[Entry]) -> list[Entry]:
        """Adds our outputs that have no input of their name. `scan` decides whether they count."""
        dump, superseded = self._dump, self._outputs_of(entries)
        return [entry for entry in entries if entry.member.path not in superseded] + [
            self._entry(member, path)
            for path, member in self._contents.outputs.items()
            if dump.covers(path) and path not in dump.named and path not in superseded
        ]

    def _outputs_of(self, entries: list[Entry]) -> set[str]:
        inputs = [entry for entry in entries if entry.output != entry.path]
        outputs = {entry.output[len(self._label) :] for entry in inputs}
        inside = [entry.member.path for entry in inputs]  # an archive may hold their outputs too
        return outputs | set(paths.output_paths(inside) if self._dump.inner_archives else ())

    def _unseen(self, entries: list[Entry]) -> Iterator[Entry]:
        seen = {entry.member.path for entry in entries}
        for path, output in self._output_paths(list(self._listed)).items():
            if path not in seen and self._dump.covers(path):
                entry = self._entry(refused_member(path, Problem(DumpProblem.GONE)), output)
                placement = entry.placement._replace(node=self._listed[path].node)
                yield replace(entry, placement=placement)

    def _log_files(self) -> dict[str, Member]:
        dump = self._dump
        found = {path: log for path, log in self._contents.logs.items() if dump.covers(path)}
        for path, member in dump.named.items():
            if not (path in self._contents.candidates or member.refusal):
                found[path] = member
        return found

    def _logs(self, owners: dict[str, Owner]) -> list[Log]:
        logs = []
        for path, member in self._log_files().items():
            node, is_of_process = owners[self._labelled(path)]
            manifest = self._manifest_of(path)
            logs.append(Log(member, self._label + path, node, manifest, is_of_process))
        return logs

    def _problems(self, missing: list[Problem]) -> list[Problem]:
        """Packing copies the layout's problems into the manifest, so they may be there twice."""
        found = {(problem.node, problem.kind, problem.code.value) for problem in missing}
        listed = [
            error.as_problem()
            for top, manifest in self._manifests.items()
            for error in manifest.errors
            if self._dump.covers(top) and (error.node, error.kind, error.code) not in found
        ]
        unread = [
            Problem(DumpProblem.BAD_MANIFEST, path=path)
            for path in self._contents.everything
            if (top := paths.dump_of_manifest(path)) is not None
            if top not in self._manifests and self._dump.covers(top)
        ]
        own = [
            replace(gap, path=gap.path and self._label + gap.path.removeprefix(self._dump.above))
            for gap in (*missing, *unread, *self._dump.problems)
        ]
        return list(dict.fromkeys(listed + own))

    def _entry(self, member: Member, output: str) -> Entry:
        dump, path = self._dump, member.path
        placement = self._placer.placements.get(self._labelled(path), Placement(dump.title))
        file = self.out / local_name(output)
        return Entry(
            member,
            self._label + path,
            placement._replace(node=self._stated_nodes.get(path, placement.node)),
            self._label + output,
            file,
            self._manifest_of(path),
            self._listed.get(path),
            path in dump.named,
            None if output == path else self._earlier_output(file, output),
            self._label,
            dump.unpacked(path) != path,
        )

    def _manifest_of(self, path: str) -> Manifest:
        manifests = (self._manifests.get(top) for top in reversed(folders_of(path)))
        return next(filter(None, manifests), _NO_MANIFEST)

    def _earlier_output(self, file: Path, output: str) -> Member | None:
        if os.path.isfile(file) and not file.is_symlink():
            return file_member(file, output)
        member = self._dump.members.get(output)
        return member if member and not member.refusal else None

    def _output_paths(self, inputs: list[str]) -> dict[str, str]:
        unpacked = [self._dump.unpacked(path, paths.OUTPUT_FOLDER_SUFFIX) for path in inputs]
        return dict(zip(inputs, paths.output_paths(unpacked)))

    def _in_layout(self, path: str) -> str:
        return self._dump.above + self._dump.unpacked(path)

    def _labelled(self, path: str) -> str:
        """Returns the path that places the file. The label keeps two dumps' loose files apart."""
        return self._in_layout(path) if self._dump.above else self._label + self._in_layout(path)


def _report_folder(dump: Dump, entries: list[Entry]) -> str:
    """Returns the dump's `profiles/`, or the folder that loose profiles share."""
    found = [entry.member.path for entry in entries if not paths.escapes(entry.member.path)]
    inside = [dump.unpacked(path, paths.OUTPUT_FOLDER_SUFFIX) for path in found]
    folders = {path.rpartition("/")[0] for path in inside}
    is_dump = paths.APP in dump.members or any(map(cockroachdb.place, inside))
    if len(folders) == 1 and not (is_dump and dump.covers("")):
        return folders.pop()
    unpacked = (dump.unpacked(path, paths.OUTPUT_FOLDER_SUFFIX) for path in dump.members)
    others = (path for path in unpacked if path not in dump.inner_archives)
    folder = (paths.top_folder(others) if dump.covers("") else "") + paths.PROFILES
    return "" if (dump.default_out / local_name(folder)).is_symlink() else folder


# A first line with a time near its start or in a JSON field, or a runtime's last words.
_LOG_START = re.compile(
    rb'\s*(?:[^\n\0,"]{0,60}\d\d:\d\d:\d\d[^\n\0]* \w|\{[^\n]*"(?:msg|message|log|MESSAGE)": ?"'
    rb"|panic: |fatal error: |thread '.* panicked at |SIG[A-Z]+: |=+\d*=* ?(?:ERROR|\w+ BUG))"
)


@dataclass
class SortedFiles:
    """A dump's files by their use. Each mapping is keyed by path, in natural order."""

    everything: dict[str, Member] = field(default_factory=dict)  # except litter
    candidates: dict[str, Member] = field(default_factory=dict)  # by first bytes or by name
    outputs: dict[str, Member] = field(default_factory=dict)  # ours, from an earlier run
    folded: set[str] = field(default_factory=set)  # the candidates that hold folded stacks
    logs: dict[str, Member] = field(default_factory=dict)
    state_files: dict[str, Member] = field(default_factory=dict)  # such as pod objects


def sort_out(members: Iterable[Member]) -> SortedFiles:
    """Sorts the files by their names and first bytes."""
    contents = SortedFiles()
    for member in sorted(members, key=lambda member: natural_order(member.path)):
        path = member.path
        if paths.is_litter(path) or path.endswith(paths.STALE_SUFFIX):
            continue
        contents.everything[path] = member
        if path.endswith(paths.OUTPUT_SUFFIX):
            contents.outputs[path] = member
            continue
        head = member.head()
        if paths.is_named_like_profile(path) or could_be_profile(head):
            contents.candidates[path] = member
            if folded.recognizes(Content([head]).head):
                contents.folded.add(path)
        elif may_hold_state(path, head):
            contents.state_files[path] = member
        is_taken = path in contents.candidates or path in contents.state_files
        is_log = paths.is_named_like_log(path) or (not is_taken and _starts_like_log(head))
        if is_log and not paths.is_named_like_profile(path) and not member.refusal:
            contents.logs[path] = member
    return contents


def _starts_like_log(head: bytes) -> bool:
    return bool(_LOG_START.match(Content([head]).head))
