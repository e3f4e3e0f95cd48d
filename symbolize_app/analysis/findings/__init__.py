"""Defines a `Finding`, and the record of measurements that each type of finding has.

The modules here hold rules that make findings, and `analysis/diagnosis.py` joins and ranks them.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Union

from symbolize_app.analysis.breakdown import Row
from symbolize_app.backtraces.trace import Death
from symbolize_app.pipeline.run import Backtrace
from symbolize_app.profile.table import Capture, Label, Place, SampleType
from symbolize_app.util.problems import Problem


class FindingType(str, Enum):
    """The types are listed in order of harm, the worst first."""

    CRASH = "crash"
    MEMORY_LIMIT = "memory_limit"
    BLOCKED = "blocked"
    GROWTH = "growth"
    OUTLIER = "outlier"
    MISSING = "missing"


class Crashes(NamedTuple):
    """Counts one node's crashes that have the same stack, and describes the last of them."""

    node: str
    crashes: int
    backtrace: Backtrace
    age: float  # in seconds before the newest profile, or 0 if either time is unknown
    death: Death
    bare_site: str  # the address where own code crashed, if it has no name
    caller: Place | None  # the nearest named frame of own code outside `bare_site`


class Excess(NamedTuple):
    """Compares a node's weight with its peers', in the finding's function or line, or in total."""

    node: str
    baseline: tuple[str, ...]  # the peers
    weight: int  # of the stacks that pass through the place
    median: int  # of the peers' weights there
    total: int
    median_total: int
    median_share: float  # of the place in each peer's total
    scaled_to_nanos: int  # where the captures differ in length, the one that the weights are for
    nanos: int  # the length that the weights are for, scaled or not; 0 where it is unknown


class Trend(NamedTuple):
    """Describes a node's growth over snapshots, in the finding's function or line, or in total."""

    node: str
    first: Capture
    last: Capture
    snapshots: int  # from `first` to `last`
    before: int  # the weight of the stacks that pass through the place, in `first`
    after: int
    total_before: int
    total_after: int
    nanos: int  # from `first` to `last`; 0 where they have no times


class Waiters(NamedTuple):
    """Counts one node's goroutines that wait at the same line."""

    node: str
    place: Place
    stack: tuple[Place, ...]
    goroutines: int
    minutes: int  # the longest wait; 0 in a goroutineleak profile, which has no times
    is_for_file: bool  # they wait for a write to a file, and not for a lock


class Memory(NamedTuple):
    """Holds a node's resident size and its limit, in bytes."""

    node: str
    rss: int
    limit: int


class Absence(NamedTuple):
    node: str
    reasons: tuple[Problem, ...]
    is_outdated: bool = False  # it has profiles, but none as recent as the other nodes'


Figures = Union[Crashes, Memory, Waiters, Trend, Excess, Absence]


@dataclass(frozen=True)
class Finding:
    type: FindingType
    kind: str | None  # None: it concerns every kind of profile
    figures: tuple[Figures, ...]  # all of one class; the sentence is about the first
    severity: float = 0  # orders the findings of one type, the largest first
    sample_type: SampleType | None = None
    place: Place | None = None  # the line to look at
    by: str = "line"  # "function" where the figures are of the place's whole function
    is_total: bool = False  # the node's total is unusual, and not only its weight at the place
    breakdown: tuple[Row, ...] = ()  # of the first figures' node
    is_from_log: bool = False  # a profile behind the breakdown was made from a log
    label: Label | None = None  # one that most of the excess has, such as a thread's name
    stack: tuple[Place, ...] = ()  # the heaviest through the place, leaf first, as views show it
    short_stack: tuple[Place, ...] = ()  # a crash's few frames that are worth printing
    caveats: tuple[Problem, ...] = ()  # what is incomplete or in doubt in the profiles behind it
    also: tuple[Finding, ...] = ()  # the less harmful findings on the same nodes

    @property
    def nodes(self) -> list[str]:
        """Returns the names of its nodes, the most affected first."""
        return list(dict.fromkeys(figures.node for figures in self.figures))
