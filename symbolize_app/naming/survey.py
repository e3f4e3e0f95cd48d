"""The first read of each input, which keeps its outline so that a run holds no profile."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from symbolize_app.dump import paths
from symbolize_app.dump.discover import Entry
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.outline import Outline, try_outline
from symbolize_app.profile.weights import Weights, weigh
from symbolize_app.record import ProfileRecord, Status
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.workers import map_unordered, worker_count

_BYTES_PER_WORKER = 1_000_000  # of files, most of them gzipped


@dataclass
class Survey:
    entry: Entry
    record: ProfileRecord  # FAILED or SKIPPED if unreadable, else OK until it is judged
    size: int = 0
    sha256: str = ""
    outline: Outline = field(default_factory=Outline)

    @property
    def is_output(self) -> bool:
        """By name as well, or a file that pprof saved under that name would overwrite itself."""
        return self.outline.is_output or self.entry.path.endswith(paths.OUTPUT_SUFFIX)

    @property
    def is_readable(self) -> bool:
        return self.record.status in (Status.OK, Status.PARTIAL)

    @property
    def listed_binaries(self) -> Sequence[ListedBinary]:
        """A match by path holds only for the very profiles that were packed."""
        manifest = self.entry.manifest
        if any(each.sha256 == self.sha256 for each in manifest.profiles):
            return manifest.binaries
        return [each for each in manifest.binaries if not each.matched_by_path]

    def give_up(self, status: Status, reason: str) -> None:
        self.record.status, self.record.reason = status, reason

    def read_again(self) -> Profile:
        """A run holds one profile at a time. Raises `SymbolizeError`."""
        data = self.entry.member.read()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise SymbolizeError(f"{self.record.path} changed during the run; run it again")
        return formats.read_again(data, self.outline.format)

    @cached_property
    def weights(self) -> dict[int, Weights]:
        """By mapping ID. On demand, as it is slow and a wholly named profile needs none."""
        bare = {usage.mapping_id: usage.positions for usage in self.outline.usages}
        try:
            return weigh(self.read_again(), bare)
        except SymbolizeError:  # writing it will fail for the same reason, and say so
            return {key: Weights([1] * len(each), len(each)) for key, each in bare.items()}


def survey_all(entries: Sequence[Entry]) -> list[Survey]:
    """In order. Never raises for a bad file: its record says what is wrong."""
    surveys = [
        Survey(each, ProfileRecord(each.path, each.node, paths.kind_of(each.path), Status.OK))
        for each in entries
    ]
    sizes = sorted(each.member.size for each in entries)
    workers = worker_count(sum(sizes[:-1]), _BYTES_PER_WORKER)  # one file cannot be shared out
    for index, found in map_unordered(try_outline, _contents(surveys), workers):
        _take(surveys[index], found)
    return surveys


def _contents(surveys: list[Survey]) -> Iterator[tuple[int, bytes]]:
    for index, survey in enumerate(surveys):
        member = survey.entry.member
        try:
            data = member.read()
        except SymbolizeError as error:
            is_other = member.refusal and not survey.entry.named
            survey.give_up(Status.SKIPPED if is_other else Status.FAILED, str(error))
        else:
            survey.size, survey.sha256 = len(data), hashlib.sha256(data).hexdigest()
            yield index, data


def _take(survey: Survey, found: Outline | SymbolizeError) -> None:
    if isinstance(found, SymbolizeError):
        is_other = isinstance(found, formats.NotAProfile)
        survey.give_up(Status.SKIPPED if is_other else Status.FAILED, str(found))
        return
    survey.outline, survey.record.kind = found, found.kind
    if found.spans_nodes:
        survey.record.node = ALL_NODES
    if found.is_empty:
        survey.give_up(Status.SKIPPED, "empty: a profile with no samples")
