"""Parses one of a dump's files. Worker processes run this, so it imports little."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.message import DecodeError

from symbolize_app.binary.layout import ElfAddress
from symbolize_app.dump.members import Member, Unreadable
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile import formats, kinds, model
from symbolize_app.profile.formats import Content, Reading, pprof
from symbolize_app.profile.formats.problems import UNNAMEABLE
from symbolize_app.profile.model import Profile, text
from symbolize_app.profile.nodes import NODE_LABEL, spans_nodes
from symbolize_app.profile.reader import Columns, drop_empty_names, take_columns
from symbolize_app.profile.signal_frames import correct_signal_frames
from symbolize_app.profile.stamp import Stamp, stamp_of
from symbolize_app.symbolizer.module import Module, is_system, join_pieces
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem, ProblemError

_PAGE = 0x1000
_SEGMENT_COMMENT = re.compile(r"executableInfo=[0-9a-f]+;([0-9a-f]{1,16});([0-9a-f]{1,16})")
_LARGEST_PEEK = 16 * limits.MIB  # a peek checks no limits, and may take 16 times the file's size


class ParseTask(NamedTuple):
    member: Member
    kind_by_name: str | None
    wanted_kinds: frozenset[str]  # a file that covers several nodes is read whatever its kind
    for_table: bool  # the samples are wanted as columns
    for_output: bool  # the whole message is wanted too


class TableInput(NamedTuple):
    columns: Columns
    modules: list[Module]  # one for each mapping
    exact: int  # this many locations at the end hold interrupted instructions
    message: bytes  # empty unless it was requested


@dataclass
class Parsed:
    kind: str | None
    failure: Problem | None = None
    # None after a failure, and for a kind that is not wanted. Its `problems` are only the nodes
    # that a cluster-wide file lacks, and why bare addresses can never be named.
    reading: Reading | None = None
    table_input: TableInput | None = None  # with it, the reading's profile has no samples
    doubts: tuple[Problem, ...] = ()  # about this file's numbers
    time_nanos: int = 0
    spans_nodes: bool = False
    is_output: bool = False
    stamp: Stamp | None = None  # an output's, unless it was redacted or is an older release's
    size: int = 0
    sha256: str = ""  # empty where the file was not read to its end


def parse(request: ParseTask) -> Parsed:
    """Reads and hashes one file. A bad file gives a `failure`, and never raises."""
    parsed, digest = Parsed(request.kind_by_name), hashlib.sha256()

    def hashed() -> Generator[bytes, None, None]:
        for chunk in request.member.chunks():
            digest.update(chunk)
            parsed.size += len(chunk)
            yield chunk
        parsed.sha256 = digest.hexdigest()

    with closing(hashed()) as chunks:
        try:
            _read(Content(chunks), request, parsed)
        except ProblemError as error:
            parsed.failure = error.problem
        except MemoryError:
            parsed.failure = Problem(DumpProblem.OUT_OF_MEMORY)
        with suppress(Unreadable):  # a reader may stop early, and the digest is of the whole
            while next(chunks, None) and parsed.size <= limits.PROFILE_BYTES:
                pass
    return parsed


def _read(content: Content, request: ParseTask, parsed: Parsed) -> None:
    if len(request.wanted_kinds) < len(kinds.KINDS) and pprof.recognizes(content.head):
        data = content.whole()
        with suppress(DecodeError, IndexError):  # reading it in full says what is wrong
            header = pprof.header(data) if len(data) <= _LARGEST_PEEK else Profile()
            if kind := _unwanted_kind(header, request):
                parsed.kind = kind
                parsed.is_output, parsed.stamp = model.is_output(header), stamp_of(header)
                return
        content = Content([data])
    reading = formats.with_kind_by_name(formats.read(content), request.kind_by_name)
    profile = reading.profile
    parsed.kind, parsed.time_nanos = reading.kind, profile.time_nanos
    parsed.is_output, parsed.stamp = model.is_output(profile), stamp_of(profile)
    parsed.spans_nodes = spans_nodes(profile, kinds.family(reading.kind))
    if request.for_table:
        parsed.table_input = _table_input(reading, request.for_output)
    others = tuple(p for p in reading.problems if p.node or p.code in UNNAMEABLE)
    parsed.doubts = tuple(p for p in reading.problems if not (p.node or p.code in UNNAMEABLE))
    parsed.reading = reading._replace(message=b"", problems=others)


def _unwanted_kind(header: Profile, request: ParseTask) -> str | None:
    """Returns a pprof file's kind if it is not wanted, or None if it must be read in full."""
    kind = kinds.kind_of(header)
    may_span = kind == "goroutine" or model.is_output(header)
    may_span = may_span and NODE_LABEL.encode() in header.string_table[:]
    # Only the samples tell mutex from block.
    if may_span or kind == "contention" or not header.sample_type:
        return None
    kind = kinds.finer_kind(kind, request.kind_by_name)
    return None if kind in request.wanted_kinds else kind


def _table_input(reading: Reading, for_output: bool) -> TableInput:
    profile, modules = reading.profile, modules_of(reading.profile)
    exact: set[int] = set()
    if any(module.elf_address is not None or not module.has_range for module in modules):
        system = {entry.id for entry, module in zip(profile.mapping, modules) if is_system(module)}
        exact = correct_signal_frames(profile, system.__contains__)
    is_changed = drop_empty_names(profile) or exact or reading.format != "pprof"
    message = b""
    if for_output:
        message = profile.SerializeToString() if is_changed else reading.message
    return TableInput(take_columns(profile), modules, len(exact), message)


def modules_of(profile: Profile) -> list[Module]:
    """Converts the profile's mappings, in order, to the `Module`s that the symbolizer takes."""
    modules = [
        Module(
            text(profile, mapping.filename),
            text(profile, mapping.build_id),
            mapping.memory_start,
            mapping.memory_limit,
            mapping.file_offset,
            elf_address,
        )
        for mapping, elf_address in zip(profile.mapping, _elf_addresses(profile))
    ]
    return join_pieces(modules)


def _elf_addresses(profile: Profile) -> list[ElfAddress | None]:
    """Returns each mapping's ELF address, from the comments that pprof_util wrote up to 0.7.

    The comments pair with the mappings by position. A merge by pprof drops and reorders both, so
    every address is None unless each comment fits its mapping's file offset and page alignment.
    """
    matches = (_SEGMENT_COMMENT.fullmatch(text(profile, index)) for index in profile.comment)
    segments = [(int(match[1], 16), int(match[2], 16)) for match in matches if match]
    if len(segments) == len(profile.mapping) and all(
        offset == mapping.file_offset and (mapping.memory_start - address) % _PAGE == 0
        for mapping, (offset, address) in zip(profile.mapping, segments)
    ):
        return [ElfAddress(address) for _, address in segments]
    return [None] * len(profile.mapping)
