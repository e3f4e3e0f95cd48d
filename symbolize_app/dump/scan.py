"""Reading each of a dump's files once: its profile, or why it has none."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

from symbolize_app.dump import paths
from symbolize_app.dump.discover import Entry, Inputs
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.dump.members import Member, Unreadable
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile import formats, kinds, model
from symbolize_app.profile.formats import Content, Reading
from symbolize_app.profile.formats.problems import UNNAMEABLE, FormatProblem, as_problem
from symbolize_app.profile.formats.reading import FormatError
from symbolize_app.profile.nodes import ALL_NODES, spans_nodes
from symbolize_app.profile.stamp import Stamp, stamp_of
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.units import plural
from symbolize_app.util.workers import one_ahead

_BYTES_AHEAD = 32 * limits.MIB
_BATCH_BYTES, _FILES_PER_BATCH = 1 << 16, 32
# A file that was only found, and that we chose not to open. It is no failure.
_PASSED_OVER = {
    *(DumpProblem.LINK, DumpProblem.NOT_A_FILE, DumpProblem.LEADS_OUTSIDE, DumpProblem.ZIP_METHOD),
    *(DumpProblem.FROM_OLDER_DUMP, DumpProblem.MAY_BE_DERIVED),
}


@dataclass
class ScannedFile:
    """Each problem has this file's kind and path, and its node unless it spans nodes."""

    entry: Entry
    node: str  # `ALL_NODES` for a profile that spans nodes
    kind: str | None  # one of `kinds.KINDS`; None where neither content nor name tells
    status: Status = Status.OK  # OK if it was read, even with no samples; else FAILED or SKIPPED
    problems: list[Problem] = field(default_factory=list)  # why not, or doubts of its numbers
    is_snapshot: bool = False  # these three are as in `Placement`
    time_nanos: int = 0  # from its path, else from the profile
    sequence: tuple[int, ...] = ()
    is_output: bool = False  # written by symbolize
    stamp: Stamp | None = None  # an output's, unless it was redacted or is an older release's
    size: int = 0
    sha256: str = ""
    listed_binaries: tuple[ListedBinary, ...] = ()  # the manifest's that hold for this very file

    @property
    def input_sha256(self) -> str:
        """The file's SHA-256, or that of the input which this output stands in for."""
        is_stand_in = self.entry.path == self.entry.output
        if is_stand_in and self.stamp and len(self.stamp.inputs) == 1:
            return self.stamp.inputs[0]
        return self.sha256

    def add(self, problem: Problem, status: Status | None = None) -> None:
        node = None if self.node == ALL_NODES else self.node
        self.problems.append(problem.about(node, self.kind, self.entry.path))
        self.status = status or self.status


Scanned = tuple[ScannedFile, "Reading | None"]


def scan(inputs: Inputs) -> Iterator[Scanned]:
    """Yields each file that is worth a row: inputs, outputs that stand in, then what is gone.

    There is a reading where the status is OK. Its `problems` are those that are not the file's:
    the nodes that a cluster-wide file lacks, and why bare addresses can never be named.
    """
    dumps: defaultdict[str, _Present] = defaultdict(_Present)
    left = [entry for entry in inputs.entries if _is_left_by_a_run(entry)]
    copies = []
    for file, reading in _read_all([e for e in inputs.entries if not _is_left_by_a_run(e)]):
        if file.is_output and not file.entry.listed:
            copies.append((file, reading))
        elif _is_worth_a_row(file):
            dumps[file.entry.dump].add(file)
            yield file, reading

    gone = {entry.output: entry for entry in inputs.unseen}
    stale = []
    for entry, scanned in _stand_ins(left, inputs, set(dumps)):
        if scanned:
            gone.pop(entry.path, None)
            dumps[entry.dump].add(scanned[0])
            yield scanned
        elif not entry.is_in_inner_archive:  # a ticket that was saved in the dump
            stale.append(entry)

    for file, reading in copies:
        entry, present = file.entry, dumps[file.entry.dump]
        made_from = file.stamp.inputs if file.stamp else ()
        is_single = len(made_from) == 1 and file.node != ALL_NODES
        has_input = not present.digests.isdisjoint(made_from)
        if entry.named and is_single and has_input:
            file.node = ALL_NODES  # so that it is no absent node
            file.add(Problem(DumpProblem.ALREADY_OUTPUT), Status.SKIPPED)
            yield file, None
        elif entry.named or not (has_input or (file.kind in present.kinds and not is_single)):
            yield file, reading
        else:
            is_merge = file.node == ALL_NODES
            if not (has_input or entry.is_in_inner_archive or (is_merge and not file.stamp)):
                stale.append(entry)
            if entry.member.file and not is_single:  # an earlier merge, which -o may replace
                inputs.input_files.discard(entry.member.file)
    if stale:
        inputs.warn(
            f"left out {plural(len(stale), 'output')} of an earlier run with no input in this "
            f"dump, such as {stale[0].path}; name an output to read it"
        )

    for entry in gone.values():
        # Unzipping on Windows renames files with colons, so it may be here all the same.
        if entry.listed and entry.listed.sha256 not in dumps[entry.dump].unlisted:
            file = _unread(entry)
            if entry.listed.kind in kinds.KINDS:
                file.kind = kinds.finer_kind(entry.listed.kind, file.kind)
            file.add(Problem(DumpProblem.GONE), Status.FAILED)
            yield file, None


@dataclass
class _Present:
    """The profiles that one dump was found to hold."""

    digests: set[str] = field(default_factory=set)
    unlisted: set[str] = field(default_factory=set)  # the digests that its manifest has no path for
    kinds: set[str | None] = field(default_factory=set)

    def add(self, file: ScannedFile) -> None:
        self.digests.add(file.input_sha256)
        self.kinds.add(file.kind)
        if not (file.entry.listed or file.is_output):
            self.unlisted.add(file.sha256)


def _is_left_by_a_run(entry: Entry) -> bool:
    return entry.path.endswith(paths.OUTPUT_SUFFIX) and not entry.named


def _stand_ins(
    outputs: list[Entry], inputs: Inputs, dumps_with_inputs: set[str]
) -> Iterator[tuple[Entry, Scanned | None]]:
    """Pairs each output whose input is gone with its reading, or with None if it does not count.

    It counts if the manifest lists the input in its stamp, or if the dump consists of outputs, as
    a ticket does. Beside other inputs it may be an older dump's, and bring a dead node back.
    """
    listed = {entry.output: entry.listed.sha256 for entry in inputs.unseen if entry.listed}
    dumps_with_inputs = dumps_with_inputs | {entry.dump for entry in inputs.unseen}
    # A ticket's manifest also has errors about profiles that are there.
    absent = {(p.node, p.kind) for p in inputs.problems if p.code is not DumpProblem.IN_MANIFEST}
    wanted = []
    for entry in outputs:
        is_absent = absent & {(entry.node, None), (entry.node, kinds.kind_by_name(entry.path))}
        if not is_absent and (entry.path in listed or entry.dump not in dumps_with_inputs):
            wanted.append(entry)
        else:
            yield entry, None
    for file, reading in _read_all(wanted):
        expected = listed.get(file.entry.path)
        is_other = expected and file.stamp and expected not in file.stamp.inputs
        yield file.entry, None if is_other else (file, reading)


def _read_all(entries: Sequence[Entry]) -> Iterator[Scanned]:
    for opened in _opened_files(entries):
        entry = opened.entry
        file, reading = _read(opened)
        if _is_worth_a_row(file):
            file.size, file.sha256 = opened.fingerprint()
            file.listed_binaries = entry.manifest.binaries_for(file.sha256)
        if reading and entry.listed and entry.listed.sha256 not in ("", file.sha256):
            sizes = {"packed": entry.listed.size, "found": file.size}
            file.add(Problem(DumpProblem.CHANGED, details=sizes))
        yield file, reading


def _opened_files(entries: Sequence[Entry]) -> Iterator[_OpenedFile]:
    """Small files are opened several at a time, as a switch of threads costs more than one."""
    batches: list[list[Entry]] = []
    size = _BATCH_BYTES
    for entry in entries:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(entry)
        size += max(entry.member.size, _BATCH_BYTES // _FILES_PER_BATCH)
    for batch in one_ahead(partial(_open_all, each) for each in batches):
        while batch:
            with closing(batch.pop(0)) as opened:
                yield opened


def _open_all(entries: list[Entry]) -> list[_OpenedFile]:
    return [_OpenedFile(each, _BYTES_AHEAD // len(entries)) for each in entries]


class _OpenedFile:
    """Made in a thread, so that inflating overlaps with the parsing of the file before."""

    def __init__(self, entry: Entry, bytes_ahead: int) -> None:
        self.entry = entry
        self._digest, self._size, self._is_whole = hashlib.sha256(), 0, False
        self._raw = self._hashed(entry.member)
        self.content = Content(self._raw)
        if formats.is_recognized(self.content):
            self.content.load(bytes_ahead)

    def fingerprint(self) -> tuple[int, str]:
        """Its size and SHA-256, or 0 and "" where it cannot be read to its end."""
        with suppress(Unreadable):
            while self._size <= limits.PROFILE_BYTES and next(self._raw, None):
                pass
            next(self._raw, None)
        return (self._size, self._digest.hexdigest()) if self._is_whole else (0, "")

    def close(self) -> None:
        self._raw.close()

    def _hashed(self, member: Member) -> Generator[bytes, None, None]:
        for chunk in member.chunks():
            self._digest.update(chunk)
            self._size += len(chunk)
            yield chunk
        self._is_whole = True


def _unread(entry: Entry) -> ScannedFile:
    placement = entry.placement
    return ScannedFile(
        entry,
        placement.node,
        placement.kind or kinds.kind_by_name(entry.path),
        is_snapshot=placement.is_snapshot,
        time_nanos=placement.time_nanos,
        sequence=placement.sequence,
        # By name as well, or a file that pprof saved under that name would overwrite itself.
        is_output=entry.path.endswith(paths.OUTPUT_SUFFIX),
    )


def _read(opened: _OpenedFile) -> tuple[ScannedFile, Reading | None]:
    file = _unread(opened.entry)
    try:
        reading = formats.read(opened.content)
    except Unreadable as error:
        if error.problem.code is DumpProblem.MAY_BE_DERIVED:  # so it is no absent node either
            file.node, file.kind = ALL_NODES, file.kind or "cpu"
        is_passed_over = error.problem.code in _PASSED_OVER and not opened.entry.named
        file.add(error.problem, Status.SKIPPED if is_passed_over else Status.FAILED)
    except (FormatError, limits.OverLimit) as error:
        is_other = isinstance(error, formats.NotAProfile)
        file.add(as_problem(error), Status.SKIPPED if is_other else Status.FAILED)
    except MemoryError:
        file.add(Problem(DumpProblem.OUT_OF_MEMORY), Status.FAILED)
    else:
        return file, _take(file, reading)
    return file, None


def _take(file: ScannedFile, reading: Reading) -> Reading:
    reading = formats.with_kind_by_name(reading, file.kind)
    profile = reading.profile
    file.kind = reading.kind
    file.time_nanos = file.time_nanos or profile.time_nanos
    file.is_output = file.is_output or model.is_output(profile)
    file.stamp = stamp_of(profile)
    if spans_nodes(profile, kinds.family(file.kind)):
        file.node = ALL_NODES
    others = []
    for problem in reading.problems:
        if problem.node or problem.code in UNNAMEABLE:
            others.append(problem)
        else:
            file.add(problem)
    return reading._replace(problems=tuple(others))


def _is_worth_a_row(file: ScannedFile) -> bool:
    """False for a file that only began like a profile."""
    entry = file.entry
    if entry.named or entry.listed or entry.path.endswith(paths.OUTPUT_SUFFIX):
        return True
    is_other = any(each.code is FormatProblem.NOT_A_PROFILE for each in file.problems)
    return not is_other or paths.is_named_like_profile(entry.path)
