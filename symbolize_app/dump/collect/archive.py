"""Writing what the nodes gave into a zip, laid out as CockroachDB's: `TOP/nodes/NAME/FILE`."""

from __future__ import annotations

import stat
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from symbolize_app.dump.collect.nodes import Collected
from symbolize_app.dump.manifest import ListedError, Manifest
from symbolize_app.dump.paths import MANIFEST
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural


class CollectedDump(NamedTuple):
    top: str  # the folder that holds it all
    profiles: int
    nodes: int  # those that gave at least one
    errors: list[ListedError]  # by node


def write_archive(path: Path, results: Iterable[Collected], progress: Progress) -> CollectedDump:
    """Writes each node as it arrives, so that a cluster's profiles are never all in memory."""
    top = time.strftime("dump-%Y%m%dT%H%M%SZ", time.gmtime())
    profiles = nodes = 0
    errors = []
    with zipfile.ZipFile(path, "w") as archive:
        for result in results:
            for name, data in result.files.items():
                entry = zipfile.ZipInfo(f"{top}/nodes/{result.node}/{name}", time.localtime()[:6])
                entry.external_attr = (stat.S_IFREG | 0o644) << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            progress.step(f"{result.node}: {plural(len(result.files), 'profile')}")
            profiles += len(result.files)
            nodes += bool(result.files)
            errors += result.failures
    errors.sort(key=lambda error: natural_order(error.node or ""))
    return CollectedDump(top, profiles, nodes, errors)


def record_errors(path: Path, summary: CollectedDump) -> None:
    """Adds a manifest with only the errors to a zip that could not be packed, for a later pack."""
    with zipfile.ZipFile(path, "a") as archive:
        manifest = Manifest(errors=tuple(summary.errors))
        archive.writestr(f"{summary.top}/{MANIFEST}", manifest.to_bytes())
