"""What `diff` takes as BASE and NEW: a profile, a dump or a node, at any of its snapshots."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from symbolize_app.analysis.selection import Pick
from symbolize_app.analysis.timeline import Moment, parse_moment
from symbolize_app.dump.paths import is_named_like_archive, is_named_like_profile
from symbolize_app.dump.targets import STDIN
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.table import Capture
from symbolize_app.util.errors import UsageError


class DiffSide(NamedTuple):
    written: str
    paths: list[str]  # none for the default dump
    node: str | None = None
    moment: Moment | None = None
    member: str | None = None  # a file inside an archive

    def file_in(self, run: Run) -> ProfileRecord | None:
        """Its path may have the archive's top folder, or be just a name that only one file has."""
        if self.member is None:
            return None
        asked = f"/{self.member}"
        whole = [each for each in run.profiles if asked.endswith(f"/{each.path}")]
        found = whole or [each for each in run.profiles if f"/{each.path}".endswith(asked)]
        if len(found) != 1:
            how_many = "several profiles" if found else "no profile"
            raise UsageError(f"{self.paths[0]} has {how_many} called {self.member}")
        return found[0]

    def pick(self, run: Run) -> Pick | None:
        if (file := self.file_in(run)) is None:
            return self.moment.pick if self.moment else None

        def that_file(series: Sequence[Capture]) -> Capture | None:
            return next((each for each in file.captures if each.node == series[0].node), None)

        return that_file


def locate(written: str) -> DiffSide:
    """Raises `UsageError`."""
    if Path(written).exists() or Path(written) == STDIN:
        return DiffSide(written, [written])
    where, at, when = written.rpartition("@")
    if at and "/" not in when:
        try:
            moment = parse_moment(when)
        except ValueError as error:
            raise UsageError(f"{written}: {error}") from None
        side = locate(where) if where else DiffSide(written, [])
        return side._replace(written=written, moment=moment)
    return _inside_a_dump(written)


def _inside_a_dump(written: str) -> DiffSide:
    path = Path(written)
    holder = next((folder for folder in path.parents if folder.exists()), path.parent)
    if holder.is_file() and (is_named_like_profile(written) or path.suffix == ".gz"):
        return DiffSide(written, [str(holder)], member=path.relative_to(holder).as_posix())
    if is_named_like_archive(written) or is_named_like_profile(written):
        raise UsageError(f"{written}: no such file")
    if written == path.name:
        return DiffSide(written, [], path.name)
    # A folder is searched only on a sign of the node, since a mistyped path may lie anywhere.
    name = glob.escape(path.name)
    signs = (f"{name}.*", f"profiles/{name}.*", f"nodes/{name}", f"*/nodes/{name}")
    if holder.is_file() or (holder == path.parent and any(any(holder.glob(s)) for s in signs)):
        return DiffSide(written, [str(holder)], path.name)
    raise UsageError(f"{written} is not a file, a folder or a node of a dump")
