"""Writes each input again with the frames that it lacked, and deals with earlier runs' files.

Each output and report has a stamp, which lists the inputs and builds that it was made from. It is
current while those inputs are unchanged and no run has found one of those builds to be wrong. A
current file may supply names, and a run that finds fewer names leaves it in place. Any other file
is overwritten, or renamed to `*.stale` if there is no new file or the new one has fewer names.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from enum import Enum, auto
from itertools import count
from pathlib import Path

from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.binary.frames import Detail
from symbolize_app.dump import paths
from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.members import Member, Unreadable, file_member, folder_members
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.problems import ProfileProblem, doubts_as_comments, stated_doubts
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile, is_output, text
from symbolize_app.profile.reader import TableReader, take_columns
from symbolize_app.profile.stamp import Naming, Stamp, stamp_at_end
from symbolize_app.profile.table import Location, Table
from symbolize_app.profile.writer import Draft, FrameAdder
from symbolize_app.symbolizer.problems import Reason
from symbolize_app.symbolizer.symbolizer import Symbolized
from symbolize_app.util import files
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem, Status, SymbolizeError
from symbolize_app.util.progress import Progress, waiting
from symbolize_app.util.units import plural
from symbolize_app.util.utf8 import encode
from symbolize_app.util.workers import map_in_order, worker_count

_BYTES_PER_WORKER = 12 * MIB  # of messages; a worker first has to encode the functions
_LOGS = "the logs"  # a report's stamp lists all of their frames as this one binary
_REFUSALS = (Reason.ANOTHER_BUILD, Reason.NOT_A_CALL, TraceProblem.ANOTHER_BUILD)


class Fate(Enum):
    """Says what happens to the file that lies where this run would write."""

    KEEP = auto()
    REPLACE = auto()
    SET_ASIDE = auto()


def frame_adder(run: Run) -> FrameAdder:
    """Returns the object that writes the frames that this run named into an input's pprof data."""
    locations = run.table.locations
    named = {index: locations[index] for index in run.were_bare if locations[index].lines}
    return FrameAdder(named, shares_functions=True)


def draft_of(record: ProfileRecord, stamp: Stamp) -> Draft:
    assert record.message is not None, "the run was made without `for_outputs`"
    read, _, mappings, locations = record.message
    return Draft(read(), mappings, locations, stamp, doubts_as_comments(record.doubts))


def write_outputs(run: Run, inputs: Inputs, progress: Progress) -> None:
    """Writes each symbolized profile, and renames earlier runs' outdated ones to `*.stale`.

    Workers only make the bytes, so one that is killed leaves no half-written file.
    """
    together = _digest(record.sha256 for record in run.profiles)
    stamps = {
        record: Stamp((record.sha256,), record.namings, together)
        for record in run.profiles
        if record.entry and record.entry.output != record.entry.path
    }
    sizes = {r: r.message.size for r in stamps if r.is_usable and r.message}
    workers = worker_count(sum(sizes.values()) - max(sizes.values(), default=0), _BYTES_PER_WORKER)
    drafts = (draft_of(record, stamps[record]) for record in sizes)
    renamed, replaced_runs = 0, set[str]()
    with (
        waiting(progress, "writing the named profiles", len(stamps)) as advance,
        closing(map_in_order(frame_adder(run).gzipped, drafts, workers)) as contents,
    ):
        for record, stamp in stamps.items():
            data = next(contents) if record in sizes else None
            try:
                fate, old = _write_output(record, data, stamp, run)
                renamed += fate is Fate.SET_ASIDE
                if old and old.run and old.inputs != stamp.inputs:
                    replaced_runs.add(old.run)
            except OSError as error:
                if data:
                    record.status = Status.FAILED
                    record.problems = [cannot_write("its output", error)]
            advance()
    for file in _left_behind(inputs, replaced_runs):
        with suppress(OSError):
            set_aside(file)
            renamed += 1
    if renamed:
        what = plural(renamed, "output")
        progress.step(f"renamed {what} of an earlier run to *{paths.STALE_SUFFIX}")


def _write_output(
    record: ProfileRecord, data: bytes | None, stamp: Stamp, run: Run
) -> tuple[Fate, Stamp | None]:
    """Writes a profile unless the old output is better. Returns the old one's fate and stamp."""
    assert record.entry is not None
    file, fate, old = record.entry.output_file, Fate.REPLACE, None
    exists = file.is_file() and not file.is_symlink()
    is_same = exists and file.read_bytes() == data
    if exists and not is_same:
        old = _earlier_stamp(record, file_member(file, file.name), run.table)
        if old and old.inputs == stamp.inputs:
            fate = _fate_by_names(old, stamp, data is not None, run)
        elif not (old and data):
            fate = Fate.SET_ASIDE
    if fate is Fate.SET_ASIDE:
        set_aside(file)
    if data and not is_same and fate is not Fate.KEEP:
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(file, data)
    if record.is_usable:
        record.output = record.entry.output
        if fate is Fate.KEEP:
            record.problems.append(Problem(ProfileProblem.KEPT_EARLIER_OUTPUT))
    return fate, old


def cannot_write(what: str, error: OSError) -> Problem:
    code = ProfileProblem.DISK_FULL if files.is_disk_full(error) else ProfileProblem.CANNOT_WRITE
    return Problem.of(code, what=what, cause=files.cause(error))


def fate_of_report(
    old: Stamp | None, new: Stamp, has_successor: bool, run: Run, inputs: Inputs
) -> Fate:
    if old is None:
        return Fate.SET_ASIDE
    before, now = set(old.inputs), set(new.inputs)
    if before == now:
        return _fate_by_names(old, new, has_successor, run)
    if has_successor and (set(old.paths) <= set(new.paths) or before < now):
        return Fate.REPLACE
    signs_of_a_part = now < before, not inputs.is_whole
    may_stay = all(signs_of_a_part) if has_successor else any(signs_of_a_part)
    # This run read only some of the report's inputs, so the others are checked on disk.
    unread = [(path, sha256) for path, sha256 in zip(old.paths, old.inputs) if sha256 not in now]
    root = inputs.root
    if root.name == paths.PROFILES and any(path.startswith(f"{root.name}/") for path in old.paths):
        root = root.parent  # the earlier run was on the dump that holds this folder
    unchanged = (_is_unchanged(root, path, sha256) for path, sha256 in unread)
    is_current = may_stay and not _is_refuted(old, new, run) and all(unchanged)
    return Fate.KEEP if is_current else Fate.SET_ASIDE


def _fate_by_names(old: Stamp, new: Stamp, has_successor: bool, run: Run) -> Fate:
    """Decides an old output's fate by its names. `has_successor` says that there is a new file."""
    pairs = [(naming, new.builds.get(binary, Naming())) for binary, naming in old.builds.items()]
    if has_successor and not any(before.has_more_than(now) for before, now in pairs):
        return Fate.REPLACE
    gains = (now.has_more_than(old.builds.get(key, Naming())) for key, now in new.builds.items())
    is_outdone = has_successor and any(gains)
    return Fate.SET_ASIDE if is_outdone or _is_refuted(old, new, run) else Fate.KEEP


def _is_refuted(old: Stamp, new: Stamp, run: Run) -> bool:
    """Tells whether this run rejected or replaced a build that an old output's names came from."""
    for binary, before in old.builds.items():
        now = new.builds.get(binary, Naming())
        # Refusing some other build does not count, but without build IDs it may be the same one.
        is_unknown = binary == _LOGS or "" in run.refused_builds
        may_be_same = is_unknown or before.build in (now.build, *run.refused_builds)
        is_other = now.named and now.build != before.build
        if before.named and (is_other or (now.is_refused and may_be_same)):
            return True
    return False


def set_aside(file: Path) -> None:
    """Renames a file so that no command reads it unasked. Raises `OSError`."""
    for number in count(1):
        numbered = file.name if number == 1 else f"{file.name}.{number}"
        stale = file.with_name(numbered + paths.STALE_SUFFIX)
        if not os.path.lexists(stale) or filecmp.cmp(file, stale, shallow=False):
            file.replace(stale)
            return


def _left_behind(inputs: Inputs, replaced_runs: set[str]) -> Iterator[Path]:
    """Yields the outputs that an older dump left, for profiles that this dump does not have.

    An `--out` folder may serve several dumps. There, a file counts only if the run that wrote it
    also wrote an output whose input has since changed, as listed in `replaced_runs`.
    """
    ours = {entry.output_file for entry in inputs.entries if entry.output != entry.path}
    for folder, is_for_one_dump in inputs.output_folders.items():
        if is_for_one_dump or replaced_runs:
            for member in folder_members(folder, lambda problem: None):
                file = member.file
                if file and file not in ours and file.name.endswith(paths.OUTPUT_SUFFIX):
                    stamp = None if is_for_one_dump else stamp_at_end(_inflated(member))
                    if is_for_one_dump or (stamp and stamp.run in replaced_runs):
                        yield file


def note_namings(loaded: Loaded, results: Mapping[int, Symbolized]) -> None:
    """Notes in each profile's record which build named each binary, and how many addresses."""
    table = loaded.table
    details = [(location.mapping, location.detail) for location in table.locations]
    used = {}
    for mapping, result in results.items():
        asked = [table.locations[index] for index in loaded.asked[mapping]]
        build = result.binary.build_id or _digest_of(asked)
        used[mapping] = Naming(build, is_refused=_is_refused(asked))
    for record in loaded.mappings_of:
        if record.message:
            counts = Counter(map(details.__getitem__, record.message.locations))
            record.namings = _namings(table, counts, used)


def _namings(
    table: Table, counts: Mapping[tuple[int, Detail], int], used: Mapping[int, Naming]
) -> dict[str, Naming]:
    """Counts each binary's named addresses, from `counts` of locations by mapping and detail."""
    namings: dict[str, Naming] = {}
    for (mapping, detail), number in counts.items():
        if mapping in used:
            binary = f"{table.mappings[mapping].binary} {table.mappings[mapping].build_id}".strip()
            more = Naming("", number * (detail > Detail.NONE), number * (detail > Detail.NAMES))
            namings[binary] = namings.get(binary, used[mapping]).plus(more)
    return namings


def _is_refused(locations: Iterable[Location]) -> bool:
    return any(at.problem and at.problem.code in _REFUSALS for at in locations)


def _digest_of(locations: Iterable[Location]) -> str:
    """Returns a digest of the names, to identify a build without an ID, or "" if there are none."""
    names = {f"{at.address} {at.lines[-1].function.system_name}" for at in locations if at.lines}
    return _digest(names) if names else ""


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(encode("\n".join(sorted(texts)))).hexdigest()[:32]


def report_stamp(run: Run, inputs: Inputs) -> Stamp:
    digests = {record.path: record.sha256 for record in run.profiles if record.sha256}
    if run.logs.searched:
        digests.update((log.path, _sha256(log.member)) for log in inputs.logs)
    builds: dict[str, Naming] = {}
    for record in run.profiles:
        for binary, naming in record.namings.items():
            builds[binary] = builds[binary].plus(naming) if binary in builds else naming
    in_logs = run.table.stacks.locations_in(trace.stack for trace in run.logs.backtraces)
    if frames := [run.table.locations[index] for index in in_logs]:
        named = [sum(at.detail >= least for at in frames) for least in list(Detail)[1:]]
        builds[_LOGS] = Naming(_digest_of(frames), named[0], named[1], _is_refused(frames))
    return Stamp(tuple(digests.values()), builds, paths=tuple(digests))


def _is_unchanged(root: Path, path: str, sha256: str) -> bool:
    """Checks a file's digest. The path is untrusted, so one that leaves `root` is not read."""
    file = root.resolve() / files.local_name(path)
    is_inside = not paths.escapes(path) and os.path.isfile(file) and file.resolve() == file
    return is_inside and _sha256(file_member(file, path)) == sha256


def _sha256(member: Member) -> str:
    digest = hashlib.sha256()
    try:
        for chunk in member.chunks():
            digest.update(chunk)
    except Unreadable:
        return ""
    return digest.hexdigest()


def _inflated(member: Member) -> bytes:
    with suppress(SymbolizeError):
        return formats.Content(member.chunks()).whole()
    return b""


def _parsed(message: bytes) -> Profile | None:
    with suppress(SymbolizeError):
        profile = formats.read(message).profile
        return profile if is_output(profile) else None
    return None


def _earlier_stamp(record: ProfileRecord, file: Member, table: Table) -> Stamp | None:
    """Returns the inputs and builds that an earlier output was made from, or None if unknown.

    Release 0.1 wrote no stamps, so one is made up if the output has the input's samples and
    addresses. That needs build IDs for all names, since 0.1 matched binaries by file name alone.
    """
    message = _inflated(file)
    if (stamp := stamp_at_end(message)) or not (record.message and (output := _parsed(message))):
        return stamp
    profile, indexes = Profile.FromString(record.message.read()), record.message.locations
    if output.sample != profile.sample or _addresses(output) != _addresses(profile):
        return None
    mappings = [table.locations[index].mapping for index in indexes]
    # The input's own names need no build.
    bare = {mapping for mapping, entry in zip(mappings, profile.location) if not entry.line}
    asked = {mapping: Naming(table.mappings[mapping].build_id) for mapping in bare}
    counts = Counter(zip(mappings, (location.detail for location in _locations_of(output))))
    builds = _namings(table, counts, asked)
    is_confirmed = all(naming.build or not naming.named for naming in builds.values())
    return Stamp((record.sha256,), builds) if is_confirmed else None


def _addresses(profile: Profile) -> tuple[object, ...]:
    mappings = [(at.id, at.memory_start, text(profile, at.build_id)) for at in profile.mapping]
    return mappings, [(at.id, at.mapping_id, at.address) for at in profile.location]


def _locations_of(output: Profile) -> Sequence[Location]:
    table = Table()
    _, indexes = TableReader(table).add(take_columns(output))
    return [table.locations[index] for index in indexes]


def take_missing_frames(loaded: Loaded, results: dict[int, Symbolized]) -> None:
    """Names addresses that lack a debug file from an earlier run's output for the same input."""
    locations = loaded.table.locations
    lacking = {
        mapping
        for mapping, result in results.items()
        if not result.binary.system
        if any(_is_reason(frames, Reason.NO_DEBUG_INFO) for frames in result.frames)
    }
    taken: dict[int, list[Problem]] = {}  # by mapping, the doubts that the outputs state
    for record, mappings in loaded.mappings_of.items():
        member = record.entry.earlier_output if record.entry else None
        if not (member and record.message) or lacking.isdisjoint(mappings):
            continue
        stamp = _earlier_stamp(record, member, loaded.table)
        output = _parsed(_inflated(member)) if stamp and stamp.inputs == (record.sha256,) else None
        # A ticket's profile has this stamp too, but lists the locations in another order.
        read = record.message.read
        if not output or _addresses(output) != _addresses(Profile.FromString(read())):
            continue
        comments = [text(output, index) for index in output.comment]
        for index, old in zip(record.message.locations, _locations_of(output)):
            _, mapping, address, _, problem = locations[index]
            if old.lines and _is_reason(problem, Reason.NO_DEBUG_INFO):
                locations[index] = Location(old.lines, mapping, address, old.is_folded)
                if mapping not in taken:
                    stated = stated_doubts(comments, [results[mapping].binary.name])
                    taken[mapping] = [doubt for _, doubt in stated]
    for mapping, earlier_doubts in taken.items():
        result = results[mapping]
        doubt = Problem(ProfileProblem.FROM_EARLIER_OUTPUT)
        results[mapping] = result._replace(doubts=(*result.doubts, *earlier_doubts, doubt))
        result.binary.detail = max(locations[index].detail for index in loaded.asked[mapping])
        result.binary.source = "an earlier run's outputs"


def _is_reason(found: object, reason: Reason) -> bool:
    return isinstance(found, Problem) and found.code is reason
