"""Loads a dump's profiles into the sample table, with a `Module` for each mapping."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import IO

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.discover import Input, Inputs
from symbolize_app.dump.scan import Needs, ScannedFile, scan
from symbolize_app.pipeline.problems import ProfileProblem, doubt_in, stated_doubts
from symbolize_app.pipeline.run import KeptMessage, ProfileRecord, Select
from symbolize_app.profile import nodes
from symbolize_app.profile.formats import Reading
from symbolize_app.profile.reader import MappingMove, TableReader
from symbolize_app.profile.table import NO_MAPPING, Capture, Mapping, Table
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.module import Module, find_signed, is_allocator, is_system
from symbolize_app.util.limits import MIB
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

_IN_MEMORY_BYTES = 8 * MIB


@dataclass
class Loaded:
    """Holds a run's loaded profiles, and where their entries start in a shared sample table."""

    table: Table
    first_location: int
    first_stack: int
    records: list[ProfileRecord] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    modules: dict[int, Module] = field(default_factory=lambda: {NO_MAPPING: Module("", "")})
    mappings_of: dict[ProfileRecord, list[int]] = field(default_factory=dict)
    asked: dict[int, list[int]] = field(default_factory=dict)  # unnamed locations, by mapping
    # Locations above a leaf that hold an interrupted instruction, and not a return address.
    exact: set[int] = field(default_factory=set)
    from_perf: set[int] = field(default_factory=set)  # the mappings that came from perf.data


def load(
    inputs: Inputs,
    table: Table,
    progress: Progress,
    select: Select = lambda node, kind: True,
    keeps_message: Callable[[Input], bool] = lambda entry: False,
) -> Loaded:
    loaded = Loaded(table, len(table.locations), len(table.stacks), problems=[*inputs.problems])
    loader = _Loader(loaded)
    table.stacks.drop_index()  # so that this run's stacks all follow `first_stack`
    with closing(scan(inputs, Needs(select, True, keeps_message), progress)) as files:
        for file, reading in files:
            record = ProfileRecord(file.entry.path, file.node, file.kind, file.status)
            record.problems = list(file.problems)
            record.entry, record.sha256 = file.entry, file.input_sha256
            loaded.records.append(record)
            if record.is_usable:
                record.is_selected = select(file.node, file.kind or "other")
                if reading and record.is_selected:
                    loader.add(record, file, reading)
    table.stacks.drop_index()
    return loaded


class _Loader:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._table = loaded, loaded.table
        self._reader = TableReader(loaded.table, cache(_display_name))
        self._spool = _Spool()
        self._mappings: dict[Hashable, int] = {}

    def add(self, record: ProfileRecord, file: ScannedFile, reading: Reading) -> None:
        assert file.table_input is not None
        table, (columns, own_modules, exact, message) = self._table, file.table_input
        servers, listed = file.entry.manifest.servers, file.listed_binaries
        modules = [replace(module, servers=servers, listed=listed) for module in own_modules]
        moves = self._add_mappings(modules, file, trusts_ids=reading.format != "perf")
        mappings = self._loaded.mappings_of[record] = [move.mapping for move in moves]

        def find_move(address: int) -> MappingMove:
            position = find_signed(address, modules)
            return MappingMove() if position is None else moves[position]

        capture, locations = self._reader.add(columns, moves, find_move)
        if message:
            read = self._spool.keep(message)
            record.message = KeptMessage(read, len(message), mappings, locations)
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
        stated = stated_doubts(capture.comments, {module.name for module in modules})
        record.doubts += [doubt_in(binary, doubt) for binary, doubt in stated]
        patterns = filter(None, (capture.drop_frames, capture.keep_frames))
        if not all(map(untrusted_pattern, patterns)):
            record.problems.append(Problem(ProfileProblem.UNSAFE_DROP_FRAMES))
        self._loaded.problems += [problem for problem in reading.problems if problem.node]
        record.unnameable = [why for why in reading.problems if not why.node]
        if file.node == nodes.ALL_NODES:
            record.captures = list(nodes.split(table, capture))
            self._loaded.problems += _gaps_of_merge(capture)
        else:
            record.captures = [nodes.without_node_label(table, capture)]

    def _add_mappings(
        self, modules: list[Module], file: ScannedFile, trusts_ids: bool
    ) -> list[MappingMove]:
        """Adds a profile's mappings to the table. Nodes that run one build share its entries."""
        trust = file.entry.manifest.servers, id(file.listed_binaries) if file.listed_binaries else 0
        moves = []
        for module in modules:
            size = module.limit - module.start
            key = trust, module.path, module.build_id, module.offset, size, module.elf_address
            # A mapping without a build ID or a range is not shared, as it may be other code.
            is_certain = size and (gnu_build_id(module.build_id) or go_build_id(module.build_id))
            process = file.node, module.start, modules[0].build_id
            shared_by = None if is_certain and trusts_ids else process
            index = self._mappings.setdefault((key, shared_by), len(self._table.mappings))
            if index == len(self._table.mappings):
                self._loaded.modules[index] = module
                place = module.path, module.build_id, module.start, module.limit, module.offset
                mapping = Mapping(*place, is_system(module), is_allocator(module))
                self._table.mappings.append(mapping)
            moves.append(MappingMove(index, self._table.mappings[index].start - module.start))
        return moves


class _Spool:
    """Stores serialized profiles: the first few megabytes in memory, the rest in a temp file."""

    _size = 0

    def keep(self, data: bytes) -> Callable[[], bytes]:
        """Stores the data, and returns a function that reads it back."""
        self._size += len(data)
        if self._size > _IN_MEMORY_BYTES:
            with suppress(OSError):  # without room for a temporary file, memory has to do
                offset = self._file.seek(0, 2)
                if self._file.write(data) == len(data):
                    return partial(self._read, offset, len(data))
        return lambda: data

    @cached_property
    def _file(self) -> IO[bytes]:
        # Unbuffered, so that a full disk shows at once and not when the data is read back.
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def _gaps_of_merge(merge: Capture) -> list[Problem]:
    """Returns the missing and incomplete nodes that a merged profile's comments list."""
    code = ProfileProblem.STATED_BY_MERGE
    return [
        Problem(code, None if node == nodes.ANY_NODE else node, merge.kind, merge.path, quote=why)
        for prefix in (nodes.ABSENT, nodes.INCOMPLETE)
        for node, why in nodes.statements(merge.comments, prefix)
    ]


def _display_name(name: str) -> str:
    """Demangles a name, since some producers, such as cgosymbolizer, write linkage names."""
    return demangle.display_name(name) if demangle.is_mangled(name) else name
