"""Defines what is read from a log: a stack, a process's death, or both together."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

PAGE = 0x1000
_AREA_GAP = 1 << 36  # Linux leaves terabytes between a program and its libraries


class TraceEvent(str, Enum):
    """Says why a backtrace was printed."""

    CRASH = "crash"
    STALL = "stall"
    OTHER = "other"  # the program went on, or the trace adds to a crash's


class Cause(str, Enum):
    SIGNAL = "signal"
    PANIC = "panic"
    ASSERTION = "assertion"
    FATAL = "fatal"
    OUT_OF_MEMORY = "out_of_memory"
    EXIT = "exit"


class Death(NamedTuple):
    """Says how a process ended. It holds no free text, so a ticket can have all of it."""

    cause: Cause
    signal: str = ""  # such as "SIGSEGV"
    exit_code: int | None = None
    file: str = ""  # the source line that the heading names
    line: int = 0
    is_sent: bool = False  # the signal came from outside, so no frame is at fault
    is_reported: bool = False  # by a parent, the kernel, systemd or Kubernetes
    is_looping: bool = False  # Kubernetes says that it dies at every start

    @property
    def was_killed(self) -> bool:
        """Tells whether SIGKILL or the OOM killer ended the process, which it cannot log itself."""
        return self.signal == "SIGKILL" or (self.is_reported and self.cause is Cause.OUT_OF_MEMORY)


class LogTime(NamedTuple):
    """Holds a time from a log. One without a zone counts as UTC, one without a year as recent."""

    seconds: float  # since 1970
    text: str  # with no more than the log says, as `2026-03-01T12:00:05Z` or `Mar 1 12:00:05`
    is_precise: bool = False  # to a fraction of a second


class LoggedFrame(NamedTuple):
    address: int = 0  # a return address unless `is_exact`; 0 where the log has only a name
    is_exact: bool = False  # the instruction that faulted, or that a signal interrupted
    base: int | None = None  # the address less this is the ELF address
    path: str = ""
    build_id: str = ""
    name: str = ""  # as the process itself found it, perhaps mangled
    name_offset: int | None = None  # from the start of that function
    file: str = ""
    line: int = 0
    code_start: int | None = None  # where its binary's first code segment was mapped
    is_elsewhere: bool = False  # in a library that the log does not name

    @property
    def instruction(self) -> int:
        """Returns the address to look up. A return address lies just past its call."""
        return self.address - (not self.is_exact)


@dataclass
class Trace:
    form: str
    event: TraceEvent
    frames: Sequence[LoggedFrame]  # innermost first
    message: str = ""  # the one line that says what happened
    line: int = 0  # in its log
    time: LogTime | None = None
    count: int = 1
    milliseconds: int = 0  # of a stall, over all `count` of them
    death: Death | None = None  # of a crash
    pod: str = ""  # where the log names one on each line
    who: str = ""  # the program that died, where a supervisor names it
    follows: Trace | None = None  # the crash whose report it is a part of
    handler_frames: int = 0  # how many of the first belong to the signal handler

    def identity(self) -> Hashable:
        """Returns a key that is equal for the same stack in a process with other load addresses."""
        starts = areas([frame.address for frame in self.frames if frame.base is None])
        frames = tuple(
            (address - (starts[address] if base is None else base), *rest)
            for address, _, base, *rest, _, _ in self.frames
        )
        what = frames or without_numbers(self.message)
        return self.form, self.event, self.death, self.pod, id(self.follows), what


def areas(addresses: Sequence[int]) -> dict[int, int]:
    """Clusters nearby runtime addresses, and maps each address to its cluster's lowest page."""
    starts: dict[int, int] = {}
    start = previous = -_AREA_GAP
    for address in sorted(addresses):
        if address - previous >= _AREA_GAP:
            start = address & -PAGE
        starts[address], previous = start, address
    return starts


def without_numbers(message: str) -> str:
    """Removes the numbers, such as addresses and PIDs, that differ between two processes."""
    return re.sub(r"\b(?:0x)?[0-9a-f]{6,16}\b|\d+", "", message)


def is_alike(first: str, second: str) -> bool:
    return without_numbers(first).strip() == without_numbers(second).strip()


def is_among_libraries(address: int) -> bool:
    """Tells whether an address lies where Linux maps libraries on x86-64 or arm64."""
    return address >> 44 in (0x7, 0xE, 0xF) or address >> 32 == 0x7F
