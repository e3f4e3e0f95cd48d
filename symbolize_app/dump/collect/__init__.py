"""Takes profiles from running processes into a zip, which is laid out as CockroachDB's are.

One snapshot is stored as `TOP/nodes/NAME/FILE`, and a series as `TOP/nodes/NAME/TIME/FILE`.
Each node has a thread and a clock of its own, so a slow node delays no other node's snapshots.
"""

from __future__ import annotations

import stat
import threading
import time
import zipfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from symbolize_app.dump.collect import servers
from symbolize_app.dump.collect.servers import NodeDown, NoRoute, Plan, Refused, Request, Targets
from symbolize_app.dump.manifest import ListedError, Manifest
from symbolize_app.dump.paths import MANIFEST
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util.http import Network
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural
from symbolize_app.util.workers import in_background

NODES_AT_ONCE = 32  # enough that most clusters' CPU profiles cover the same seconds
_TIME = "%Y%m%dT%H%M%SZ"


class Schedule(NamedTuple):
    seconds: int  # of the CPU profile
    timeout: float  # for each profile, besides its length
    repeat: int = 1
    every: float = 0  # at least 1 in a series, as a snapshot's folder is named for its second


@dataclass
class Collected:
    top: str  # the folder that holds it all
    profiles: Counter[str] = field(default_factory=Counter)  # by node
    errors: list[ListedError] = field(default_factory=list)
    is_interrupted: bool = False


def collect(path: Path, targets: Targets, schedule: Schedule, progress: Progress) -> Collected:
    """Writes the zip. Ctrl-C ends a series early, with every profile that has arrived."""
    turns = threading.Semaphore(NODES_AT_ONCE)
    with closing(Network()) as network, closing(_Archive(path)) as archive:
        nodes = [_Node(name, urls, schedule, network, archive) for name, urls in targets.items()]
        try:
            tasks = [partial(node.take_snapshots, turns, progress) for node in nodes]
            for wait in list(map(in_background, tasks)):
                wait()
        except KeyboardInterrupt:
            if schedule.repeat == 1:
                raise
            archive.collected.is_interrupted = True
    collected = archive.collected
    for node in sorted(nodes, key=lambda node: natural_order(node.name)):
        errors = node.errors()
        if not (errors or collected.profiles[node.name]) and collected.is_interrupted:
            errors = [ListedError(node.name, "the collection was interrupted before it answered")]
        collected.errors += errors
    return collected


def record_errors(path: Path, collected: Collected) -> None:
    """Adds a manifest with only the errors to a zip that could not be packed, for a later pack."""
    with zipfile.ZipFile(path, "a") as archive:
        manifest = Manifest(errors=tuple(collected.errors))
        archive.writestr(f"{collected.top}/{MANIFEST}", manifest.to_bytes())


class _Archive:
    """Stores each file as it arrives, so that a cluster's profiles are never all in memory.

    Only the nodes' threads write. Ctrl-C reaches the main thread, so it never cuts a file short.
    """

    def __init__(self, path: Path) -> None:
        self.collected = Collected(time.strftime(f"dump-{_TIME}", time.gmtime()))
        self.is_closed = False
        self._zip, self._lock = zipfile.ZipFile(path, "w"), threading.Lock()

    def add(self, node: str, folder: str, name: str, data: bytes) -> None:
        start = f"{self.collected.top}/nodes/{node}/{folder}"
        stem, _, extension = name.partition(".")
        with self._lock:
            if self.is_closed:
                return
            path, number = start + name, 1
            while path in self._zip.NameToInfo:
                number += 1
                path = f"{start}{stem}.{number}.{extension}"
            entry = zipfile.ZipInfo(path, time.localtime()[:6])
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            self._zip.writestr(entry, data, zipfile.ZIP_DEFLATED)
            if name != servers.METRICS:
                self.collected.profiles[node] += 1

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._zip.close()


class _Node:
    """Takes one node's snapshots, one profile at a time."""

    def __init__(
        self, name: str, urls: list[str], schedule: Schedule, network: Network, archive: _Archive
    ) -> None:
        self.name, self._schedule, self._network, self._archive = name, schedule, network, archive
        self._plans = [servers.plans_for(url, schedule.seconds) for url in urls]
        self._failures: list[tuple[int, ListedError]] = []  # each with its snapshot's number
        self._number, self._folder, self._taken = 0, "", 0  # of the snapshot in hand

    def take_snapshots(self, turns: threading.Semaphore, progress: Progress) -> None:
        """A node that fails later is asked again, since it may have been restarted."""
        repeat, due = self._schedule.repeat, 0.0
        for number in range(1, repeat + 1):
            time.sleep(max(0, due - time.monotonic()))
            with turns:
                self._number, self._taken = number, 0
                self._folder = time.strftime(f"{_TIME}/", time.gmtime()) if repeat > 1 else ""
                due = time.monotonic() + self._schedule.every
                if not self._archive.is_closed:
                    self._take_snapshot()
            if self._archive.is_closed:
                return
            which = f"snapshot {number} of {repeat}, " if repeat > 1 else ""
            progress.step(f"{self.name}: {which}{plural(self._taken, 'profile')}")
            if not self._archive.collected.profiles[self.name]:
                return

    def errors(self) -> list[ListedError]:
        """Lists each failure once. In a series, it says how many snapshots it concerns."""
        failures = self._failures[:]
        if self._number <= 1:
            return [error for _, error in failures]
        counts = Counter(error for _, error in dict.fromkeys(failures))
        return [
            replace(error, message=f"in {count} of {self._number} snapshots, {error.message}")
            for error, count in counts.items()
        ]

    def _take_snapshot(self) -> None:
        is_last = self._number == self._schedule.repeat
        try:
            for plans in self._plans:
                for request in self._start(plans):
                    if request.is_repeated or is_last:
                        self._try(request)
        except NodeDown as error:
            self._fail(f"the rest was not collected: {error}" if self._taken else str(error))

    def _start(self, plans: list[Plan]) -> Plan:
        """Makes each plan's first request until one works, and returns the rest of that plan.

        The other plans are then dropped. If none works, the first whose route exists is followed.
        """
        answers, refusals = [], []
        for plan in plans:
            try:
                self._take(plan[0])
                plans[:] = [plan]
                return plan[1:]
            except NoRoute as error:
                answers.append(str(error))
            except Refused as error:
                refusals.append((plan, error))
        if refusals:
            plan, refusal = refusals[0]
            self._fail_at(plan[0], refusal)
            return plan[1:]
        why = "; ".join(dict.fromkeys(answers))
        if len(plans) > 1:
            why = f"no profiles under debug/pprof/, prof/ or the URL itself: {why}; check the port"
        self._fail(why)
        return []

    def _try(self, request: Request) -> None:
        try:
            self._take(request)
        except Refused as error:
            if not request.is_optional:
                self._fail_at(request, error)
        except NodeDown:
            if not request.is_optional:
                raise

    def _take(self, request: Request) -> None:
        name, data = servers.download(self._network, request, self._schedule.timeout)
        self._archive.add(self.name, self._folder, name, data)
        self._taken += name != servers.METRICS

    def _fail_at(self, request: Request, why: Refused) -> None:
        message = f"{request.file or 'a profile'} was not collected: {why}"
        self._fail(message, kind_by_name(request.file))

    def _fail(self, message: str, kind: str | None = None) -> None:
        self._failures.append((self._number, ListedError(self.name, message, kind)))
