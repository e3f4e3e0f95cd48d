"""Making the manifest of a dump, from its profiles and from what the packer is told."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.dump import paths
from symbolize_app.dump.discover import discover
from symbolize_app.dump.manifest import ListedProfile, Manifest, is_allowed_server
from symbolize_app.dump.pack.binaries import list_binaries
from symbolize_app.naming.census import is_worth_listing
from symbolize_app.naming.survey import Survey, survey_all
from symbolize_app.record import NodeError
from symbolize_app.util.errors import UsageError
from symbolize_app.util.progress import Progress
from symbolize_app.util.urls import without_credentials


@dataclass(frozen=True)
class Facts:
    """What the dump itself does not say."""

    servers: Sequence[str] = ()
    binaries: Sequence[Path] = ()
    sysroot: Path | None = None
    errors: Sequence[NodeError] = ()  # what could not be collected


def check_servers(servers: Sequence[str]) -> None:
    for url in servers:
        if not is_allowed_server(url):
            raise UsageError(
                f"--server {without_credentials(url)}: a dump may name only http:// and https:// "
                "servers, without credentials; give others to the run instead"
            )


def describe(dump: Path, facts: Facts, earlier: Manifest, progress: Progress) -> Manifest:
    """`dump` is a zip, or the folder that holds `profiles/`. Packing again loses no fact."""
    with discover([dump], progress.detail, alone=True) as inputs:
        surveys = [
            each
            for each in survey_all(inputs.entries)
            if is_worth_listing(each) and not paths.escapes(each.record.path)
        ]
        found_errors = inputs.errors
    mapped_files = (usage.mapped for each in surveys for usage in each.outline.usages)
    still_true = [b for b in earlier.binaries if all(b in s.listed_binaries for s in surveys)]
    return Manifest(
        tuple(dict.fromkeys(facts.servers or filter(is_allowed_server, earlier.servers))),
        tuple(map(_listed, surveys)),
        list_binaries(mapped_files, facts.binaries, facts.sysroot, still_true, progress),
        tuple(dict.fromkeys([*earlier.errors, *facts.errors, *found_errors])),
    )


def _listed(found: Survey) -> ListedProfile:
    record = found.record
    build_ids = filter(
        None, (gnu_build_id(usage.mapped.build_id) for usage in found.outline.usages)
    )
    return ListedProfile(
        record.path,
        record.node,
        record.kind,
        found.size,
        found.sha256,
        tuple(dict.fromkeys(build_ids)),
        record.reason,
    )
