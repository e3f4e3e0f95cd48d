"""Gives each profile and binary its status, by counting the frames that have names."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from symbolize_app.binary.frames import Detail
from symbolize_app.pipeline.doubts import doubt_in
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.naming import stack_shares, summed_shares
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.table import CPU_TIME, Capture, Table
from symbolize_app.symbolizer.symbolizer import Binary, Symbolized
from symbolize_app.util.problems import Problem, Status

ENOUGH_NAMED = 0.99
_MOST_BINARIES = 5
# What a location is: of the program or of a library that lowers no status, and named or not.
_NAMED, _UNNAMED, _LIBRARY_NAMED, _LIBRARY_UNNAMED = range(4)


class _Tally(NamedTuple):
    frames: list[float]  # the weight of each class of location
    unnamed_leaves: float  # the share of the samples that end in unnamed code of the program


def judge_profiles(loaded: Loaded, results: dict[int, Symbolized], hidden: HiddenFrames) -> None:
    """Sets each record's status, named share, problems and doubts."""
    table = loaded.table
    classes = bytes(_class_of(table, index) for index in range(len(table.locations)))
    is_all_named = all(each.lines for each in table.locations[loaded.first_location :])
    for record, mappings in loaded.mappings_of.items():
        record.doubts += _doubts(results[each] for each in mappings if each in results)
        record.named_share = 1.0
        if not is_all_named:
            tally = _tally(record, table, classes, hidden)
            _judge(record, tally)
            if record.status is not Status.OK:
                wanted = _UNNAMED if tally.frames[_UNNAMED] else _LIBRARY_UNNAMED
                record.problems += loaded.unnameable[record] or _why_unnamed(
                    record, table, results, wanted
                )
        if any(_lost_its_frames(table, each) for each in record.captures):
            record.status = Status.PARTIAL
            record.problems.append(Problem(ProfileProblem.FRAMES_LOST))
        is_cut = any(each.code is FormatProblem.CUT_BY_GO for each in record.problems)
        if is_cut and record.status is Status.OK:
            record.status = Status.PARTIAL


def judge_binaries(loaded: Loaded, results: dict[int, Symbolized]) -> list[BinaryRecord]:
    """Returns a record for each binary that had unnamed samples, with system libraries last."""
    mappings_of: dict[Binary, list[int]] = defaultdict(list)
    for mapping, result in results.items():
        mappings_of[result.binary].append(mapping)
    shares = None
    records = []
    for binary, mappings in mappings_of.items():
        asked = [loaded.table.locations[i] for mapping in mappings for i in loaded.asked[mapping]]
        reasons = [each.problem for each in asked if each.problem]
        doubts = [doubt for mapping in mappings for doubt in results[mapping].doubts]
        is_library = binary.system or loaded.table.mappings[mappings[0]].is_allocator
        status, detail = Status.OK, binary.detail
        if len(reasons) == len(asked):
            status, detail = Status.SKIPPED if is_library else Status.FAILED, Detail.NONE
        elif reasons:
            shares = shares or _shares_by_mapping(loaded)
            named, unnamed = (
                sum(shares[each, flag] for each in mappings) for flag in (True, False)
            )
            status = Status.OK if named >= ENOUGH_NAMED * (named + unnamed) else Status.PARTIAL
        problems = [*doubts, *binary.problems, *([] if status is Status.OK else reasons)]
        records.append(
            BinaryRecord(
                binary.build_id,
                binary.name,
                status,
                binary.engine,
                detail,
                binary.source,
                binary.bytes_downloaded,
                _distinct(problems),
                is_library,
            )
        )
    return sorted(records, key=lambda record: record.system)


def _class_of(table: Table, index: int) -> int:
    location = table.locations[index]
    mapping = table.mappings[location.mapping]
    if mapping.is_system or mapping.is_allocator:
        return _LIBRARY_NAMED if location.lines else _LIBRARY_UNNAMED
    return _NAMED if location.lines else _UNNAMED


def _tally(record: ProfileRecord, table: Table, classes: bytes, hidden: HiddenFrames) -> _Tally:
    frames, unnamed_leaves = [0.0] * 4, 0.0
    for capture in record.captures:
        shares = stack_shares(capture)
        with_unnamed = []
        for stack, share in shares.items():
            found = bytes(map(classes.__getitem__, table.stacks[stack]))
            for each in range(4):
                frames[each] += share * found.count(each)
            if _UNNAMED in found:
                with_unnamed.append(stack)
        (visible,) = hidden.cut([replace(capture, stacks=with_unnamed)])
        for stack, cut in zip(with_unnamed, visible.stacks):
            if _class_of(table, table.stacks[cut][0]) == _UNNAMED:
                unnamed_leaves += shares[stack]
    return _Tally(frames, unnamed_leaves / (len(record.captures) or 1))


def _judge(record: ProfileRecord, tally: _Tally) -> None:
    named, unnamed, library_named, library_unnamed = tally.frames
    if not (unnamed or library_unnamed):
        return
    record.named_share = round((named + library_named) / sum(tally.frames), 12)
    is_enough = named >= ENOUGH_NAMED * (named + unnamed)
    if record.named_share and is_enough and tally.unnamed_leaves <= 1 - ENOUGH_NAMED:
        return
    # An .mzfg file is worth converting even bare, as pprof cannot read it.
    is_mzfg = record.captures[0].format == "mzfg"
    record.status = Status.PARTIAL if named or is_mzfg else Status.FAILED


def _why_unnamed(
    record: ProfileRecord, table: Table, results: dict[int, Symbolized], wanted: int
) -> list[Problem]:
    """Returns a problem for each binary and reason, ordered by their unnamed frames."""
    counts = Counter[int]()
    for stack in {stack for capture in record.captures for stack in capture.stacks}:
        counts.update(table.stacks[stack])
    reasons = Counter[tuple[str, Problem]]()
    for index, count in counts.items():
        location = table.locations[index]
        if location.problem and _class_of(table, index) == wanted:
            reasons[results[location.mapping].binary.name, location.problem] += count
    problems = [
        Problem(ProfileProblem.UNNAMED_IN_BINARY, details={"binary": name}, causes=(reason,))
        for (name, reason), _ in reasons.most_common()
    ]
    if more := len(problems[_MOST_BINARIES:]):
        problems[_MOST_BINARIES:] = [Problem(ProfileProblem.MORE_BINARIES, details={"count": more})]
    return problems


def _doubts(results: Iterable[Symbolized]) -> list[Problem]:
    return _distinct(doubt_in(each.binary.name, doubt) for each in results for doubt in each.doubts)


def _lost_its_frames(table: Table, capture: Capture) -> bool:
    """pprof-rs names frames as it writes, and drops those that it finds no name for."""
    is_from_pprof_rs = capture.kind == "cpu" and not table.mappings[capture.program].path
    keys = {label.key for each in set(capture.labels) for label in table.label_sets[each]}
    if not (is_from_pprof_rs and keys == {"thread"} and CPU_TIME in capture.values):
        return False
    locations = map(table.locations.__getitem__, table.stacks.locations_in(capture.stacks))
    functions = {line.function for each in locations for line in each.lines}
    return not any("::" in each.name or each.filename.endswith(".rs") for each in functions)


def _shares_by_mapping(loaded: Loaded) -> dict[tuple[int, bool], float]:
    """Returns the weight of each mapping's named frames, and of its unnamed ones."""
    weights = [0.0] * len(loaded.table.locations)
    for stack, share in summed_shares(loaded).items():
        for location in loaded.table.stacks[stack]:
            weights[location] += share
    shares: dict[tuple[int, bool], float] = defaultdict(float)
    for (lines, mapping, *_), weight in zip(loaded.table.locations, weights):
        shares[mapping, bool(lines)] += weight
    return shares


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """Drops repeats, first by identity, since many addresses share one slow-to-hash object."""
    return list(dict.fromkeys({id(each): each for each in problems}.values()))
