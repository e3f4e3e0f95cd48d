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
from symbolize_app.profile.formats import columns
from symbolize_app.profile.model import OUTPUT_MARK, Profile, Sample, Strings
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.table import NO_MAPPING, Capture, Labels, Location, SampleType, Table
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.utf8 import encode

SAMPLE, LOCATION, _FUNCTION, STRING = b"\x12", b"\x22", b"\x2a", b"\x32"  # tags in Profile
_LINE, _IS_FOLDED = b"\x22", b"\x28\x01"  # in Location
_GZIP_HEADER, _LAST_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x03\0"


class Piece:
    """Holds whole records, which are deflated once for all the files that share them.

    For 16 pods of a large C++ server, that saves 0.4 s of the 0.5 s that deflating each file takes.
    """

    def __init__(self, data: bytes, level: int = 1) -> None:
        self.data, self._level = data, level

    @cached_property
    def deflated(self) -> bytes:
        """The blocks end on a byte and refer to nothing before them, so pieces can be joined."""
        deflater = zlib.compressobj(self._level, wbits=-zlib.MAX_WBITS)
        return deflater.compress(self.data) + deflater.flush(zlib.Z_SYNC_FLUSH)


class PprofFile(NamedTuple):
    pieces: Sequence[Piece]

    def message(self) -> Profile:
        return Profile.FromString(b"".join(each.data for each in self.pieces))

    def gzipped(self) -> bytes:
        """Joins the pieces into one gzip member. Equal profiles give equal bytes."""
        checksum = size = 0
        for piece in self.pieces:
            checksum, size = zlib.crc32(piece.data, checksum), size + len(piece.data)
        trailer = struct.pack("<II", checksum, size & 0xFFFFFFFF)
        return b"".join([_GZIP_HEADER, *(e.deflated for e in self.pieces), _LAST_BLOCK, trailer])


class FunctionTable:
    """Encodes the functions and strings of some locations, to be appended to a message."""

    def __init__(self, locations: Iterable[tuple[int, Location]], ids: Iterator[int]) -> None:
        """`locations` come with their indexes. `ids` are function IDs that are still free."""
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
        self._texts = list(dict.fromkeys(text for each in known for text in each[:3] if text))

    @cached_property
    def strings(self) -> Piece:
        return Piece(b"".join([record(STRING, encode(text)) for text in self._texts]), level=3)

    def functions(self, first_string: int) -> Piece:
        """Returns the function records for a message that has `first_string` strings."""
        if first_string not in self._records:
            index = {text: varint(number) for number, text in enumerate(self._texts, first_string)}
            index[""] = b"\0"
            records = [
                record(
                    _FUNCTION,
                    b"%b\x10%b\x18%b\x20%b%b"
                    % (key, index[name], index[system_name], index[file], field(b"\x28", start)),
                )
                for (name, system_name, file, start), key in self._ids.items()
            ]
            self._records = {first_string: Piece(b"".join(records))}
        return self._records[first_string]


def record(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return b"%b%c%b" % (tag, size, content) if size < 0x80 else tag + varint(size) + content


def field(tag: bytes, number: int) -> bytes:
    return tag + varint(number) if number else b""


def varint(value: int) -> bytes:
    """A negative number takes ten bytes, as protobuf's int64 does."""
    if 0 <= value < 0x4000:
        return b"%c" % value if value < 0x80 else b"%c%c" % (value & 0x7F | 0x80, value >> 7)
    value %= 1 << 64
    return b"%c%c" % (value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80) + varint(value >> 14)


@lru_cache(maxsize=1 << 14)
def _line_fields(line: int, column: int) -> bytes:
    return field(b"\x10", line) + field(b"\x18", column)


_INT64 = range(-(1 << 63), 1 << 63)
_WORTH_SHARING = 1000  # locations
# pprof_util pairs these comments with its mappings by position, and we write other mappings.
_MAPPING_COMMENT = "executableInfo="


# The `has_` fields of a mapping. They are appended to its record, where the last value counts.
_FLAGS = {
    Detail.NONE: b"",
    Detail.NAMES: Profile().mapping.add(has_functions=True).SerializeToString(),
    Detail.INLINES: Profile()
    .mapping.add(
        has_functions=True, has_filenames=True, has_line_numbers=True, has_inline_frames=True
    )
    .SerializeToString(),
}


class Draft(NamedTuple):
    """A serialized profile, with all else that its finished file needs."""

    message: bytes
    mappings: Sequence[int]  # the table's index for each of the message's
    locations: Sequence[int]  # likewise
    stamp: Stamp
    comments: Sequence[str] = ()  # to add


class FrameAdder:
    """Finishes drafts. It holds no samples, so it is quick to send to a worker process."""

    def __init__(self, locations: Mapping[int, Location], shares_functions: bool) -> None:
        """`locations` are those whose frames the drafts lack, by their index in the table.

        With `shares_functions`, a large profile that has most of them lists the functions of all.
        The functions are most of a file, and are then encoded and deflated only once.
        """
        self._locations = locations
        self._shares = shares_functions and len(locations) >= _WORTH_SHARING
        self._details = {index: (at.mapping, at.detail) for index, at in locations.items()}

    def gzipped(self, draft: Draft) -> bytes:
        return self.finished(draft).gzipped()

    def finished(self, draft: Draft) -> PprofFile:
        end = Piece(record(STRING, draft.stamp.to_bytes()) + record(STRING, OUTPUT_MARK))
        gaining = dict.fromkeys(filter(self._locations.__contains__, draft.locations))
        if not (gaining or draft.comments):
            return PprofFile([Piece(draft.message), end])

        outline = columns.outline(draft.message)
        functions = self._functions_for(gaining, draft.message if outline.function else b"")
        details = dict(sorted(set(map(self._details.__getitem__, gaining))))  # the most for each
        flags = [_FLAGS[details.get(mapping, Detail.NONE)] for mapping in draft.mappings]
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

    def _functions_for(self, gaining: Collection[int], with_functions: bytes) -> FunctionTable:
        """`with_functions` is the message if it has functions of its own, whose IDs are taken."""
        if self._shares and not with_functions and 2 * len(gaining) >= len(self._locations):
            return self._all_functions
        taken = set(columns.references(with_functions).function.id[:])
        own = ((index, self._locations[index]) for index in gaining)
        return FunctionTable(own, filterfalse(taken.__contains__, count(1)))

    @cached_property
    def _all_functions(self) -> FunctionTable:
        return FunctionTable(self._locations.items(), count(1))


class Writer:
    def __init__(self, table: Table, shares_functions: bool = False) -> None:
        self._table, self._shares_functions = table, shares_functions
        self._known = 0  # how many of the table's locations the adder has
        self._adder = FrameAdder({}, False)

    def merge(
        self, captures: Sequence[Capture], default: SampleType, comments: Sequence[str] = ()
    ) -> PprofFile:
        """Makes one profile, with `default` and each other sample type that the captures share.

        Raises `SymbolizeError` for a weight past 64 bits.
        """
        table, profile = self._table, Profile()
        strings = Strings(profile)
        types = [each for each in captures[0].values if all(each in c.values for c in captures)]
        for each in types:
            profile.sample_type.add(type=strings.index(each.name), unit=strings.index(each.unit))
        profile.default_sample_type = strings.index(default.name)
        _write_header(profile, strings, captures, comments)

        used = sorted(table.stacks.locations_in(chain.from_iterable(e.stacks for e in captures)))
        ids = [b""] * len(table.locations)
        for key, index in enumerate(used, 1):  # with no gaps, as Parca refuses them
            ids[index] = varint(key)
        samples = [self._samples(strings, each, types, ids) for each in captures]
        mapping_ids = self._write_mappings(profile, strings, used, {e.program for e in captures})
        records = [
            record(
                LOCATION,
                b"\x08"
                + ids[index]
                + field(b"\x10", mapping_ids[mapping])
                + field(b"\x18", address),
            )
            for index, (_, mapping, address, *_) in zip(
                used, map(table.locations.__getitem__, used)
            )
        ]
        inputs = tuple(dict.fromkeys(capture.sha256 for capture in captures if capture.sha256))
        if used and used[-1] >= self._known:  # hiding frames adds locations to the table
            self._known = len(table.locations)
            self._adder = FrameAdder(dict(enumerate(table.locations)), self._shares_functions)
        message = b"".join([profile.SerializeToString(), *samples, *records])
        return self._adder.finished(Draft(message, list(mapping_ids)[1:], used, Stamp(inputs)))

    def _samples(
        self, strings: Strings, capture: Capture, types: list[SampleType], ids: list[bytes]
    ) -> bytes:
        added: dict[tuple[int, int], tuple[int, ...]] = {}
        rows = zip(*(capture.values[each] for each in types))
        for key, row in zip(zip(capture.stacks, capture.labels), rows):
            earlier = added.get(key)
            added[key] = tuple(map(sum, zip(earlier, row))) if earlier else row
        values = list(chain.from_iterable(added.values()))
        if values and not (min(values) in _INT64 and max(values) in _INT64):
            raise SymbolizeError(
                f"{capture.path} has a weight that does not fit in 64 bits; it is probably "
                "damaged, so choose the other nodes with --node"
            )
        label_sets, stacks = self._table.label_sets, self._table.stacks
        encoded = {e: _encode_labels(strings, label_sets[e]) for e in dict.fromkeys(capture.labels)}
        return b"".join(
            [
                record(
                    SAMPLE,
                    record(b"\x0a", b"".join([ids[index] for index in stacks[stack]]))
                    + record(b"\x12", b"".join(map(varint, row)))
                    + encoded[labels],
                )
                for (stack, labels), row in added.items()
            ]
        )

    def _write_mappings(
        self, profile: Profile, strings: Strings, locations: list[int], programs: set[int]
    ) -> dict[int, int]:
        """Writes the table's mappings that are in use, and returns the ID of each."""
        used = {self._table.locations[index].mapping for index in locations} | programs
        # pprof takes the first mapping for the program.
        ordered = sorted(used - {NO_MAPPING}, key=lambda index: (index not in programs, index))
        for key, index in enumerate(ordered, 1):
            mapping = self._table.mappings[index]
            profile.mapping.add(
                id=key,
                memory_start=mapping.start,
                memory_limit=mapping.limit,
                file_offset=mapping.offset,
                filename=strings.index(mapping.path),
                build_id=strings.index(mapping.build_id),
            )
        return {NO_MAPPING: 0, **dict(zip(ordered, count(1)))}


def _write_header(
    profile: Profile, strings: Strings, captures: Sequence[Capture], comments: Iterable[str]
) -> None:
    period_types = {each.period_type for each in captures}
    if len(period_types) == 1 and (period_type := period_types.pop()):
        profile.period_type.type = strings.index(period_type.name)
        profile.period_type.unit = strings.index(period_type.unit)
        profile.period = _or_zero(max(each.period for each in captures))
    if len({(each.drop_frames, each.keep_frames) for each in captures}) == 1:
        profile.drop_frames = strings.index(captures[0].drop_frames)
        profile.keep_frames = strings.index(captures[0].keep_frames)
    profile.time_nanos = min((each.time_nanos for each in captures if each.time_nanos), default=0)
    profile.duration_nanos = _or_zero(sum(each.duration_nanos for each in captures))
    inherited = (comment for each in captures for comment in each.comments)
    kept = (each for each in inherited if not each.startswith(_MAPPING_COMMENT))
    profile.comment.extend(map(strings.index, dict.fromkeys([*comments, *kept])))


def _encode_labels(strings: Strings, labels: Labels) -> bytes:
    sample = Sample()
    for key, value, unit in labels:
        if isinstance(value, str):
            sample.label.add(key=strings.index(key), str=strings.index(value))
        else:
            sample.label.add(key=strings.index(key), num=value, num_unit=strings.index(unit))
    return sample.SerializeToString()


def _or_zero(number: int) -> int:
    return number if number in _INT64 else 0
