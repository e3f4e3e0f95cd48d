"""Checks a binary that was matched by name against the profiles, as a run would."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.model import text
from symbolize_app.profile.signal_frames import correct_signal_frames
from symbolize_app.symbolizer.module import (
    Module,
    Query,
    Step,
    is_allocator,
    is_system,
    join_pieces,
    steps_in,
)
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Silent


class NameCheck:
    """Keeps the addresses of each mapping that has no build ID."""

    def __init__(self) -> None:
        self._addresses: defaultdict[Module, set[int]] = defaultdict(set)
        self._steps: defaultdict[Module, set[Step]] = defaultdict(set)
        self._from_perf: set[Module] = set()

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
        modules = dict(zip((mapping.id for mapping in profile.mapping), join_pieces(spelled)))
        without_id = {
            key: module
            for key, module in modules.items()
            if not (gnu_build_id(module.build_id) or go_build_id(module.build_id))
        }
        if not without_id:
            return
        exact = correct_signal_frames(
            profile, lambda key: key in modules and is_system(modules[key])
        )
        places = {
            location.id: (location.mapping_id, location.address) for location in profile.location
        }
        stacks = ((sample.location_id, 1) for sample in profile.sample)
        for key, steps in steps_in(stacks, places.__getitem__, modules, exact).items():
            if key in without_id:
                self._steps[without_id[key]].update(steps)
        for location in profile.location:
            if (module := without_id.get(location.mapping_id)) and not location.line:
                self._addresses[module].add(location.address)
        self._from_perf.update(without_id.values() if reading.format == "perf" else ())

    def program_paths(self) -> set[str]:
        """Of the files, other than system libraries, that only a match by name can name."""
        modules = (each for each in self._addresses if each.path.startswith("/"))
        return {each.path for each in modules if not (is_system(each) or is_allocator(each))}

    def mismatch(self, mapped_path: str, file: Path) -> Problem | None:
        """Returns why the profiles do not confirm `file` for any process that mapped the path."""
        queries = [
            Query(
                module,
                sorted(addresses),
                sorted(self._steps[module]).copy,
                module in self._from_perf,
            )
            for module, addresses in self._addresses.items()
            if module.path == mapped_path
        ]
        with Symbolizer(Options(offline=True, maps=((mapped_path, file),)), Silent()) as symbolizer:
            return symbolizer.mismatch(queries)
