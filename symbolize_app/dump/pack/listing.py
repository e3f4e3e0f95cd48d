"""Makes a dump's manifest, from its profiles and from the local binaries that match them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump import paths
from symbolize_app.dump.discover import discover
from symbolize_app.dump.manifest import ListedBinary, ListedError, ListedProfile, Manifest
from symbolize_app.dump.parse import modules_of
from symbolize_app.dump.problems import CONFLICTS, DumpProblem
from symbolize_app.dump.scan import scan
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.kinds import family
from symbolize_app.profile.signal_frames import correct_signal_frames
from symbolize_app.symbolizer.module import (
    Module,
    Query,
    RuntimeAddress,
    Step,
    base_name,
    is_allocator,
    is_system,
    listing_key,
    listing_keys,
    steps_in,
)
from symbolize_app.symbolizer.problems import Unused
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Problem, Status, UsageError, describe
from symbolize_app.util.progress import Progress
from symbolize_app.util.urls import is_shareable_server


class Packing(NamedTuple):
    """Holds the options of `pack`, and any errors from `collect` to store in the manifest."""

    out: Path | None = None  # None packs the dump in place
    servers: Sequence[str] = ()
    binaries: Sequence[Path] = ()
    sysroot: Path | None = None
    own: str | None = None
    peers: str | None = None
    app: Path | None = None
    errors: Sequence[ListedError] = ()


def manifest_of(dump: Path, asked: Packing, earlier: Manifest, progress: Progress) -> Manifest:
    """Makes a dump's manifest. It keeps what an `earlier` one said, unless `asked` replaces it."""
    mapped = _MappedFiles()
    with discover([dump], progress.detail, alone=True) as inputs:
        profiles = [
            ListedProfile(
                file.entry.path,
                file.node,
                file.kind and family(file.kind),
                file.parsed.size,
                file.parsed.sha256,
                mapped.add(file.parsed.reading) if file.parsed.reading else (),
                None if file.status is Status.OK else describe(file.problems[-1]),
            )
            for file in scan(replace(inputs, unseen=[]), Progress())
            if not (file.is_output or paths.escapes(file.entry.path))
        ]
    found_errors = [
        ListedError(problem.node, describe(problem), problem.kind, problem.code.value)
        for problem in inputs.problems
        if problem.code is not DumpProblem.IN_MANIFEST and problem.code not in CONFLICTS
    ]
    # A match by path was made for the profiles of that time, and may not hold for a new one.
    for_each_profile = (earlier.binaries_for(profile.sha256) for profile in profiles)
    still_true = min(for_each_profile, key=len, default=earlier.binaries)
    return Manifest(
        tuple(dict.fromkeys(asked.servers or filter(is_shareable_server, earlier.servers))),
        tuple(profiles),
        _binaries(mapped, asked, still_true, progress),
        tuple(dict.fromkeys([*earlier.errors, *asked.errors, *found_errors])),
        asked.own or earlier.own,
        asked.peers or earlier.peers,
        earlier.nodes,
    )


class _MappedFiles:
    """Collects the binaries that profiles map, and the addresses in those with no build ID."""

    def __init__(self) -> None:
        self.files: dict[tuple[str, str], None] = {}  # each path and build ID, in the order found
        self.bare_addresses: defaultdict[Module, set[RuntimeAddress]] = defaultdict(set)
        self._steps: defaultdict[Module, set[Step]] = defaultdict(set)
        self._from_perf: set[Module] = set()

    def add(self, reading: Reading) -> tuple[str, ...]:
        """Records the binaries that a profile's addresses lie in, and returns their build IDs."""
        profile = reading.profile
        modules = dict(zip((mapping.id for mapping in profile.mapping), modules_of(profile)))
        keys = dict.fromkeys([location.mapping_id for location in profile.location])
        used = {key: modules[key] for key in keys if key in modules}
        self.files.update({(module.path, module.build_id): None for module in used.values()})
        if without_id := {key for key in used if not _has_id(used[key].build_id)}:
            system = {key for key in modules if is_system(modules[key])}
            exact = correct_signal_frames(profile, system.__contains__)
            places = {}
            for location in profile.location:
                key, address = location.mapping_id, RuntimeAddress(location.address)
                places[location.id] = key, address
                if key in without_id and not location.line:
                    self.bare_addresses[modules[key]].add(address)
            stacks = ((sample.location_id, 1) for sample in profile.sample)
            steps = steps_in(stacks, places.__getitem__, modules, exact)
            for key in without_id:
                self._steps[modules[key]].update(steps.get(key, ()))
            self._from_perf.update(used.values() if reading.format == "perf" else ())
        build_ids = (gnu_build_id(module.build_id) for module in used.values())
        return tuple(dict.fromkeys(filter(None, build_ids)))

    def mismatch(self, mapped_path: str, file: Path) -> Problem | None:
        """Returns why `file` cannot be the binary at `mapped_path`, or None if it fits."""
        queries = [
            Query(module, sorted(bare), sorted(self._steps[module]).copy, module in self._from_perf)
            for module, bare in self.bare_addresses.items()
            if module.path == mapped_path
        ]
        with Symbolizer(
            Options(offline=True, maps=((mapped_path, file),)), Progress()
        ) as symbolizer:
            return symbolizer.mismatch(queries)


def _binaries(
    mapped: _MappedFiles, asked: Packing, earlier: Sequence[ListedBinary], progress: Progress
) -> tuple[ListedBinary, ...]:
    """Lists the profiles' binaries. One with no local file keeps its `earlier` manifest entry."""
    if asked.sysroot and not asked.sysroot.is_dir():
        raise UsageError(f"--sysroot {asked.sysroot}: no such folder")
    named = list(map(_read_named, asked.binaries))
    listed: dict[ListedBinary, None] = {}
    used = set()
    unnamed = {m.path for m in mapped.bare_addresses if not (is_system(m) or is_allocator(m))}
    for path, build_id in mapped.files:
        match, by_path = _match(path, build_id, named, asked.sysroot), not _has_id(build_id)
        used.add(match)
        if match and by_path and (evidence := mapped.mismatch(path, Path(match.path))):
            progress.warn(Problem.of(Unused.NOT_PACKED, evidence, name=base_name(match.path)))
            match = None
        if match:
            row = replace(match, path=path, matched_by_path=by_path)
        else:
            known = (row for row in earlier if listing_key(path, build_id) in listing_keys(row))
            row = next(known, ListedBinary(gnu_build_id(build_id), path, go_build_id(build_id)))
        if row.path or row.build_id:
            listed[row] = None
        # An ID that another profile has for the same path does not name this one's addresses.
        if by_path and (row.build_id or row.matched_by_path):
            unnamed.discard(path)
    for file in named:
        if file not in used:
            progress.warn(f"--binary {file.path} matches no profile, by build ID or by file name")
        elif not file.build_id:
            progress.warn(f"{file.path} has no GNU build ID, so the run will need --symbols for it")
    if names := sorted(base_name(path) for path in unnamed if path.startswith("/")):
        progress.warn(
            f"the profiles have no build ID for {', '.join(names)}, so no server can name them; "
            "pack again with --binary FILE or --sysroot DIR"
        )
    return tuple(listed)


def _has_id(build_id: str) -> bool:
    return bool(gnu_build_id(build_id) or go_build_id(build_id))


def _match(
    path: str, build_id: str, named: list[ListedBinary], sysroot: Path | None
) -> ListedBinary | None:
    """Finds a mapping's local file by build ID, or by name if it has no ID, or returns None."""
    in_sysroot = _under_sysroot(sysroot, path)
    if gnu_id := gnu_build_id(build_id):
        return next((file for file in named + in_sysroot if file.build_id == gnu_id), None)
    if go_id := go_build_id(build_id):
        return next((file for file in named + in_sysroot if file.go_build_id == go_id), None)
    namesakes = [file for file in named if base_name(file.path) == base_name(path)]
    if len({file.build_id for file in namesakes}) > 1:
        raise UsageError(f"--binary names several builds of {base_name(path)}; name one")
    return next(iter(namesakes + in_sysroot), None)


def _under_sysroot(sysroot: Path | None, path: str) -> list[ListedBinary]:
    """Lists the ELF file at `path` in the sysroot, or nothing if it is absent, bad or outside."""
    if sysroot is None or not path.startswith("/"):
        return []
    try:
        file = Path(os.path.realpath(sysroot / path.lstrip("/")))
        return [_read(file)] if file.is_relative_to(sysroot.resolve()) and file.is_file() else []
    except (OSError, ValueError, BadElf):
        return []


def _read_named(file: Path) -> ListedBinary:
    try:
        return _read(file)
    except (OSError, BadElf) as error:
        raise UsageError(f"--binary {file}: {cause(error)}") from error


def _read(file: Path) -> ListedBinary:
    """Reads a local binary's build IDs and, unless it is only debug info, its program headers."""
    with open_elf(file) as elf:
        layout = elf.layout if elf.has_code else None
        return ListedBinary(elf.build_id, str(file), elf.go_build_id, layout)
