"""Loads a dump's profiles into the sample table, with a `Module` for each mapping."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.discover import Entry, Inputs
from symbolize_app.dump.scan import ScannedFile, Wanted, scan
from symbolize_app.pipeline import doubts
from symbolize_app.pipeline.leftovers import mark_leftovers
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.pipeline.spool import Spool
from symbolize_app.profile import spanning
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.reader import MappingMove, TableReader
from symbolize_app.profile.table import NO_MAPPING, Capture, Mapping, Table
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.module import Module, find_signed
from symbolize_app.symbolizer.symbolizer import is_allocator, is_system
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress


@dataclass
class Loaded:
    """One run's part of a table."""

    table: Table
    first_location: int
    first_stack: int
    records: list[ProfileRecord] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    modules: dict[int, Module] = field(default_factory=lambda: {NO_MAPPING: Module("", "")})
    mappings_of: dict[ProfileRecord, list[int]] = field(default_factory=dict)
    unnameable: dict[ProfileRecord, list[Problem]] = field(default_factory=dict)  # by its format
    asked: dict[int, list[int]] = field(default_factory=dict)  # unnamed locations, by mapping
    # Locations above a leaf that hold an interrupted instruction, and not a return address.
    exact: set[int] = field(default_factory=set)
    from_perf: set[int] = field(default_factory=set)  # mappings


class Loader:
    def __init__(
        self, table: Table, for_outputs: bool = False, reuse_outputs: bool = False
    ) -> None:
        self._table = table
        self._loaded = Loaded(table, len(table.locations), len(table.stacks))
        self._reader = TableReader(table, cache(_display_name))
        self._spool, self._keeps_all, self._keeps_for_earlier = Spool(), for_outputs, reuse_outputs
        self._mappings: dict[Hashable, int] = {}

    def load(
        self, inputs: Inputs, select: Callable[[ProfileRecord], bool] | None, progress: Progress
    ) -> Loaded:
        def selects(node: str, kind: str) -> bool:
            return select is None or select(ProfileRecord("", node, kind, Status.OK))

        def is_kept(entry: Entry) -> bool:
            return self._keeps_all or (self._keeps_for_earlier and bool(entry.earlier_output))

        loaded = self._loaded
        self._table.stacks.drop_index()  # so that this run's stacks all follow `first_stack`
        with closing(scan(inputs, Wanted(selects, True, is_kept), progress)) as files:
            for file, reading in files:
                record = ProfileRecord(file.entry.path, file.node, file.kind, file.status)
                record.problems = list(file.problems)
                record.entry, record.sha256 = file.entry, file.input_sha256
                loaded.records.append(record)
                if record.is_usable:
                    record.is_selected = selects(file.node, file.kind or "other")
                    if reading and record.is_selected:
                        self._add(record, file, reading)
        loaded.problems[:0] = inputs.problems
        mark_leftovers(loaded.records)
        self._table.stacks.drop_index()
        return loaded

    def _add(self, record: ProfileRecord, file: ScannedFile, reading: Reading) -> None:
        assert file.table_input is not None
        table, (columns, own_modules, exact, message) = self._table, file.table_input
        servers, listed = file.entry.manifest.servers, file.listed_binaries
        modules = [replace(module, servers=servers, listed=listed) for module in own_modules]
        moves = self._add_mappings(modules, file, trusts_ids=reading.format != "perf")
        mappings = self._loaded.mappings_of[record] = [each.mapping for each in moves]

        def find_move(address: int) -> MappingMove:
            position = find_signed(address, modules)
            return MappingMove() if position is None else moves[position]

        capture, locations = self._reader.add(columns, moves, find_move)
        if message:
            record.message = self._spool.keep(message, mappings, locations)
        self._loaded.exact.update(locations[len(locations) - exact :])
        if reading.format == "perf":
            self._loaded.from_perf.update(mappings)

        capture = replace(
            capture,
            node=file.node,
            time_nanos=file.time_nanos,
            kind=file.kind or "other",
            path=record.path,
            sha256=record.sha256,
            format=reading.format,
            is_snapshot=file.is_snapshot,
            sequence=file.sequence,
        )
        stated = doubts.from_comments(capture.comments, {each.name for each in modules})
        record.doubts += [doubts.doubt_in(*each) for each in stated]
        patterns = filter(None, (capture.drop_frames, capture.keep_frames))
        if not all(map(untrusted_pattern, patterns)):
            record.problems.append(Problem(ProfileProblem.UNSAFE_DROP_FRAMES))
        self._loaded.problems += [each for each in reading.problems if each.node]
        self._loaded.unnameable[record] = [each for each in reading.problems if not each.node]
        if file.node == ALL_NODES:
            record.captures = list(spanning.split(table, capture))
            self._loaded.problems += _gaps_of_merge(capture)
        else:
            record.captures = [spanning.without_node_label(table, capture)]

    def _add_mappings(
        self, modules: list[Module], file: ScannedFile, trusts_ids: bool
    ) -> list[MappingMove]:
        """Adds mappings to the table. Those of one segment of one build share an entry."""
        trust = file.entry.manifest.servers, id(file.listed_binaries) if file.listed_binaries else 0
        moves = []
        for module in modules:
            size = module.limit - module.start
            key = trust, module.path, module.build_id, module.offset, size, module.elf_address
            # Without a build ID or a range, each process has to show what its addresses are.
            is_certain = size and (gnu_build_id(module.build_id) or go_build_id(module.build_id))
            process = (
                None
                if is_certain and trusts_ids
                else (file.node, module.start, modules[0].build_id)
            )
            index = self._mappings.setdefault((key, process), len(self._table.mappings))
            if index == len(self._table.mappings):
                self._loaded.modules[index] = module
                self._table.mappings.append(_mapping(module))
            moves.append(MappingMove(index, self._table.mappings[index].start - module.start))
        return moves


def _mapping(module: Module) -> Mapping:
    place = module.path, module.build_id, module.start, module.limit, module.offset
    return Mapping(*place, is_system(module), is_allocator(module))


def _display_name(name: str) -> str:
    """Some producers, such as cgosymbolizer, write linkage names."""
    return demangle.display_name(name) if demangle.is_mangled(name) else name


def _gaps_of_merge(merge: Capture) -> list[Problem]:
    code = ProfileProblem.STATED_BY_MERGE
    return [
        Problem(
            code, None if node == spanning.ANY_NODE else node, merge.kind, merge.path, quote=why
        )
        for prefix in (spanning.ABSENT, spanning.INCOMPLETE)
        for node, why in spanning.statements(merge.comments, prefix)
    ]
