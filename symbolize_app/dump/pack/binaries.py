"""Lists the manifest's binaries, from the profiles and from the local files that match them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.model import text
from symbolize_app.profile.signal_frames import correct_signal_frames
from symbolize_app.symbolizer.module import (
    Module,
    Query,
    Step,
    base_name,
    is_allocator,
    is_listed_as,
    is_system,
    join_pieces,
    steps_in,
)
from symbolize_app.symbolizer.problems import Unused
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.errors import UsageError
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress, Silent


class MappedFile(NamedTuple):
    """A mapping's file, as the profile spells it."""

    path: str
    build_id: str


class _LocalFile(NamedTuple):
    path: Path
    build_id: str | None
    go_build_id: str | None
    layout: Layout | None  # None for a debug file


def list_binaries(
    mapped_files: Iterable[MappedFile],
    binaries: Sequence[Path],
    sysroot: Path | None,
    earlier: Sequence[ListedBinary],
    check: NameCheck,
    progress: Progress,
) -> tuple[ListedBinary, ...]:
    """Returns the manifest's binaries. Rows of an `earlier` one stay if their files are gone."""
    if sysroot and not sysroot.is_dir():
        raise UsageError(f"--sysroot {sysroot}: no such folder")
    named = list(map(_read_named, binaries))
    listed: dict[ListedBinary, None] = {}
    used = set()
    for mapped in dict.fromkeys(mapped_files):
        by_name = [file for file in named if file.path.name == base_name(mapped.path)]
        match = _match(mapped, named, by_name + _under_sysroot(sysroot, mapped.path))
        build_id, go_id = gnu_build_id(mapped.build_id), go_build_id(mapped.build_id)
        if match:
            used.add(match.path)
        by_path = not (build_id or go_id)
        if match and by_path and (evidence := check.mismatch(mapped.path, match.path)):
            details = {"name": match.path.name}
            progress.warn(Problem(Unused.NOT_PACKED, details=details, causes=(evidence,)))
            match = None
        if match:
            row = ListedBinary(match.build_id, mapped.path, *match[2:], matched_by_path=by_path)
        else:
            known = (binary for binary in earlier if is_listed_as(binary, *mapped))
            row = next(known, ListedBinary(build_id, mapped.path, go_id))
        if row.path or row.build_id:
            listed[row] = None
    for file in named:
        if file.path not in used:
            progress.warn(f"--binary {file.path} matches no profile, by build ID or by file name")
        elif not file.build_id:
            progress.warn(f"{file.path} has no GNU build ID, so the run will need --symbols for it")
    unmatched = check.program_paths() - {e.path for e in listed if e.build_id or e.matched_by_path}
    if unmatched:
        names = ", ".join(sorted(map(base_name, unmatched)))
        progress.warn(
            f"the profiles have no build ID for {names}, so no server can name them; "
            "pack again with --binary FILE or --sysroot DIR"
        )
    return tuple(listed)


def _match(
    mapped: MappedFile, named: list[_LocalFile], namesakes: list[_LocalFile]
) -> _LocalFile | None:
    """Finds a mapping's local file by build ID, or by name where the profile has no ID."""
    if build_id := gnu_build_id(mapped.build_id):
        return next((file for file in named + namesakes if file.build_id == build_id), None)
    if go_id := go_build_id(mapped.build_id):
        return next((file for file in named + namesakes if file.go_build_id == go_id), None)
    if len({file.build_id for file in namesakes if file in named}) > 1:
        raise UsageError(f"--binary names several builds of {base_name(mapped.path)}; name one")
    return next(iter(namesakes), None)


def _under_sysroot(sysroot: Path | None, path: str) -> list[_LocalFile]:
    """Neither the profile's path nor an absolute link may lead to this machine's own file."""
    if sysroot is None or not path.startswith("/"):
        return []
    try:
        file = Path(os.path.realpath(sysroot / path.lstrip("/")))
        return [_read(file)] if file.is_relative_to(sysroot.resolve()) and file.is_file() else []
    except (OSError, ValueError, BadElf):
        return []


def _read_named(file: Path) -> _LocalFile:
    try:
        return _read(file)
    except (OSError, BadElf) as error:
        raise UsageError(f"--binary {file}: {cause(error)}") from error


def _read(file: Path) -> _LocalFile:
    with open_elf(file) as elf:
        return _LocalFile(file, elf.build_id, elf.go_build_id, elf.layout if elf.has_code else None)


class NameCheck:
    """Checks a binary that was matched by name against the profiles, as a run would."""

    def __init__(self) -> None:
        self._addresses: defaultdict[Module, set[int]] = defaultdict(set)
        self._steps: defaultdict[Module, set[Step]] = defaultdict(set)
        self._from_perf: set[Module] = set()

    def add(self, reading: Reading) -> None:
        profile = reading.profile
        spelled = [
            Module(
                text(profile, m.filename),
                text(profile, m.build_id),
                m.memory_start,
                m.memory_limit,
                m.file_offset,
            )
            for m in profile.mapping
        ]
        modules = dict(zip((mapping.id for mapping in profile.mapping), join_pieces(spelled)))
        without_id = {
            key: module
            for key, module in modules.items()
            if not (gnu_build_id(module.build_id) or go_build_id(module.build_id))
        }
        if not without_id:
            return
        exact = correct_signal_frames(
            profile, lambda key: key in modules and is_system(modules[key])
        )
        places = {
            location.id: (location.mapping_id, location.address) for location in profile.location
        }
        stacks = ((sample.location_id, 1) for sample in profile.sample)
        for key, steps in steps_in(stacks, places.__getitem__, modules, exact).items():
            if key in without_id:
                self._steps[without_id[key]].update(steps)
        for location in profile.location:
            if (module := without_id.get(location.mapping_id)) and not location.line:
                self._addresses[module].add(location.address)
        self._from_perf.update(without_id.values() if reading.format == "perf" else ())

    def program_paths(self) -> set[str]:
        """Returns the mapped files that have no build ID, other than system libraries."""
        modules = (module for module in self._addresses if module.path.startswith("/"))
        return {
            module.path for module in modules if not (is_system(module) or is_allocator(module))
        }

    def mismatch(self, mapped_path: str, file: Path) -> Problem | None:
        """Returns why the profiles do not confirm `file` for any process that mapped the path."""
        queries = [
            Query(
                module,
                sorted(addresses),
                sorted(self._steps[module]).copy,
                module in self._from_perf,
            )
            for module, addresses in self._addresses.items()
            if module.path == mapped_path
        ]
        with Symbolizer(Options(offline=True, maps=((mapped_path, file),)), Silent()) as symbolizer:
            return symbolizer.mismatch(queries)
