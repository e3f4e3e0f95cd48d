"""A finding, and the figures behind each of its types."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple, Union

from symbolize_app.analysis.crashes import Crashes
from symbolize_app.analysis.places import Place
from symbolize_app.profile.table import Capture, SampleType
from symbolize_app.util.problems import Problem


class FindingType(str, Enum):
    CRASH = "crash"
    OUTLIER = "outlier"
    GROWTH = "growth"
    BLOCKED = "blocked"
    MISSING = "missing"


class Priority(IntEnum):
    """The most important first."""

    CRASH = auto()
    STUCK = auto()
    AT_A_PLACE = auto()
    NODE_MISSING = auto()
    NO_OWN_PLACE = auto()
    PROFILE_MISSING = auto()


class Excess(NamedTuple):
    """One node against its peers. Without a place, `weight` and `median` are the totals."""

    node: str
    baseline: tuple[str, ...]  # the peers, as `baseline.Baselines` chose them
    weight: int  # of the stacks that pass through the place
    median: int  # of the peers' weights there
    total: int
    median_total: int
    median_share: float  # of the place in each peer's total
    scaled_to_nanos: int = 0  # the node's capture length, if the peers' were scaled to it


class Trend(NamedTuple):
    """One node over its snapshots. Without a place, the weights are totals."""

    node: str
    first: Capture
    last: Capture
    snapshots: int  # from `first` to `last`
    before: int  # the weight of the stacks that pass through the place, in `first`
    after: int
    nanos: int  # from `first` to `last`; 0 where they have no times


class Waiters(NamedTuple):
    """One node's goroutines that wait at one place."""

    node: str
    place: Place | None
    stack: tuple[Place, ...]
    goroutines: int
    minutes: int  # the longest wait; 0 in a goroutineleak profile, which has no times


class Absence(NamedTuple):
    node: str
    reasons: tuple[Problem, ...]


Figures = Union[Crashes, Excess, Trend, Waiters, Absence]


@dataclass(frozen=True)
class Finding:
    type: FindingType
    kind: str | None  # None: it concerns every kind of profile
    figures: tuple[Figures, ...]  # all of one class; the sentence is about the first
    priority: Priority
    severity: float = 0  # orders the findings of one priority, the largest first
    sample_type: SampleType | None = None
    place: Place | None = None  # the line to look at
    by: str = "line"  # "function" where builds differ: the figures are then the whole function's
    stack: tuple[Place, ...] = ()  # the heaviest through the place, leaf first, as views show it
    short_stack: tuple[Place, ...] = ()  # its few frames that are worth printing
    caveats: tuple[Problem, ...] = ()  # what is incomplete or in doubt in the profiles behind it
    also: tuple[Finding, ...] = ()  # other signs of the same cause

    @property
    def nodes(self) -> list[str]:
        """The most affected first."""
        return list(dict.fromkeys(each.node for each in self.figures))
