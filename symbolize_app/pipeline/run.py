"""Defines the `Run`, which the pipeline hands to the views, and the records in it."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from symbolize_app.backtraces.trace import Death
from symbolize_app.binary.frames import Detail
from symbolize_app.dump.discover import Input
from symbolize_app.dump.node import Node
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.own_code import OwnCode
from symbolize_app.profile.stamp import Naming
from symbolize_app.profile.table import Capture, Table
from symbolize_app.util.problems import Problem, Status

Select = Callable[[str, str], bool]  # tells from a node and a kind whether a profile is wanted


class KeptMessage(NamedTuple):
    """Holds an input as a serialized pprof message, until its output is written."""

    read: Callable[[], bytes]
    size: int
    mappings: Sequence[int]  # the table's index of each mapping in the message
    locations: array[int]  # the table's index of each location in the message


@dataclass(eq=False)
class ProfileRecord:
    """Says whether one file was read and named, and holds its samples."""

    path: str  # relative to the dump
    node: str
    kind: str | None  # None where neither the content nor the name tells
    status: Status
    problems: list[Problem] = field(default_factory=list)  # why it failed, or what it lacks
    doubts: list[Problem] = field(default_factory=list)  # what makes its names less certain
    named_share: float | None = None
    output: str | None = None  # relative to the dump, or to --out
    is_selected: bool = True  # False where a command's filter left it out

    captures: list[Capture] = field(default_factory=list)  # one for each node in it
    entry: Input | None = None
    message: KeptMessage | None = None
    sha256: str = ""  # empty where the file cannot be read to its end
    namings: dict[str, Naming] = field(default_factory=dict)  # by binary, for the stamps
    unnameable: Sequence[Problem] = ()  # why its format allows no naming, as with no memory map
    is_from_log: bool = False  # made from a log's backtraces, so it has no output

    @property
    def is_usable(self) -> bool:
        return self.is_selected and self.status in (Status.OK, Status.PARTIAL)


@dataclass
class BinaryRecord:
    """Says how far one binary's bare addresses were named, and from which source."""

    build_id: str | None  # None where the profile gives no usable one
    name: str
    status: Status  # SKIPPED: a system library or an allocator that stays unnamed
    engine: str | None = None
    detail: Detail = Detail.NONE
    source: str | None = None  # never a local path or a credential
    bytes_downloaded: int = 0
    problems: list[Problem] = field(default_factory=list)
    system: bool = False


@dataclass(frozen=True)
class Backtrace:
    """Describes a crash or stack in a log, and how often it appears. It may have no frames."""

    node: str
    path: str  # of the log, relative to the dump
    line: int  # where it last appears; the time is of that appearance too
    stack: int  # in the run's table
    seconds: float  # since 1970; 0 where it has no time of its own
    time: str  # as text, with no year or zone that the log lacks
    death: Death | None  # of a crash
    event: str = "crash"  # or "stall", or "other"
    form: str = ""
    message: str = ""  # the one line that says what happened; text from the log
    handler_frames: int = 0  # how many of its first locations are a signal handler's
    count: int = 1
    milliseconds: int = 0  # of a stall, over all `count`
    problems: list[Problem] = field(default_factory=list)  # why the program's frames have no names
    doubts: list[Problem] = field(default_factory=list)


@dataclass
class Logs:
    searched: int = 0
    backtraces: list[Backtrace] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # the logs that were not read in full


@dataclass(frozen=True)
class Run:
    title: str  # the dump's name, with no folder of this machine
    table: Table
    hidden: HiddenFrames
    profiles: list[ProfileRecord]
    binaries: list[BinaryRecord]
    problems: list[Problem]  # the nodes and files that the dump lacks
    unused_files: list[Problem] = field(default_factory=list)  # of --symbols and --map
    own: re.Pattern[str] | None = None  # what counts as own code, where a manifest or --own says
    logs: Logs = field(default_factory=Logs)
    source_md5s: dict[str, set[bytes]] = field(default_factory=dict)  # by path; only for --source
    nodes: dict[str, Node] = field(default_factory=dict)  # every process, by name
    were_bare: Sequence[int] = ()  # the locations that had no names in the input
    refused_builds: Sequence[str] = ()  # IDs of the files that did not fit; "" for one without

    @cached_property
    def own_code(self) -> OwnCode:
        return OwnCode(self.table, self.own)

    @property
    def captures(self) -> list[Capture]:
        """Returns the captures of the usable profiles."""
        return [part for record in self.profiles if record.is_usable for part in record.captures]

    @property
    def exit_code(self) -> int:
        """Returns 1 for a partial or failed profile, 2 with no usable profile or log, else 0."""
        is_empty = all(record.status is Status.SKIPPED for record in self.profiles)
        has_logs = self.logs.backtraces or (self.logs.searched and not self.profiles)
        return 0 if is_empty and has_logs else exit_code(self.profiles)


def exit_code(profiles: Iterable[ProfileRecord]) -> int:
    statuses = {profile.status for profile in profiles if profile.is_selected}
    if statuses <= {Status.SKIPPED}:
        return 2
    return 1 if statuses & {Status.PARTIAL, Status.FAILED} else 0
