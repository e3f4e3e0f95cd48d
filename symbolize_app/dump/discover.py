"""From the paths on a command line to the files worth reading, and where their outputs go."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from symbolize_app.dump import members, paths
from symbolize_app.dump.contents import Contents, read_manifests, sort_out
from symbolize_app.dump.manifest import ListedProfile, Manifest
from symbolize_app.dump.members import Member
from symbolize_app.record import NodeError
from symbolize_app.util.errors import SymbolizeError, UsageError

_FOLDERS_ABOVE_A_PROFILE = 4  # nodes/<N>/heapprof/<file> is the deepest that dumps go


@dataclass(frozen=True)
class Entry:
    """A file that may be a profile."""

    member: Member
    path: str  # as the run record gives it
    node: str
    output: str  # as the run record gives it
    output_file: Path
    manifest: Manifest
    listed: ListedProfile | None
    named: bool  # on the command line, and not just found


@dataclass
class Inputs:
    title: str
    report_file: Path
    with_outputs: bool  # our own outputs count as inputs
    entries: list[Entry] = field(default_factory=list)
    unseen: list[ListedProfile] = field(default_factory=list)  # in a manifest, not under that path
    errors: list[NodeError] = field(default_factory=list)


@dataclass
class _Dump:
    """One folder or zip, and the parts of it that were asked for."""

    location: Path
    title: str
    default_out: Path
    members: dict[str, Member] = field(default_factory=dict)
    prefixes: list[str] = field(default_factory=list)  # folders to take whole
    named: dict[str, Member] = field(default_factory=dict)

    def covers(self, path: str) -> bool:
        return path.startswith(tuple(self.prefixes))


@contextmanager
def discover(
    targets: Sequence[Path],
    warn: Callable[[str], None],
    *,
    out: Path | None = None,
    with_outputs: bool = False,
    alone: bool = False,
) -> Iterator[Inputs]:
    """The entries can be read until the block ends. Raises `UsageError` if no target exists.

    `with_outputs` also takes our own outputs, where their inputs are gone. With `alone`, a target
    is a dump of its own even inside a packed one.
    """
    absent = [str(target) for target in targets if not target.exists()]
    if len(absent) == len(targets):
        raise UsageError(f"{', '.join(absent)}: no such file or folder; see symbolize --help")
    with ExitStack() as stack:
        dumps: dict[Path, _Dump] = {}
        for target in targets:
            _add_target(Path(os.path.abspath(target)), alone, dumps, stack, warn)
        first = next(iter(dumps.values()))
        title = ", ".join(dict.fromkeys(each.title for each in dumps.values()))
        inputs = Inputs(title, Path(), with_outputs)
        for dump, label in zip(dumps.values(), _labels(list(dumps.values()))):
            folder = out / label if out else dump.default_out
            _add_entries(inputs, dump, label, folder, warn)
            if dump is first:
                inputs.report_file = (
                    folder / _report_folder(dump, inputs.entries) / paths.REPORT_NAME
                )
        yield inputs


def _add_target(
    target: Path,
    alone: bool,
    dumps: dict[Path, _Dump],
    stack: ExitStack,
    warn: Callable[[str], None],
) -> None:
    refusal = ""
    try:
        if target.is_file() and members.is_zip(target):
            dumps[target] = _zip_dump(target, stack)
            return
    except SymbolizeError as error:
        refusal = str(error)
    except OSError:
        pass  # reading it as a profile will say why
    root = target if alone else _root_of(target)
    is_home = root == Path(os.path.expanduser("~"))
    title = "home" if is_home else root.name  # it goes on tickets, so never the user's name
    dump = dumps.setdefault(root, _Dump(root, title, root))
    path = target.relative_to(root).as_posix()
    if target.is_dir():
        prefix = "" if target == root else f"{path}/"
        dump.prefixes.append(prefix)
        dump.members.update((m.path, m) for m in members.folder_members(root, warn, prefix))
    else:
        if target.exists() and not target.is_file():
            refusal = "not a regular file; save it to one first"
        dump.named[path] = members.file_member(target, path, refusal)
        dump.members.update(_namesakes(target, path))
    manifest = root / paths.MANIFEST
    if manifest.is_file() and not manifest.is_symlink() and not manifest.parent.is_symlink():
        dump.members[paths.MANIFEST] = members.file_member(manifest, paths.MANIFEST)


def _zip_dump(file: Path, stack: ExitStack) -> _Dump:
    found = list(members.zip_members(stack.enter_context(members.open_zip(file))))
    top = paths.top_folder(each.path for each in found)
    inside = [replace(each, path=each.path.removeprefix(top)) for each in found]
    if len({each.path for each in inside}) < len({each.path for each in found}):
        inside = found  # a file beside the top folder has a namesake in it
    beside = file.with_name(f"{file.stem}.symbolized")
    return _Dump(file, top[:-1] or file.stem, beside, {m.path: m for m in inside}, [""])


def _root_of(target: Path) -> Path:
    """The packed dump that the target is part of, else its own folder."""
    folder = target if target.is_dir() else target.parent
    for each in [folder, *folder.parents][:_FOLDERS_ABOVE_A_PROFILE]:
        # Any other folder below a dump may be another dump, unzipped there.
        is_part = folder.relative_to(each).parts[:1] in ((), (paths.PROFILES,), ("nodes",))
        if is_part and os.path.isfile(each / paths.MANIFEST):
            return each
    return folder


def _namesakes(file: Path, path: str) -> Iterator[tuple[str, Member]]:
    """Files beside a named one that would share its output, so that neither overwrites it."""
    folder = path.removesuffix(file.name)
    for sibling in file.parent.glob("*"):
        if paths.stem(sibling.name) == paths.stem(file.name) and not sibling.is_symlink():
            refusal = "" if sibling.is_file() else "not a regular file"
            yield (
                folder + sibling.name,
                members.file_member(sibling, folder + sibling.name, refusal),
            )


def _labels(dumps: list[_Dump]) -> list[str]:
    """What sets one dump's paths apart from another's, without this machine's folders."""
    if len(dumps) == 1:
        return [""]
    names = [dump.title for dump in dumps]
    return [
        f"{name}-{index + 1}/" if names.count(name) > 1 else f"{name}/"
        for index, name in enumerate(names)
    ]


def _add_entries(
    inputs: Inputs,
    dump: _Dump,
    label: str,
    out: Path,
    warn: Callable[[str], None],
) -> None:
    contents = sort_out(dump.members.values())
    manifests = read_manifests(dump.members.values(), warn)
    if paths.APP in dump.members and paths.MANIFEST not in dump.members:
        warn(f"{paths.MANIFEST} is gone, so its servers are unknown; name one with --server")
    listed = {top + each.path: each for top, m in manifests.items() for each in m.profiles}

    chosen = _choose(dump, contents, inputs.with_outputs)
    for member, output in chosen:
        top = max((each for each in manifests if member.path.startswith(each)), key=len, default="")
        inputs.entries.append(
            Entry(
                member,
                label + member.path,
                _node(dump, label, member.path),
                label + output,
                out / output,
                manifests.get(top, Manifest()),
                listed.get(member.path),
                member.path in dump.named,
            )
        )
    seen = {member.path for member, _ in chosen} | {output for _, output in chosen}
    for (path, each), output in zip(listed.items(), paths.output_paths(list(listed))):
        if dump.covers(path) and path not in seen and not (inputs.with_outputs and output in seen):
            inputs.unseen.append(replace(each, path=label + path))
    errors = [error for top, m in manifests.items() if dump.covers(top) for error in m.errors]
    if dump.prefixes:
        inputs.errors += dict.fromkeys(errors + contents.errors)


def _node(dump: _Dump, label: str, path: str) -> str:
    stated = paths.stated_node(f"{dump.location.as_posix()}/{path}")  # nodes/1 may be the target
    return stated or paths.loose_node(label + path) or dump.title


def _choose(dump: _Dump, contents: Contents, with_outputs: bool) -> list[tuple[Member, str]]:
    """The members to read, each with its output's path."""
    known = {**{each.path: each for each in contents.candidates}, **dump.named}
    plain = [path for path in known if not path.endswith(paths.OUTPUT_SUFFIX)]
    outputs = dict(zip(plain, paths.output_paths(plain)))
    wanted = [path for path in known if path in dump.named or dump.covers(path)]
    chosen = [(known[path], outputs.get(path, path)) for path in wanted]
    if not with_outputs:
        return chosen
    superseded = {outputs[path] for path in wanted if path in outputs}
    orphans = [m for m in contents.outputs if dump.covers(m.path) and m.path not in dump.named]
    chosen += [(each, each.path) for each in orphans]
    return [pair for pair in chosen if pair[0].path not in superseded]


def _report_folder(dump: _Dump, entries: list[Entry]) -> str:
    """The dump's `profiles/`; for loose profiles, the folder that they share."""
    found = [each.member.path for each in entries if not paths.escapes(each.member.path)]
    folders = {path.rpartition("/")[0] for path in found}
    is_dump = paths.APP in dump.members or any(map(paths.node_folder, found))
    if len(folders) == 1 and not (is_dump and dump.covers("")):
        return folders.pop()
    folder = (paths.top_folder(dump.members) if dump.covers("") else "") + paths.PROFILES
    return "" if (dump.default_out / folder).is_symlink() else folder
