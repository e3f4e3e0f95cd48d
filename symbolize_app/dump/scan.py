"""Reads a dump's files, on several cores if that pays, and decides which of them count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from symbolize_app.dump import paths
from symbolize_app.dump.discover import Input, Inputs
from symbolize_app.dump.parse import Parsed, ParseTask, parse
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile import kinds
from symbolize_app.profile.formats import HEAD_BYTES, Content, goroutines, perf
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.nodes import ALL_NODES, NODE_LABEL
from symbolize_app.util.limits import MIB, PROFILE_BYTES
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress, waiting
from symbolize_app.util.units import plural
from symbolize_app.util.workers import map_in_order, worker_count

# The work of reading is counted in bytes of goroutine text, of which 40 MiB take as long as two
# starts of a worker. A byte of any other profile takes about 20 times as long.
_WORK_PER_WORKER, _WORK_PER_BYTE, _WORK_PER_FILE = 40 * MIB, 20, 1 << 16
# These make a file SKIPPED and not FAILED, unless the user named it.
_PASSED_OVER = {
    *(DumpProblem.LINK, DumpProblem.NOT_A_FILE, DumpProblem.LEADS_OUTSIDE, DumpProblem.ZIP_METHOD),
    *(DumpProblem.FROM_OLDER_DUMP, DumpProblem.MAY_BE_DERIVED),
}


class ScannedFile:
    def __init__(self, entry: Input, parsed: Parsed) -> None:
        self.entry, self.parsed, self.kind = entry, parsed, parsed.kind
        self.node = ALL_NODES if parsed.spans_nodes else entry.node
        # The name counts too, or a file that pprof saved under such a name would be overwritten.
        self.is_output = parsed.is_output or paths.is_output(entry.path)
        self.made_from = parsed.stamp.inputs if parsed.stamp else ()  # the digests of its inputs
        self.status = Status.OK  # if it was read, even with no samples
        self.problems: list[Problem] = []  # why it was not, or doubts about its numbers
        for doubt in parsed.doubts:
            self.add(doubt)
        if failure := parsed.failure:
            if failure.code is DumpProblem.MAY_BE_DERIVED:  # so it is no absent node either
                self.node, self.kind = ALL_NODES, self.kind or "cpu"
            is_passed_over = failure.code in _PASSED_OVER and not entry.named
            is_skipped = is_passed_over or failure.code is FormatProblem.NOT_A_PROFILE
            self.add(failure, Status.SKIPPED if is_skipped else Status.FAILED)
        elif parsed.reading and entry.listed and entry.listed.sha256 not in ("", parsed.sha256):
            self.add(Problem.of(DumpProblem.CHANGED, packed=entry.listed.size, found=parsed.size))

    @property
    def input_sha256(self) -> str:
        """Returns the file's SHA-256, or the lost original's if this is its symbolized copy."""
        is_stand_in = self.entry.path == self.entry.output
        return self.made_from[0] if is_stand_in and len(self.made_from) == 1 else self.parsed.sha256

    def add(self, problem: Problem, status: Status | None = None) -> None:
        node = None if self.node == ALL_NODES else self.node
        self.problems.append(problem.about(node, self.kind, self.entry.path))
        self.status = status or self.status


class Needs(NamedTuple):
    selects: Callable[[str, str], bool] = lambda node, kind: True
    for_table: bool = False  # each file's `table_input`, in place of its reading's samples
    for_output: Callable[[Input], bool] = lambda entry: False


def scan(
    inputs: Inputs, progress: Progress, needs: Needs | None = None
) -> Generator[ScannedFile, None, None]:
    """Yields the profiles, then symbolized copies whose originals are gone, then missing files."""
    read_all = partial(_read_all, needs or Needs(), progress)
    dumps: defaultdict[str, _Present] = defaultdict(_Present)
    copies = []
    for file in read_all([entry for entry in inputs.entries if not _is_left_by_a_run(entry)]):
        if file.is_output and not file.entry.listed:
            copies.append(file)
        elif _is_worth_a_row(file):
            dumps[file.entry.dump].add(file)
            yield file

    gone = {entry.output: entry for entry in inputs.unseen}
    stand_ins, stale = _outputs_without_input(inputs, set(dumps))
    for file in read_all(stand_ins):
        original = gone.get(file.entry.path)
        expected = original and original.listed and original.listed.sha256
        if expected and file.parsed.stamp and expected not in file.made_from:
            stale.append(file.entry)
        else:
            gone.pop(file.entry.path, None)
            dumps[file.entry.dump].add(file)
            yield file

    for file in copies:
        entry, present = file.entry, dumps[file.entry.dump]
        is_merge = file.node == ALL_NODES
        is_single = len(file.made_from) == 1 and not is_merge
        has_input = not present.digests.isdisjoint(file.made_from)
        if entry.named and is_single and has_input:
            file.node = ALL_NODES  # so that it is no absent node
            file.add(Problem(DumpProblem.ALREADY_OUTPUT), Status.SKIPPED)
        if entry.named or not (has_input or (file.kind in present.kinds and not is_single)):
            yield file
            continue
        # The input may be among the files that a question did not read.
        if not (has_input or "" in present.digests or (is_merge and not file.parsed.stamp)):
            stale.append(entry)
        if entry.member.file and not is_single:  # an earlier merge, which -o may replace
            inputs.input_files.discard(entry.member.file)

    # The outputs in an inner archive are those of a ticket that was saved in the dump.
    if stale := [entry for entry in stale if not entry.is_in_inner_archive]:
        inputs.warn(
            f"left out {plural(len(stale), 'output')} of an earlier run with no input in this "
            f"dump, such as {stale[0].path}; name an output to read it"
        )
    for entry in gone.values():
        # Unzipping on Windows renames files with colons, so it may be here all the same.
        if entry.listed and entry.listed.sha256 not in dumps[entry.dump].unlisted:
            kind = _kind_by_name(entry)
            if entry.listed.kind in kinds.KINDS:
                kind = kinds.finer_kind(entry.listed.kind, kind)
            yield ScannedFile(entry, Parsed(kind, Problem(DumpProblem.GONE)))


@dataclass
class _Present:
    digests: set[str] = field(default_factory=set)
    unlisted: set[str] = field(default_factory=set)  # the digests that its manifest has no path for
    kinds: set[str | None] = field(default_factory=set)

    def add(self, file: ScannedFile) -> None:
        self.digests.add(file.input_sha256)
        self.kinds.add(file.kind)
        if not (file.entry.listed or file.is_output):
            self.unlisted.add(file.parsed.sha256)


def _is_left_by_a_run(entry: Input) -> bool:
    return paths.is_output(entry.path) and not entry.named


def _outputs_without_input(
    inputs: Inputs, dumps_with_inputs: set[str]
) -> tuple[list[Input], list[Input]]:
    """Divides the symbolized profiles whose original is gone into those to read and to ignore.

    One is read if the manifest lists its original, or if the dump has only symbolized profiles, as
    a support ticket does. Otherwise it may be left from an older dump, and show a node that no
    longer exists.
    """
    listed = {entry.output for entry in inputs.unseen}
    dumps_with_inputs = dumps_with_inputs | {entry.dump for entry in inputs.unseen}
    # A ticket's manifest also has errors about profiles that are there.
    absent = {(p.node, p.kind) for p in inputs.problems if p.code is not DumpProblem.IN_MANIFEST}
    wanted, ignored = [], []
    for entry in filter(_is_left_by_a_run, inputs.entries):
        is_absent = absent & {(entry.node, None), (entry.node, kinds.kind_by_name(entry.path))}
        if not is_absent and (entry.path in listed or entry.dump not in dumps_with_inputs):
            wanted.append(entry)
        else:
            ignored.append(entry)
    return wanted, ignored


def _read_all(wanted: Needs, progress: Progress, entries: Sequence[Input]) -> Iterator[ScannedFile]:
    kinds_of = cache(lambda node: frozenset(k for k in kinds.KINDS if wanted.selects(node, k)))
    looks = [_look_at(entry, kinds_of) for entry in entries]
    work = [look for look in looks if isinstance(look, int)]
    # While one worker reads the largest file, a second can only do the rest.
    shared = min(sum(work), 2 * (sum(work) - max(work, default=0)))
    can_be_sent = all(e.member.is_shared or e.member.size <= PROFILE_BYTES for e in entries)
    workers = worker_count(shared, _WORK_PER_WORKER) if can_be_sent else 0
    requests = (
        ParseTask(
            entry.member.for_worker() if workers else entry.member,
            _kind_by_name(entry),
            kinds_of(entry.node),
            wanted.for_table,
            wanted.for_output(entry),
        )
        for entry, look in zip(entries, looks)
        if isinstance(look, int)
    )
    with (
        waiting(progress, "reading the profiles", len(entries)) as advance,
        closing(map_in_order(parse, requests, workers)) as results,
    ):
        for entry, look in zip(entries, looks):
            yield ScannedFile(entry, next(results) if isinstance(look, int) else look)
            advance()


def _look_at(entry: Input, kinds_of: Callable[[str], frozenset[str]]) -> int | Parsed:
    """Estimates the work of parsing a file, or returns `Parsed` for unwanted goroutine dumps."""
    head = Content(entry.member.chunks(HEAD_BYTES)).head
    if goroutines.recognizes(head):
        is_leak = head.startswith(b"goroutineleak") or _kind_by_name(entry) == "goroutineleak"
        kind = "goroutineleak" if is_leak else "goroutine"
        # A file of several nodes names one in its first banner, or in its first record's labels.
        is_cluster = goroutines.is_of_cluster(head)
        may_span = not is_cluster and f'"{NODE_LABEL}"'.encode() in head
        if not (may_span or kind in kinds_of(ALL_NODES if is_cluster else entry.node)):
            return Parsed(kind, spans_nodes=is_cluster)
    elif not perf.recognizes(head):
        return _WORK_PER_FILE + entry.member.size * _WORK_PER_BYTE
    return _WORK_PER_FILE + entry.member.size


def _kind_by_name(entry: Input) -> str | None:
    return entry.placement.kind or kinds.kind_by_name(entry.path)


def _is_worth_a_row(file: ScannedFile) -> bool:
    """Tells whether to report a file. One that was merely mistaken for a profile is not."""
    entry = file.entry
    is_other = any(problem.code is FormatProblem.NOT_A_PROFILE for problem in file.problems)
    is_expected = entry.named or entry.listed or paths.is_named_like_profile(entry.path)
    return bool(is_expected) or not is_other
