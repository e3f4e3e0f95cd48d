"""Telling the outputs of an older dump from those that stand in for their inputs.

An output whose input is gone normally counts: a ticket holds nothing else. But where a newer dump
took the place of its own, it would bring a dead node back.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from symbolize_app.dump import layouts, paths
from symbolize_app.dump.members import folder_members
from symbolize_app.dump.targets import Dump
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util.files import local_name
from symbolize_app.util.problems import Problem


class CurrentDump:
    """What one dump holds now: the outputs that its inputs would get, and what it says it lacks."""

    def __init__(self, outputs: Collection[str], missing: Iterable[Problem], above: str) -> None:
        self.outputs = outputs
        self._above = above
        self._lacking = {(each.node, each.kind) for each in missing}
        self._collected = {
            (layouts.place(above + each).cluster, kind_by_name(each)) for each in outputs
        }

    def is_denied(self, output: str) -> bool:
        """Whether the dump says that it has no such profile of that node."""
        node = layouts.place(self._above + output).node
        return not self._lacking.isdisjoint({(node, None), (node, kind_by_name(output))})

    def is_left_out(self, output: str) -> bool:
        """Whether its cluster has inputs of its kind, and its own is not among them."""
        cluster = layouts.place(self._above + output).cluster
        return cluster is not None and (cluster, kind_by_name(output)) in self._collected


def outputs_in(folder: Path, dump: Dump, current: CurrentDump) -> list[Path]:
    """The stale outputs in the folder that this run writes to, where no input lies beside them.

    Nothing there would tell a later command that they are stale.
    """
    if folder == dump.default_out and not dump.is_archive:
        return []
    written = set(map(local_name, current.outputs))
    is_own_folder = folder == dump.default_out  # --out may gather the outputs of several runs
    return [
        each.file
        for each in folder_members(folder, lambda problem: None)
        if each.file and each.path.endswith(paths.OUTPUT_SUFFIX) and each.path not in written
        if is_own_folder
        or current.is_denied(each.path)
        or (dump.is_archive and current.is_left_out(each.path))
    ]


def set_aside(outputs: Iterable[Path]) -> int:
    """Renames them so that no command reads them unasked, and says how many it could."""
    count = 0
    for file in outputs:
        with suppress(OSError):
            file.replace(file.with_name(file.name + paths.STALE_SUFFIX))
            count += 1
    return count
