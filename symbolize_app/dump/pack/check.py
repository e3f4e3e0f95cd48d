"""Checks a binary that was matched by name against the profiles, as a run would."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.model import text
from symbolize_app.symbolizer.module import Module, Query, is_allocator, is_system, join_pieces
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Silent


class NameCheck:
    """Keeps the addresses of each mapping that has no build ID."""

    def __init__(self) -> None:
        self._addresses: defaultdict[Module, set[int]] = defaultdict(set)
        self._call_sites: defaultdict[Module, set[int]] = defaultdict(set)

    def add(self, reading: Reading) -> None:
        profile = reading.profile
        spelled = [
            Module(
                text(profile, m.filename),
                text(profile, m.build_id),
                m.memory_start,
                m.memory_limit,
                m.file_offset,
            )
            for m in profile.mapping
        ]
        modules = {
            mapping.id: module
            for mapping, module in zip(profile.mapping, join_pieces(spelled))
            if not (gnu_build_id(module.build_id) or go_build_id(module.build_id))
        }
        if not modules:
            return
        callers: set[int] = set()
        # In the CPU stacks of pprof-rs and perf, interrupted instructions stand among the callers.
        if reading.format != "perf" and (reading.format, reading.kind) != ("pprof", "cpu"):
            callers.update(*(sample.location_id[1:] for sample in profile.sample))
        for location in profile.location:
            if (module := modules.get(location.mapping_id)) and not location.line:
                self._addresses[module].add(location.address)
                if location.id in callers:
                    self._call_sites[module].add(location.address)

    def program_paths(self) -> set[str]:
        """Of the files, other than system libraries, that only a match by name can name."""
        modules = (each for each in self._addresses if each.path.startswith("/"))
        return {each.path for each in modules if not (is_system(each) or is_allocator(each))}

    def mismatch(self, mapped_path: str, file: Path) -> Problem | None:
        """Why `file` is another build than every process mapped there, if the profiles show it."""
        queries = [
            Query(module, sorted(addresses), sorted(self._call_sites[module]).copy)
            for module, addresses in self._addresses.items()
            if module.path == mapped_path
        ]
        with Symbolizer(Options(offline=True, maps=((mapped_path, file),)), Silent()) as symbolizer:
            return symbolizer.mismatch(queries)
