"""Collecting from many nodes at once, and from each node one profile at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from symbolize_app.dump.collect.download import NodeDown, NoRoute, Refused, download
from symbolize_app.dump.collect.routes import Plan, Request, plans_for
from symbolize_app.dump.collect.targets import Targets
from symbolize_app.dump.manifest import ListedError
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util.http import Network

NODES_AT_ONCE = 32  # enough that most clusters' CPU profiles cover the same seconds


@dataclass
class Collected:
    node: str
    files: dict[str, bytes] = field(default_factory=dict)
    failures: list[ListedError] = field(default_factory=list)

    def add(self, name: str, data: bytes) -> None:
        stem, _, extension = name.partition(".")
        number = 1
        while name in self.files:
            number += 1
            name = f"{stem}.{number}.{extension}"
        self.files[name] = data

    def fail(self, request: Request, why: object) -> None:
        message = f"{request.file or 'a profile'} was not collected: {why}"
        self.failures.append(ListedError(self.node, message, kind_by_name(request.file)))


def collect_nodes(targets: Targets, seconds: int, timeout: float) -> Iterator[Collected]:
    """Each node as it finishes. A dead or slow one costs one `timeout`."""
    waiting: SimpleQueue[str] = SimpleQueue()
    done: SimpleQueue[Collected | Exception] = SimpleQueue()
    for node in targets:
        waiting.put(node)

    def work() -> None:
        with suppress(Empty):
            while node := waiting.get_nowait():
                try:
                    done.put(_Visit(node, connections, timeout).run(targets[node], seconds))
                except Exception as error:
                    done.put(error)

    with closing(Network()) as connections:
        # Daemons, because an executor would make Ctrl-C wait for every CPU profile.
        for _ in range(min(NODES_AT_ONCE, len(targets))):
            threading.Thread(target=work, daemon=True).start()
        for _ in targets:
            result = done.get()
            if isinstance(result, Exception):
                raise result
            yield result


class _Visit:
    def __init__(self, node: str, connections: Network, timeout: float) -> None:
        self._result = Collected(node)
        self._connections, self._timeout = connections, timeout

    def run(self, urls: list[str], seconds: int) -> Collected:
        try:
            for url in urls:
                for request in self._start(plans_for(url, seconds)):
                    try:
                        self._take(request)
                    except Refused as error:
                        self._result.fail(request, error)
        except NodeDown as error:
            after = "the rest was not collected: " if self._result.files else ""
            self._result.failures.append(ListedError(self._result.node, f"{after}{error}"))
        return self._result

    def _start(self, plans: list[Plan]) -> Plan:
        """Makes each plan's first request until one works, and returns the rest of that plan.

        Where none works, it takes the first plan whose route exists.
        """
        answers, refusals = [], []
        for first, *rest in plans:
            try:
                self._take(first)
                return rest
            except NoRoute as error:
                answers.append(str(error))
            except Refused as error:
                refusals.append((first, error, rest))
        if refusals:
            first, refusal, rest = refusals[0]
            self._result.fail(first, refusal)
            return rest
        why = "; ".join(dict.fromkeys(answers))
        if len(plans) > 1:
            why = f"no profiles under debug/pprof/, prof/ or the URL itself: {why}; check the port"
        self._result.failures.append(ListedError(self._result.node, why))
        return []

    def _take(self, request: Request) -> None:
        self._result.add(*download(self._connections, request, self._timeout))
