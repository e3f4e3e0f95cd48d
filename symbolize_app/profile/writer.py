"""The pprof writer: the table's captures as a profile, or an input with the table's frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, count, filterfalse

from symbolize_app.binary.frames import Detail
from symbolize_app.profile.encoding import (
    LOCATION,
    SAMPLE,
    STRING,
    FunctionTable,
    Piece,
    PprofFile,
    field,
    record,
    varint,
)
from symbolize_app.profile.formats import columns
from symbolize_app.profile.model import OUTPUT_MARK, Profile, Sample, Strings
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.table import NO_MAPPING, Capture, Labels, SampleType, Table
from symbolize_app.util.errors import SymbolizeError

_INT64 = range(-(1 << 63), 1 << 63)
_WORTH_SHARING = 1000  # locations
# pprof_util pairs these comments with its mappings by position, and we write other mappings.
_MAPPING_COMMENT = "executableInfo="


class Writer:
    def __init__(self, table: Table, shares_functions: bool = False) -> None:
        """With `shares_functions`, each large profile that has most of the table's locations lists
        all of its functions. They are most of a file, and are then encoded and deflated once.
        """
        self._table = table
        self._shared_count = len(table.locations) if shares_functions else 0
        self._detail_at = cache(partial(_detail_at, table))

    def merge(
        self, captures: Sequence[Capture], default: SampleType, comments: Sequence[str] = ()
    ) -> PprofFile:
        """One profile with every sample type that the captures share, `default` among them.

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
        ids = dict(zip(used, map(varint, count(1))))  # with no gaps, as Parca refuses them
        samples = [self._samples(strings, each, types, ids) for each in captures]
        mapping_ids = self._write_mappings(profile, strings, used, {e.program for e in captures})
        unnamed = [
            b"\x08" + key + field(b"\x10", mapping_ids[mapping]) + field(b"\x18", address)
            for key, (_, mapping, address, *_) in zip(
                ids.values(), map(table.locations.__getitem__, ids)
            )
        ]
        self._set_flags(profile, list(mapping_ids)[1:], used)
        inputs = tuple(dict.fromkeys(capture.sha256 for capture in captures if capture.sha256))
        return self._finish(profile, samples, unnamed, used, Stamp(inputs))

    def with_frames(
        self, profile: Profile, mappings: Sequence[int], locations: Sequence[int], stamp: Stamp
    ) -> PprofFile:
        """All that the message holds, and the frames of the locations that it has no name for.

        The two lists have the table's index for each of its own. The message is used up.
        """
        wanted: list[int | None] = list(locations)
        for position in _named_positions(profile):
            wanted[position] = None
        for entry, index in zip(profile.location if profile.function else (), wanted):
            if index is not None:
                entry.ClearField("line")  # pprof leaves a nameless one where it found nothing
        self._set_flags(profile, mappings, [each for each in wanted if each is not None])
        records = columns.location_records(profile.SerializeToString())
        profile.ClearField("location")
        return self._finish(profile, [], records, wanted, stamp)

    def _finish(
        self,
        profile: Profile,
        samples: list[bytes],
        records: Sequence[bytes],
        locations: Sequence[int | None],
        stamp: Stamp,
    ) -> PprofFile:
        """Adds the location records, each with the frames of the table's location, if any."""
        functions = self._functions_for(profile, [each for each in locations if each is not None])
        gained = functions.fields
        named = [
            record(LOCATION, own if index is None else own + gained[index])
            for own, index in zip(records, locations)
        ]
        own_part = Piece(b"".join([profile.SerializeToString(), *samples, *named]))
        end = Piece(record(STRING, stamp.to_bytes()) + record(STRING, OUTPUT_MARK))
        return PprofFile(
            [own_part, functions.functions(len(profile.string_table)), functions.strings, end]
        )

    def _functions_for(self, profile: Profile, locations: list[int]) -> FunctionTable:
        is_most = _WORTH_SHARING <= self._shared_count <= 2 * len(locations)
        if is_most and not profile.function and max(locations) < self._shared_count:
            return self._all_functions
        taken = {function.id for function in profile.function}
        own = ((index, self._table.locations[index]) for index in dict.fromkeys(locations))
        return FunctionTable(own, filterfalse(taken.__contains__, count(1)))

    @cached_property
    def _all_functions(self) -> FunctionTable:
        return FunctionTable(enumerate(self._table.locations[: self._shared_count]), count(1))

    def _set_flags(self, profile: Profile, mappings: Sequence[int], locations: list[int]) -> None:
        details = set(map(self._detail_at, locations))
        for entry, index in zip(profile.mapping, mappings):
            if (index, Detail.NAMES) in details:
                entry.has_functions = True
            if (index, Detail.INLINES) in details:
                entry.has_functions = True
                entry.has_filenames = entry.has_line_numbers = entry.has_inline_frames = True

    def _samples(
        self, strings: Strings, capture: Capture, types: list[SampleType], ids: dict[int, bytes]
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
        label_sets, stacks, id_of = self._table.label_sets, self._table.stacks, ids.__getitem__
        encoded = {e: _encode_labels(strings, label_sets[e]) for e in dict.fromkeys(capture.labels)}
        return b"".join(
            [
                record(
                    SAMPLE,
                    record(b"\x0a", b"".join(map(id_of, stacks[stack])))
                    + record(b"\x12", b"".join(map(varint, row)))
                    + encoded[labels],
                )
                for (stack, labels), row in added.items()
            ]
        )

    def _write_mappings(
        self, profile: Profile, strings: Strings, locations: list[int], programs: set[int]
    ) -> dict[int, int]:
        """The ID of each of the table's mappings that is in use."""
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


def _detail_at(table: Table, index: int) -> tuple[int, Detail]:
    """A location's mapping, and how much its frames tell."""
    return table.locations[index].mapping, table.locations[index].detail


def _named_positions(profile: Profile) -> Iterator[int]:
    """Where in `profile.location` there is a name. No `has_functions` flag is believed."""
    if not profile.function:
        return
    blank = {index for index, raw in enumerate(profile.string_table[:]) if raw in (b"", b"??")}
    nameless = {f.id for f in profile.function if f.name in blank and f.system_name in blank}
    for position, location in enumerate(profile.location):
        lines = location.line
        if lines and (not nameless or any(line.function_id not in nameless for line in lines)):
            yield position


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
