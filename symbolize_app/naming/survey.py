"""The first read of each input, which keeps its outline so that a run holds no profile."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from symbolize_app.dump.discover import Entry
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile
from symbolize_app.profile.outline import Outline
from symbolize_app.profile.weights import Weights, weigh
from symbolize_app.record import ProfileRecord, Status
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError


@dataclass
class Survey:
    entry: Entry
    record: ProfileRecord  # FAILED or SKIPPED if unreadable, else OK until it is judged
    size: int = 0
    sha256: str = ""
    is_output: bool = False
    listed_binaries: Sequence[ListedBinary] = ()
    outline: Outline = field(default_factory=Outline)

    @property
    def is_readable(self) -> bool:
        return self.record.status in (Status.OK, Status.PARTIAL)

    def give_up(self, status: Status, reason: str) -> None:
        self.record.status, self.record.reason = status, reason

    def read_again(self) -> Profile:
        """A run holds one profile at a time. Raises `SymbolizeError`."""
        data = self.entry.member.read(limits.STREAM_BYTES)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise SymbolizeError(f"{self.record.path} changed during the run; run it again")
        return formats.read(data).profile

    @cached_property
    def weights(self) -> dict[int, Weights]:
        """By mapping ID. On demand, as it is slow and a wholly named profile needs none."""
        bare = {usage.mapping_id: usage.positions for usage in self.outline.usages}
        try:
            return weigh(self.read_again(), bare)
        except SymbolizeError:  # writing it will fail for the same reason, and say so
            return {key: Weights([1] * len(each), len(each)) for key, each in bare.items()}
