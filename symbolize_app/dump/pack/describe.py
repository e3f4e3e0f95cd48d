"""Making the manifest of a dump, from its profiles and from what the packer is told."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.dump import paths
from symbolize_app.dump.discover import discover
from symbolize_app.dump.manifest import ListedError, ListedProfile, Manifest
from symbolize_app.dump.pack.binaries import MappedFile, list_binaries
from symbolize_app.dump.pack.check import NameCheck
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.scan import ScannedFile, scan
from symbolize_app.profile.kinds import family
from symbolize_app.profile.model import Profile, text
from symbolize_app.util.errors import UsageError
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress
from symbolize_app.util.urls import is_shareable_server, without_credentials

Wording = Callable[[Problem], str]


@dataclass(frozen=True)
class Facts:
    """What the packer is told, as the dump's files do not say it."""

    wording: Wording  # the manifest holds its problems in words
    servers: Sequence[str] = ()
    binaries: Sequence[Path] = ()
    sysroot: Path | None = None
    errors: Sequence[ListedError] = ()
    own: str | None = None
    peers: str | None = None


def check_servers(servers: Sequence[str]) -> None:
    for url in servers:
        if not is_shareable_server(url):
            raise UsageError(
                f"--server {without_credentials(url)}: a dump may name only http:// and https:// "
                "servers, without credentials; give others to the run instead"
            )


def describe(dump: Path, facts: Facts, earlier: Manifest, progress: Progress) -> Manifest:
    """`dump` is a zip, or the folder that holds `profiles/`. Packing again loses no fact."""
    profiles, mapped_files = [], dict[MappedFile, None]()
    check = NameCheck()
    with discover([dump], progress.detail, alone=True) as inputs:
        for file, reading in scan(replace(inputs, unseen=[])):
            if not (file.is_output or paths.escapes(file.entry.path)):
                mapped = _mapped_files(reading.profile) if reading else []
                mapped_files.update(dict.fromkeys(mapped))
                if reading:
                    check.add(reading)
                profiles.append(_listed(file, mapped, facts.wording))
    found_errors = [
        ListedError(each.node, facts.wording(each), each.kind, each.code.value)
        for each in inputs.problems
        if each.code is not DumpProblem.IN_MANIFEST
    ]
    # A match by path was made for the profiles of that time, and may not hold for a new one.
    still_true = min(
        (earlier.binaries_for(each.sha256) for each in profiles), key=len, default=earlier.binaries
    )
    return Manifest(
        tuple(dict.fromkeys(facts.servers or filter(is_shareable_server, earlier.servers))),
        tuple(profiles),
        list_binaries(mapped_files, facts.binaries, facts.sysroot, still_true, check, progress),
        tuple(dict.fromkeys([*earlier.errors, *facts.errors, *found_errors])),
        facts.own or earlier.own,
        facts.peers or earlier.peers,
        earlier.nodes,
    )


def _mapped_files(profile: Profile) -> list[MappedFile]:
    """The files of the mappings that hold a location."""
    by_id = {mapping.id: mapping for mapping in profile.mapping}
    used = dict.fromkeys([location.mapping_id for location in profile.location])
    mappings = (by_id[each] for each in used if each in by_id)
    return [MappedFile(text(profile, m.filename), text(profile, m.build_id)) for m in mappings]


def _listed(file: ScannedFile, mapped: list[MappedFile], wording: Wording) -> ListedProfile:
    return ListedProfile(
        file.entry.path,
        file.node,
        file.kind and family(file.kind),
        file.size,
        file.sha256,
        tuple(dict.fromkeys(filter(None, (gnu_build_id(each.build_id) for each in mapped)))),
        None if file.status is Status.OK else wording(file.problems[-1]),
    )
