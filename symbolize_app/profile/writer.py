"""Writes pprof files: the table's captures as one profile, or an input with its frames.

The wire format is written directly, as protobuf's Python API is five times too slow for it.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count, filterfalse, repeat
from operator import add
from typing import NamedTuple

from symbolize_app.binary.frames import Detail, Function
from symbolize_app.profile import profile_pb2
from symbolize_app.profile.model import INT64, OUTPUT_MARK, Profile, Sample, Strings
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.table import NO_MAPPING, Capture, Location, SampleType, Table
from symbolize_app.profile.wire import field, record, varint, view
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.utf8 import encode

_SAMPLE, _LOCATION, _FUNCTION, _STRING = b"\x12", b"\x22", b"\x2a", b"\x32"  # tags in Profile
_LINE, _IS_FOLDED = b"\x22", b"\x28\x01"  # in Location
_GZIP_HEADER, _LAST_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x03\0"
_WORTH_SHARING = 1000  # locations
# pprof_util pairs these comments with its mappings by position, and we write other mappings.
_MAPPING_COMMENT = "executableInfo="
# These are appended to a mapping's record, where a field's last value counts. They set
# has_functions, and for inlined calls has_filenames, has_line_numbers and has_inline_frames too.
_FLAGS = {Detail.NAMES: b"\x38\x01", Detail.INLINES: b"\x38\x01\x40\x01\x48\x01\x50\x01"}


class Piece:
    """Holds part of a serialized profile, and compresses it once for all files that contain it.

    For 16 pods of a large C++ server, that saves 0.4 s of the 0.5 s that deflating each file takes.
    """

    def __init__(self, data: bytes, level: int = 1) -> None:
        self.data, self._level = data, level

    @cached_property
    def deflated(self) -> bytes:
        """Returns deflate blocks that need no earlier data, so that any pieces can be joined."""
        deflater = zlib.compressobj(self._level, wbits=-zlib.MAX_WBITS)
        return deflater.compress(self.data) + deflater.flush(zlib.Z_SYNC_FLUSH)


class PprofFile(list[Piece]):
    def gzipped(self) -> bytes:
        """Joins the pieces into one gzip member. Equal profiles give equal bytes."""
        checksum = size = 0
        for piece in self:
            checksum, size = zlib.crc32(piece.data, checksum), size + len(piece.data)
        trailer = struct.pack("<II", checksum, size & 0xFFFFFFFF)
        blocks = [piece.deflated for piece in self]
        return b"".join([_GZIP_HEADER, *blocks, _LAST_BLOCK, trailer])


class _FunctionTable:
    """Encodes the functions and strings of some locations, to be appended to a message."""

    def __init__(self, locations: Iterable[tuple[int, Location]], ids: Iterator[int]) -> None:
        """Takes the locations with their indexes, and the function IDs that are still free."""
        self._ids: dict[Function, bytes] = {}
        self._records: dict[int, Piece] = {}
        self.fields: dict[int, bytes] = {}  # what each location's record gains
        known = self._ids
        for index, location in locations:
            fields = _IS_FOLDED * location.is_folded
            for function, line, column in location.lines:
                key = known.get(function) or known.setdefault(function, b"\x08" + varint(next(ids)))
                fields += record(_LINE, key + _line_fields(line, column))
            self.fields[index] = fields
        self._texts = list(dict.fromkeys(text for entry in known for text in entry[:3] if text))

    @cached_property
    def strings(self) -> Piece:
        return Piece(_records(_STRING, map(encode, self._texts)), level=3)

    def functions(self, first_string: int) -> Piece:
        """Encodes the functions, whose names start at `first_string` in the string table."""
        if first_string not in self._records:
            index = {text: varint(number) for number, text in enumerate(self._texts, first_string)}
            index[""] = b"\0"
            contents = (
                b"%b\x10%b\x18%b\x20%b%b"
                % (key, index[name], index[system_name], index[file], field(b"\x28", start))
                for (name, system_name, file, start), key in self._ids.items()
            )
            self._records = {first_string: Piece(_records(_FUNCTION, contents))}
        return self._records[first_string]


def _records(tag: bytes, contents: Iterable[bytes]) -> bytes:
    return b"".join([record(tag, content) for content in contents])


@lru_cache(maxsize=1 << 14)
def _line_fields(line: int, column: int) -> bytes:
    return field(b"\x10", line) + field(b"\x18", column)


class Draft(NamedTuple):
    """Holds a serialized profile whose addresses still lack their function names and lines."""

    message: bytes
    mappings: Sequence[int]  # the table's index of each mapping in the message
    locations: Sequence[int]  # the table's index of each location in the message
    stamp: Stamp
    comments: Sequence[str] = ()  # to add


class FrameAdder:
    """Adds function names and lines to serialized profiles. It is small, to send to a worker."""

    def __init__(self, locations: Mapping[int, Location], shares_functions: bool) -> None:
        """Takes the symbolized locations to add to profiles, by their index in the sample table.

        With `shares_functions`, every large profile gets the same complete table of functions.
        That table is most of a file, and is then encoded and compressed only once.
        """
        self._locations = locations
        self._shares = shares_functions and len(locations) >= _WORTH_SHARING
        self._details = {index: (at.mapping, at.detail) for index, at in locations.items()}

    def gzipped(self, draft: Draft) -> bytes:
        return self.finished(draft).gzipped()

    def finished(self, draft: Draft) -> PprofFile:
        end = Piece(_records(_STRING, [draft.stamp.to_bytes(), OUTPUT_MARK]))
        gaining = dict.fromkeys(filter(self._locations.__contains__, draft.locations))
        if not (gaining or draft.comments):
            return PprofFile([Piece(draft.message), end])

        # The records stay encoded, and those that the view does not name are carried along.
        outline = view(Profile="mapping location function string_table comment")()
        outline.ParseFromString(draft.message)
        functions = self._functions_for(gaining, outline.function)
        details = dict(sorted(set(map(self._details.__getitem__, gaining))))  # the best per mapping
        flags = [_FLAGS.get(details.get(mapping, Detail.NONE), b"") for mapping in draft.mappings]
        frames = map(functions.fields.get, draft.locations, repeat(b""))
        for records, additions in ((outline.mapping, flags), (outline.location, frames)):
            longer = list(map(add, records[:], additions))
            del records[:]
            records.extend(longer)
        stated = {outline.string_table[index] for index in outline.comment}
        for comment in filterfalse(stated.__contains__, map(encode, dict.fromkeys(draft.comments))):
            outline.comment.append(len(outline.string_table))
            outline.string_table.append(comment)
        own, first_string = Piece(outline.SerializeToString()), len(outline.string_table)
        return PprofFile([own, functions.functions(first_string), functions.strings, end])

    def _functions_for(self, gaining: Collection[int], present: Sequence[bytes]) -> _FunctionTable:
        """Encodes these locations' functions, with IDs that the `present` functions do not use."""
        if self._shares and not present and 2 * len(gaining) >= len(self._locations):
            return self._all_functions
        taken = {profile_pb2.Function.FromString(function).id for function in present}
        own = ((index, self._locations[index]) for index in gaining)
        return _FunctionTable(own, filterfalse(taken.__contains__, count(1)))

    @cached_property
    def _all_functions(self) -> _FunctionTable:
        return _FunctionTable(self._locations.items(), count(1))


class Writer:
    """Writes a table's profiles as pprof files. Create it after the table has all its locations."""

    def __init__(self, table: Table, shares_functions: bool = False) -> None:
        self._table = table
        self._adder = FrameAdder(dict(enumerate(table.locations)), shares_functions)

    def merge(
        self, captures: Sequence[Capture], default: SampleType, comments: Sequence[str] = ()
    ) -> PprofFile:
        """Joins the captures into one profile, with the sample types that all of them have.

        Raises `SymbolizeError` for a weight past 64 bits.
        """
        table, profile = self._table, Profile()
        strings = Strings(profile)
        types = [key for key in captures[0].values if all(key in c.values for c in captures)]
        for name, unit in types:
            profile.sample_type.add(type=strings.index(name), unit=strings.index(unit))
        profile.default_sample_type = strings.index(default.name)
        _write_header(profile, strings, captures, comments)

        used = sorted(table.stacks.locations_in(chain.from_iterable(c.stacks for c in captures)))
        ids = [b""] * len(table.locations)
        for key, index in enumerate(used, 1):  # with no gaps, as Parca refuses them
            ids[index] = varint(key)
        samples = [self._samples(strings, capture, types, ids) for capture in captures]
        locations = [table.locations[index] for index in used]
        programs = {capture.program for capture in captures} - {NO_MAPPING}
        libraries = {location.mapping for location in locations} - programs - {NO_MAPPING}
        mappings = sorted(programs) + sorted(libraries)  # pprof takes the first for the program
        mapping_ids = {index: strings.add_mapping(table.mappings[index]) for index in mappings}
        contents = (
            b"\x08%b%b%b"
            % (ids[index], field(b"\x10", mapping_ids.get(mapping, 0)), field(b"\x18", address))
            for index, (_, mapping, address, _, _) in zip(used, locations)
        )
        inputs = tuple(dict.fromkeys(capture.sha256 for capture in captures if capture.sha256))
        message = b"".join([profile.SerializeToString(), *samples, _records(_LOCATION, contents)])
        return self._adder.finished(Draft(message, mappings, used, Stamp(inputs)))

    def _samples(
        self, strings: Strings, capture: Capture, types: list[SampleType], ids: list[bytes]
    ) -> bytes:
        added: dict[tuple[int, int], tuple[int, ...]] = {}
        rows = zip(*(capture.values[sample_type] for sample_type in types))
        for key, row in zip(zip(capture.stacks, capture.labels), rows):
            earlier = added.get(key)
            added[key] = tuple(map(sum, zip(earlier, row))) if earlier else row
        values = list(chain.from_iterable(added.values()))
        if values and not (min(values) in INT64 and max(values) in INT64):
            raise SymbolizeError(
                f"{capture.path} has a weight that does not fit in 64 bits; it is probably "
                "damaged, so choose the other nodes with --node"
            )
        stacks, encoded = self._table.stacks, {}
        for labels in dict.fromkeys(capture.labels):
            sample = Sample()
            strings.add_labels(sample, self._table.label_sets[labels])
            encoded[labels] = sample.SerializeToString()
        contents = (
            record(b"\x0a", b"".join([ids[index] for index in stacks[stack]]))
            + record(b"\x12", b"".join(map(varint, row)))
            + encoded[labels]
            for (stack, labels), row in added.items()
        )
        return _records(_SAMPLE, contents)


def _write_header(
    profile: Profile, strings: Strings, captures: Sequence[Capture], comments: Iterable[str]
) -> None:
    period_types = {capture.period_type for capture in captures}
    if len(period_types) == 1 and (period_type := period_types.pop()):
        profile.period_type.type = strings.index(period_type.name)
        profile.period_type.unit = strings.index(period_type.unit)
        profile.period = _or_zero(max(capture.period for capture in captures))
    if len({(capture.drop_frames, capture.keep_frames) for capture in captures}) == 1:
        profile.drop_frames = strings.index(captures[0].drop_frames)
        profile.keep_frames = strings.index(captures[0].keep_frames)
    profile.time_nanos = min(filter(None, (capture.time_nanos for capture in captures)), default=0)
    profile.duration_nanos = _or_zero(sum(capture.duration_nanos for capture in captures))
    inherited = (comment for capture in captures for comment in capture.comments)
    kept = (comment for comment in inherited if not comment.startswith(_MAPPING_COMMENT))
    profile.comment.extend(map(strings.index, dict.fromkeys([*comments, *kept])))


def _or_zero(number: int) -> int:
    return number if number in INT64 else 0
