"""Loads a dump's profiles into the sample table, with a `Module` for each mapping."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import IO

from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.scan import Needs, ScannedFile, scan
from symbolize_app.pipeline.problems import ProfileProblem, doubt_in, stated_doubts
from symbolize_app.pipeline.run import KeptMessage, ProfileRecord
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


class Loaded:
    """Holds a run's loaded profiles, and where their entries start in a shared sample table."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.first_location, self.first_stack = len(table.locations), len(table.stacks)
        self.records: list[ProfileRecord] = []
        self.problems: list[Problem] = []
        self.modules = {NO_MAPPING: Module("", "")}
        self.mappings_of: dict[ProfileRecord, list[int]] = {}
        self.asked: dict[int, list[int]] = {}  # unnamed locations, by mapping
        # Locations above a leaf that hold an interrupted instruction, and not a return address.
        self.exact: set[int] = set()
        self.from_perf: set[int] = set()  # the mappings that came from perf.data
        self._mappings: dict[Hashable, int] = {}
        self._spool = _Spool()

    def read(self, inputs: Inputs, progress: Progress, needs: Needs) -> None:
        reader = TableReader(self.table, cache(_display_name))
        self.problems += inputs.problems
        self.table.stacks.drop_index()  # so that this run's stacks all follow `first_stack`
        with closing(scan(inputs, progress, needs._replace(for_table=True))) as files:
            for file in files:
                record = ProfileRecord(
                    file.entry.path,
                    file.node,
                    file.kind,
                    file.status,
                    file.problems,
                    entry=file.entry,
                    sha256=file.input_sha256,
                )
                self.records.append(record)
                if record.is_usable:
                    record.is_selected = needs.selects(file.node, file.kind or "other")
                    if file.parsed.reading and record.is_selected:
                        self._add(record, file, file.parsed.reading, reader)
        self.table.stacks.drop_index()

    def _add(
        self, record: ProfileRecord, file: ScannedFile, reading: Reading, reader: TableReader
    ) -> None:
        assert file.parsed.table_input is not None
        table, (columns, own_modules, exact, message) = self.table, file.parsed.table_input
        manifest = file.entry.manifest
        servers, listed = manifest.servers, manifest.binaries_for(file.parsed.sha256)
        modules = [replace(module, servers=servers, listed=listed) for module in own_modules]
        moves = self._add_mappings(modules, file.node, trusts_ids=reading.format != "perf")
        mappings = self.mappings_of[record] = [move.mapping for move in moves]

        def find_move(address: int) -> MappingMove:
            position = find_signed(address, modules)
            return MappingMove() if position is None else moves[position]

        capture, locations = reader.add(columns, moves, find_move)
        if message:
            read = self._spool.keep(message)
            record.message = KeptMessage(read, len(message), mappings, locations)
        self.exact.update(locations[len(locations) - exact :])
        if reading.format == "perf":
            self.from_perf.update(mappings)

        capture = replace(
            capture,
            node=file.node,
            time_nanos=file.entry.placement.time_nanos or file.parsed.time_nanos,
            kind=file.kind or "other",
            path=record.path,
            sha256=record.sha256,
            format=reading.format,
            is_snapshot=file.entry.placement.is_snapshot,
            sequence=file.entry.placement.sequence,
        )
        stated = stated_doubts(capture.comments, {module.name for module in modules})
        record.doubts += [doubt_in(binary, doubt) for binary, doubt in stated]
        patterns = filter(None, (capture.drop_frames, capture.keep_frames))
        if not all(map(untrusted_pattern, patterns)):
            record.problems.append(Problem(ProfileProblem.UNSAFE_DROP_FRAMES))
        self.problems += [problem for problem in reading.problems if problem.node]
        record.unnameable = [why for why in reading.problems if not why.node]
        if file.node == nodes.ALL_NODES:
            record.captures = list(nodes.split(table, capture))
            self.problems += _gaps_of_merge(capture)
        else:
            record.captures = [nodes.without_node_label(table, capture)]

    def _add_mappings(
        self, modules: list[Module], node: str, trusts_ids: bool
    ) -> list[MappingMove]:
        """Adds a profile's mappings to the table. Nodes that run one build share its entries."""
        moves = []
        for module in modules:
            trust = module.servers, id(module.listed) if module.listed else 0
            size = module.limit - module.start
            key = trust, module.path, module.build_id, module.offset, size, module.elf_address
            # A mapping without a build ID or a range is not shared, as it may be other code.
            is_certain = size and (gnu_build_id(module.build_id) or go_build_id(module.build_id))
            process = node, module.start, modules[0].build_id
            shared_by = None if is_certain and trusts_ids else process
            index = self._mappings.setdefault((key, shared_by), len(self.table.mappings))
            if index == len(self.table.mappings):
                self.modules[index] = module
                mapping = Mapping(
                    module.path,
                    module.build_id,
                    module.start,
                    module.limit,
                    module.offset,
                    is_system(module),
                    is_allocator(module),
                )
                self.table.mappings.append(mapping)
            moves.append(MappingMove(index, self.table.mappings[index].start - module.start))
        return moves


class _Spool:
    """Keeps serialized profiles: the first few megabytes in memory, the rest in a temp file."""

    _size = 0

    def keep(self, data: bytes) -> Callable[[], bytes]:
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
