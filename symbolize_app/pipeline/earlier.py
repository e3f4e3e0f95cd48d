"""The outputs of an earlier run: names for when the debug info is gone, and what they hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from symbolize_app.binary.frames import Detail
from symbolize_app.dump.members import Member
from symbolize_app.pipeline import doubts
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile, text
from symbolize_app.profile.reader import MappingMove, TableReader
from symbolize_app.profile.table import Location, Table
from symbolize_app.symbolizer.problems import Reason
from symbolize_app.symbolizer.symbolizer import Symbolized
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.problems import Problem


def take_missing_frames(loaded: Loaded, results: dict[int, Symbolized]) -> None:
    """Only where no debug file was found. A name that was refused on evidence stays refused."""
    locations = loaded.table.locations
    lacking = {
        mapping
        for mapping, result in results.items()
        if not result.binary.system and any(map(_lacks_debug_file, result.frames))
    }
    taken: dict[int, list[Problem]] = {}  # by mapping, the doubts that the outputs state
    for record, mappings in loaded.mappings_of.items():
        if not lacking.isdisjoint(mappings):
            frames, comments = _frames_of_output(record)
            for index, old in frames.items():
                _, mapping, address, _, problem = locations[index]
                if _lacks_debug_file(problem):
                    locations[index] = Location(old.lines, mapping, address, old.is_folded)
                    if mapping not in taken:
                        stated = doubts.from_comments(comments, [results[mapping].binary.name])
                        taken[mapping] = [doubt for _, doubt in stated]
    for mapping, earlier_doubts in taken.items():
        result = results[mapping]
        doubt = Problem(ProfileProblem.FROM_EARLIER_OUTPUT)
        results[mapping] = result._replace(doubts=(*result.doubts, *earlier_doubts, doubt))
        lines = (line for index in loaded.asked[mapping] for line in locations[index].lines)
        result.binary.detail = Detail.INLINES if any(e.line for e in lines) else Detail.NAMES
        result.binary.source = "an earlier run's outputs"


def outdated_outputs(run: Run) -> Iterator[Path]:
    """Those of an older input, where today's could not be named and so did not replace them."""
    for record in run.profiles:
        entry = record.entry
        if not (entry and entry.earlier_output) or record.output:
            continue
        if record.message:
            is_outdated = not _is_of(record.message.load()[0], entry.earlier_output)
        else:  # the input is unreadable. An output beside it is never read instead, so it can stay
            is_outdated = (
                not entry.member.file or entry.member.file.parent != entry.output_file.parent
            )
        if is_outdated and entry.earlier_output.file == entry.output_file:
            yield entry.output_file


def _is_of(profile: Profile, output: Member) -> bool:
    """By the weights alone, as older versions left pprof-rs's stacks uncorrected."""
    with suppress(SymbolizeError):
        old = formats.read(formats.Content(output.chunks())).profile
        return [each.value for each in old.sample] == [each.value for each in profile.sample]
    return True


def output_of(profile: Profile, output: Member) -> Profile | None:
    """The file's content, if it is this very profile with or without names."""
    with suppress(SymbolizeError):
        old = formats.read(formats.Content(output.chunks())).profile
        if old.sample == profile.sample and _addresses(old) == _addresses(profile):
            return old
    return None


def _lacks_debug_file(found: object) -> bool:
    return isinstance(found, Problem) and found.code is Reason.NO_DEBUG_INFO


def _frames_of_output(record: ProfileRecord) -> tuple[dict[int, Location], Sequence[str]]:
    """Its named locations by their index in the table, and its comments."""
    if not (record.entry and record.entry.earlier_output and record.message):
        return {}, ()
    profile, indexes = record.message.load()
    old = output_of(profile, record.entry.earlier_output)
    if old is None:
        return {}, ()
    scratch = Table()
    capture, found = TableReader(scratch).add(old, [MappingMove()] * len(old.mapping))
    pairs = zip(indexes, map(scratch.locations.__getitem__, found))
    return {index: location for index, location in pairs if location.lines}, capture.comments


def _addresses(profile: Profile) -> tuple[object, ...]:
    return (
        [(each.id, each.memory_start, text(profile, each.build_id)) for each in profile.mapping],
        [(each.id, each.mapping_id, each.address) for each in profile.location],
    )
