"""From a dump's files into the sample table, with a `Module` for each of the table's mappings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.scan import ScannedFile, scan
from symbolize_app.pipeline import doubts
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.pipeline.spool import Spool
from symbolize_app.profile import spanning
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.model import Profile, text
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.reader import MappingMove, TableReader
from symbolize_app.profile.signal_frames import correct_signal_frames
from symbolize_app.profile.table import NO_MAPPING, Capture, Mapping, Table
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.module import Module, find_signed, join_pieces
from symbolize_app.symbolizer.symbolizer import is_allocator, is_system
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Problem

_PAGE = 0x1000
_DAY = 24 * 3600 * 10**9
# A dump is taken within a day. A server may write a snapshot only at each new peak of its memory.
_MOST_DAYS_BEHIND, _MOST_DAYS_BEHIND_FOR_SNAPSHOTS = 1, 30
_SEGMENT_COMMENT = re.compile(r"executableInfo=[0-9a-f]+;([0-9a-f]{1,16});([0-9a-f]{1,16})")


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
        self,
        table: Table,
        for_outputs: bool,
        reuse_outputs: bool,
        prefetch: Callable[[Module], None] = lambda module: None,
    ) -> None:
        """`prefetch` gets each module of a bare profile, so that downloading overlaps loading."""
        self._table, self._prefetch = table, prefetch
        self._loaded = Loaded(table, len(table.locations), len(table.stacks))
        self._reader = TableReader(table, cache(_display_name))
        self._spool, self._keeps_all, self._keeps_for_earlier = Spool(), for_outputs, reuse_outputs
        self._mappings: dict[Hashable, int] = {}

    def load(self, inputs: Inputs, select: Callable[[ProfileRecord], bool] | None) -> Loaded:
        loaded = self._loaded
        self._table.stacks.drop_index()  # so that this run's stacks all follow `first_stack`
        for file, reading in scan(inputs):
            record = ProfileRecord(file.entry.path, file.node, file.kind, file.status)
            record.problems = list(file.problems)
            record.entry, record.sha256 = file.entry, file.input_sha256
            loaded.records.append(record)
            if reading and record.is_usable:
                record.is_selected = select is None or select(record)
                if record.is_selected:
                    self._add(record, file, reading)
        loaded.problems[:0] = inputs.problems
        _mark_leftovers(loaded.records)
        self._table.stacks.drop_index()
        return loaded

    def _add(self, record: ProfileRecord, file: ScannedFile, reading: Reading) -> None:
        profile, table = reading.profile, self._table
        modules = _modules(profile, file)
        moves = self._add_mappings(modules, file, trusts_ids=reading.format != "perf")
        mappings = self._loaded.mappings_of[record] = [each.mapping for each in moves]
        exact: set[int] = set()
        if any(each.elf_address is not None or not each.has_range for each in modules):
            by_id = {e.id: table.mappings[index] for e, index in zip(profile.mapping, mappings)}
            exact = correct_signal_frames(profile, lambda key: by_id.get(key, Mapping()).is_system)
        is_kept = self._keeps_all or (self._keeps_for_earlier and file.entry.earlier_output)
        message = profile.SerializeToString() if is_kept else b""

        def find_move(address: int) -> MappingMove:
            position = find_signed(address, modules)
            return MappingMove() if position is None else moves[position]

        known = len(table.locations)
        capture, locations = self._reader.add(profile, moves, find_move)
        if not profile.function:
            for mapping in dict.fromkeys(each.mapping for each in table.locations[known:]):
                self._prefetch(self._loaded.modules[mapping])
        if is_kept:
            record.message = self._spool.keep(message, mappings, locations)
        self._loaded.exact.update(locations[len(locations) - len(exact) :])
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
        """Mappings share an entry, and so their locations, only as one binary and segment."""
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


def _mark_leftovers(records: list[ProfileRecord]) -> None:
    """Marks the captures of each node whose newest is far older than the dump's newest of its kind.

    An older dump probably left them. A manifest that lists one, or a user who names it, says not.
    """
    by_node = defaultdict(list)
    newest: defaultdict[tuple[str, str], int] = defaultdict(int)
    for record in records:
        if (entry := record.entry) and len(record.captures) == 1:
            capture = record.captures[0]
            by_node[entry.dump, capture.kind, capture.node].append((record, entry, capture))
            newest[entry.dump, capture.kind] = max(
                newest[entry.dump, capture.kind], capture.time_nanos
            )
    for (dump, kind, _), own in by_node.items():
        if all(
            capture.time_nanos and not (entry.listed or entry.named) for _, entry, capture in own
        ):
            latest = max((capture for _, _, capture in own), key=lambda capture: capture.time_nanos)
            days = (newest[dump, kind] - latest.time_nanos) / _DAY
            if days > (
                _MOST_DAYS_BEHIND_FOR_SNAPSHOTS if latest.is_snapshot else _MOST_DAYS_BEHIND
            ):
                for record, _, capture in own:
                    record.captures = [replace(capture, days_behind=round(days))]


def _modules(profile: Profile, file: ScannedFile) -> list[Module]:
    """One for each of the profile's mappings."""
    return join_pieces(
        [
            Module(
                text(profile, each.filename),
                text(profile, each.build_id),
                each.memory_start,
                each.memory_limit,
                each.file_offset,
                elf_address,
                file.entry.manifest.servers,
                file.listed_binaries,
            )
            for each, elf_address in zip(profile.mapping, _elf_addresses(profile))
        ]
    )


def _mapping(module: Module) -> Mapping:
    place = module.path, module.build_id, module.start, module.limit, module.offset
    return Mapping(*place, is_system(module), is_allocator(module))


def _elf_addresses(profile: Profile) -> list[int | None]:
    """Of each mapping's start, from the comments that pprof_util wrote up to 0.7.

    They pair with the mappings by position. A merge by pprof drops and reorders both, so they
    count only while every pair agrees.
    """
    matches = (_SEGMENT_COMMENT.fullmatch(text(profile, index)) for index in profile.comment)
    segments = [(int(match[1], 16), int(match[2], 16)) for match in matches if match]
    if len(segments) == len(profile.mapping) and all(
        offset == mapping.file_offset and (mapping.memory_start - address) % _PAGE == 0
        for mapping, (offset, address) in zip(profile.mapping, segments)
    ):
        return [address for _, address in segments]
    return [None] * len(profile.mapping)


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
