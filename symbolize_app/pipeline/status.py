"""Gives each profile and binary its status, by counting the frames that have names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from symbolize_app.binary.frames import Detail
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.naming import stack_shares, summed_shares
from symbolize_app.pipeline.problems import ProfileProblem, doubt_in
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.table import CPU_TIME, Capture, Table
from symbolize_app.symbolizer.symbolizer import Symbolized
from symbolize_app.util.ordering import grouped, sums_by_key
from symbolize_app.util.problems import Problem, Status

ENOUGH_NAMED = 0.99
_MOST_BINARIES = 5
# A location is named or not, and in the program or in a system library, which lowers no status.
_NAMED, _UNNAMED, _LIBRARY_NAMED, _LIBRARY_UNNAMED = range(4)


def judge_profiles(loaded: Loaded, results: dict[int, Symbolized], hidden: HiddenFrames) -> None:
    """Sets each profile's status and share of named frames, and notes missing or unsure names."""
    table = loaded.table
    classes = bytes(_class_of(table, index) for index in range(len(table.locations)))
    is_all_named = all(location.lines for location in table.locations[loaded.first_location :])
    for record, mappings in loaded.mappings_of.items():
        own = [results[mapping] for mapping in mappings if mapping in results]
        record.doubts += _distinct(doubt_in(r.binary.name, why) for r in own for why in r.doubts)
        record.named_share = 1.0
        if not is_all_named:
            lacking = _judge(record, table, classes, hidden)
            if record.status is not Status.OK:
                record.problems += record.unnameable or _why_unnamed(
                    record, table, results, lacking
                )
        if any(_lost_its_frames(table, capture) for capture in record.captures):
            record.status = Status.PARTIAL
            record.problems.append(Problem(ProfileProblem.FRAMES_LOST))
        is_cut = any(problem.code is FormatProblem.CUT_BY_GO for problem in record.problems)
        if is_cut and record.status is Status.OK:
            record.status = Status.PARTIAL


def judge_binaries(loaded: Loaded, results: dict[int, Symbolized]) -> list[BinaryRecord]:
    """Returns a record for each binary whose addresses came unnamed, with system libraries last."""
    mappings_of = grouped(results, lambda mapping: results[mapping].binary)
    shares = None
    records = []
    for binary, mappings in mappings_of.items():
        asked = [loaded.table.locations[i] for mapping in mappings for i in loaded.asked[mapping]]
        reasons = [location.problem for location in asked if location.problem]
        doubts = [doubt for mapping in mappings for doubt in results[mapping].doubts]
        is_library = binary.system or loaded.table.mappings[mappings[0]].is_allocator
        status, detail = Status.OK, binary.detail
        if len(reasons) == len(asked):
            status, detail = Status.SKIPPED if is_library else Status.FAILED, Detail.NONE
        elif reasons:
            shares = shares or _shares_by_mapping(loaded)
            named = sum(shares[mapping, True] for mapping in mappings)
            unnamed = sum(shares[mapping, False] for mapping in mappings)
            status = Status.OK if named >= ENOUGH_NAMED * (named + unnamed) else Status.PARTIAL
        problems = [*doubts, *binary.problems, *([] if status is Status.OK else reasons)]
        record = BinaryRecord(
            binary.build_id,
            binary.name,
            status,
            binary.engine,
            detail,
            binary.source,
            binary.bytes_downloaded,
            _distinct(problems),
            system=is_library,
        )
        records.append(record)
    return sorted(records, key=lambda record: record.system)


def _class_of(table: Table, index: int) -> int:
    location = table.locations[index]
    mapping = table.mappings[location.mapping]
    if mapping.is_system or mapping.is_allocator:
        return _LIBRARY_NAMED if location.lines else _LIBRARY_UNNAMED
    return _NAMED if location.lines else _UNNAMED


def _judge(record: ProfileRecord, table: Table, classes: bytes, hidden: HiddenFrames) -> int:
    """Sets a profile's status. Returns the class to explain: `_UNNAMED` or `_LIBRARY_UNNAMED`."""
    weights = [0.0] * 4  # of each class's frames
    unnamed_leaves = 0.0  # the share of the samples that end in unnamed code of the program
    for capture in record.captures:
        shares = stack_shares(capture)
        with_unnamed = []
        for stack, share in shares.items():
            found = bytes(map(classes.__getitem__, table.stacks[stack]))
            for number in range(4):
                weights[number] += share * found.count(number)
            if _UNNAMED in found:
                with_unnamed.append(stack)
        (visible,) = hidden.cut([replace(capture, stacks=with_unnamed)])
        for stack, cut in zip(with_unnamed, visible.stacks):
            if _class_of(table, table.stacks[cut][0]) == _UNNAMED:
                unnamed_leaves += shares[stack] / len(record.captures)
    named, unnamed, library_named, library_unnamed = weights
    if unnamed or library_unnamed:
        record.named_share = round((named + library_named) / sum(weights), 12)
        is_enough = named >= ENOUGH_NAMED * (named + unnamed)
        if not (record.named_share and is_enough and unnamed_leaves <= 1 - ENOUGH_NAMED):
            # An .mzfg file is worth converting even bare, as pprof cannot read it.
            is_mzfg = record.captures[0].format == "mzfg"
            record.status = Status.PARTIAL if named or is_mzfg else Status.FAILED
    return _UNNAMED if unnamed else _LIBRARY_UNNAMED


def _why_unnamed(
    record: ProfileRecord, table: Table, results: dict[int, Symbolized], wanted: int
) -> list[Problem]:
    """Returns why frames of the class `wanted`, such as `_UNNAMED`, lack names, commonest first."""
    counts = Counter[int]()
    for stack in {stack for capture in record.captures for stack in capture.stacks}:
        counts.update(table.stacks[stack])
    reasons = Counter[tuple[str, Problem]]()
    for index, count in counts.items():
        location = table.locations[index]
        if location.problem and _class_of(table, index) == wanted:
            reasons[results[location.mapping].binary.name, location.problem] += count
    problems = [
        Problem.of(ProfileProblem.UNNAMED_IN_BINARY, reason, binary=name)
        for (name, reason), _ in reasons.most_common()
    ]
    if more := len(problems[_MOST_BINARIES:]):
        problems[_MOST_BINARIES:] = [Problem.of(ProfileProblem.MORE_BINARIES, count=more)]
    return problems


def _lost_its_frames(table: Table, capture: Capture) -> bool:
    """Tells whether pprof-rs dropped the program's frames, as it does with any it cannot name."""
    is_from_pprof_rs = capture.kind == "cpu" and not table.mappings[capture.program].path
    keys = {label.key for index in set(capture.labels) for label in table.label_sets[index]}
    if not (is_from_pprof_rs and keys == {"thread"} and CPU_TIME in capture.values):
        return False
    locations = map(table.locations.__getitem__, table.stacks.locations_in(capture.stacks))
    functions = {line.function for location in locations for line in location.lines}
    return not any("::" in found.name or found.filename.endswith(".rs") for found in functions)


def _shares_by_mapping(loaded: Loaded) -> dict[tuple[int, bool], float]:
    """Returns a weight for each mapping's named and unnamed frames. Only their ratio matters."""
    weights = [0.0] * len(loaded.table.locations)
    for stack, share in summed_shares(loaded).items():
        for location in loaded.table.stacks[stack]:
            weights[location] += share
    keys = ((location.mapping, bool(location.lines)) for location in loaded.table.locations)
    return sums_by_key(zip(keys, weights))


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """Drops repeats, first by identity, since many addresses share one slow-to-hash object."""
    return list(dict.fromkeys({id(problem): problem for problem in problems}.values()))
