"""Reads goroutine profiles, and adds up the goroutines that are equal.

They come as Go's `debug=1` or `debug=2` text, as CockroachDB's joining of those for a whole
cluster, or as CockroachDB's `stacks.pprof`, which has one sample for each goroutine.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import islice

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, PlainLabel, Reading, add_labels, int64
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.go_traceback import (
    HEADER_START,
    Call,
    Goroutine,
    parse_goroutine,
)
from symbolize_app.profile.formats.legacy import (
    COUNT,
    COUNTS_HEADER,
    HEADINGS,
    StackRecords,
    finish_with_map,
)
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text, unexpected
from symbolize_app.profile.formats.problems import (
    FormatProblem,
    check_count,
    check_size,
    check_stack_depth,
)
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import Profile, Sample, Strings, text
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem

_STACKS = "Stacks for node: "
_ABSENCES = {
    "No goroutines collected for node ": FormatProblem.NO_GOROUTINES,
    "Failed to collect goroutines for node ": FormatProblem.GOROUTINES_FAILED,
}
_BANNERS = (_STACKS, *_ABSENCES)
_BANNER = re.compile(rf"({'|'.join(_BANNERS)})({NUMBER})(?::\s*(.*))?")
_START = re.compile(
    rf"goroutine(?:leak)? profile: total [0-9]|{_BANNER.pattern}|{HEADER_START}"
    rf"|{NUMBER} @(?: {ADDRESS})+\s*\n#"  # filtering by label can drop the total
)
_LEAK = "goroutineleak"
_DEBUG1, _DEBUG2 = "goroutine-debug1", "goroutine-debug2"

# These are the parts of a traceback in which equal goroutines differ.
_NUMBERED = re.compile(r"\n[ \t]*goroutine [0-9]{1,19}(?: (?:gp|m|mp)=\w+)* \[")
_ARGUMENTS = re.compile(r"\([0{].*\)\n")
_PARENT = re.compile(r" in goroutine [0-9]+\n")
_REGISTERS = re.compile(r" fp=\w+ sp=\w+ pc=\w+\n")
_ANY_HEADER = "goroutine 1 ["
_FUNCTION = re.compile(r"^created by |\)$")  # a line that must be followed by its place
_MOST_HELD_BYTES = 16 * limits.MIB  # of distinct texts, as where each has a label of its own
_ROOTS = ("main.main", "runtime.")

# The labels of CockroachDB's `stacks.pprof`, from 26.1 on.
_NUMBER, _CREATOR_NUMBER = "go::goroutine", "go::goroutine_created_by"
_STATE, _WAIT = "go::goroutine_state", "go::goroutine_wait_minutes"


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def is_of_cluster(head: bytes) -> bool:
    return head_text(head).startswith(_BANNERS)


def read_stream(content: Content) -> Reading:
    lines = Lines(content.chunks(limits.STREAM_BYTES))
    value_type = (_LEAK if lines.peek().startswith(_LEAK) else "goroutine", "count")
    builder = Builder([value_type], value_type)
    if lines.peek().startswith(_BANNERS):
        return _read_cluster(lines, builder)
    problems: list[Problem] = []
    format_name = _read_process(lines, builder, [], HEADINGS, problems)
    return _finish(builder, lines, format_name, problems)


def from_goroutines(counts: Mapping[Goroutine, int]) -> Reading:
    """Makes the profile of goroutines that were parsed elsewhere, as from a log."""
    builder = Builder([("goroutine", "count")], ("goroutine", "count"))
    _add_goroutines(builder, counts, [])
    return _finish(builder, Lines(b""), _DEBUG2, [])


def only_leaked(reading: Reading) -> Reading:
    """Keeps the goroutines marked as leaked, since Go's `goroutineleak?debug=2` lists all."""
    if reading.format != _DEBUG2:
        return reading
    profile = reading.profile
    marked = {i for i, raw in enumerate(profile.string_table) if b" (leaked)" in raw}
    leaked = [sample for sample in profile.sample if any(x.str in marked for x in sample.label)]
    result = Profile()
    result.CopyFrom(profile)
    del result.sample[:]
    result.sample.extend(leaked)
    result.sample_type[0].type = result.period_type.type = Strings(result).index(_LEAK)
    return reading._replace(profile=result, kind=_LEAK)


def _read_cluster(lines: Lines, builder: Builder) -> Reading:
    format_name = _DEBUG1
    problems: list[Problem] = []
    while lines.peek():
        banner, node, why = lines.expect(_BANNER, "a node's banner").groups()
        if banner != _STACKS:
            problems.append(Problem(_ABSENCES[banner], node, "goroutine", quote=why or ""))
            check_count(len(problems), limits.PROFILE_RECORDS, "records")
            _skip_to_banner(lines)  # an error can take several lines
        elif lines.unfinished:
            raise lines.cut("in the middle of a node's banner")
        elif _read_process(lines, builder, [("node", node)], _BANNERS, problems) == _DEBUG2:
            format_name = _DEBUG2
    return _finish(builder, lines, format_name, problems)


def _finish(builder: Builder, lines: Lines, format_name: str, problems: list[Problem]) -> Reading:
    reading = finish_with_map(builder, lines, format_name, kind_of(builder.profile))
    return reading._replace(problems=(*reading.problems, *problems))


def _skip_to_banner(lines: Lines) -> None:
    if any(line.startswith(_BANNERS) for line in lines):
        lines.put_back()


def _read_process(
    lines: Lines,
    builder: Builder,
    own: list[PlainLabel],
    ends: tuple[str, ...],
    problems: list[Problem],
) -> str:
    """Adds one process's goroutines with the labels `own`, and returns their format."""
    if re.match(HEADER_START, lines.peek()):
        _add_goroutines(builder, _count_tracebacks(lines, ends), own)
        if _is_cut_by_go(lines):
            size = {"mebibytes": lines.size // limits.MIB}
            problems.append(Problem(FormatProblem.CUT_BY_GO, details=size))
        return _DEBUG2
    total = found = 0
    if header := COUNTS_HEADER.fullmatch(lines.peek()):
        total = int(header[2])
        lines.take()
    is_labelled = True
    for record in StackRecords(lines, builder, COUNT, ends, of_goroutines=True):
        builder.sample(record.locations, record.numbers, _with_own(record.labels, own))
        found += record.numbers[0]
        is_labelled = is_labelled and bool(record.labels)
    # CockroachDB's label filter keeps the old total when the first stack matches.
    may_be_filtered = bool(own) and found > 0 and is_labelled
    if found < total and not may_be_filtered and not lines.peek():
        raise lines.cut(f"after {found:,} of {total:,} goroutines")
    return _DEBUG1


def _count_tracebacks(lines: Lines, ends: tuple[str, ...]) -> Counter[Goroutine]:
    """Counts the goroutines of `debug=2` text, up to a line that starts with one of `ends`.

    A large dump has few distinct goroutines. So regular expressions first erase the numbers and
    arguments from whole blocks of text, and only the distinct texts that remain are parsed.
    """
    tally = _Tally()
    last, number = "\n", lines.number  # the next block may continue the goroutine at this line
    for block in lines.blocks(ends):
        block = _REGISTERS.sub("\n", block) if " fp=" in block else block
        block = _PARENT.sub("\n", _ARGUMENTS.sub("(...)\n", block))
        _, *texts, last = _NUMBERED.split(last + block)
        tally.add(texts, number)
        last = f"\n{_ANY_HEADER}{last}"
        number = lines.number + 2 - last.count("\n")
        check_size(len(last), limits.RECORD_BYTES, "the size of one goroutine's stack")
    last = last.removeprefix(f"\n{_ANY_HEADER}")
    if _is_cut_by_go(lines):
        last, is_whole, _ = last.partition("\n\n")
        tally.add([last] if is_whole else [], number)
    else:
        _check_end(last, lines)
        tally.add([last], number)
    return tally.flush()


class _Tally:
    """Counts goroutines by their text after `goroutine N [`, and parses each text once."""

    def __init__(self) -> None:
        self._goroutines: Counter[Goroutine] = Counter()
        self._calls: dict[Call, Call] = {}  # so that all stacks share one object for each call
        self._frames = self._held_bytes = 0
        self._counts: Counter[str] = Counter()
        self._parsed: dict[str, Goroutine] = {}
        self._stacks: dict[str, Goroutine] = {}  # by the text below the header, without wait times

    def add(self, texts: list[str], number: int) -> None:
        """Counts goroutines that follow each other from line `number` on."""
        self._counts.update(texts)
        new = list(islice(reversed(self._counts), len(self._counts) - len(self._parsed)))
        for written in reversed(new):
            self._parsed[written] = self._parse(written, partial(_line_of, written, texts, number))
            self._held_bytes += len(written)
        if self._held_bytes > _MOST_HELD_BYTES:
            self.flush()

    def flush(self) -> Counter[Goroutine]:
        """Forgets the texts, and returns the counts so far."""
        for written, count in self._counts.items():
            goroutine = self._parsed[written]
            self._frames += 0 if goroutine in self._goroutines else len(goroutine.calls)
            self._goroutines[goroutine] += count
        self._counts, self._parsed, self._stacks, self._held_bytes = Counter(), {}, {}, 0
        check_count(len(self._goroutines) + len(self._calls), limits.PROFILE_RECORDS, "records")
        check_count(self._frames, limits.PROFILE_FRAMES, "frames")
        return self._goroutines

    def _parse(self, written: str, first_line: Callable[[], int]) -> Goroutine:
        """Unlike in a log, every line must belong to the goroutine."""
        status, _, stack = written.partition("\n")
        lines = (_ANY_HEADER + (status if stack in self._stacks else written)).split("\n")
        traceback = parse_goroutine(lines)
        if not traceback:
            raise unexpected(first_line(), f"goroutine ... [{status}", "a goroutine's first line")
        for index in (*traceback.strays, *range(traceback.length, len(lines))):
            if lines[index].strip():
                raise unexpected(
                    first_line() + index, lines[index], "a call with its file and line"
                )
        found = traceback.goroutine
        if stack not in self._stacks:
            check_stack_depth(len(found.calls))
            calls = tuple(map(self._calls.setdefault, found.calls, found.calls))
            self._stacks[stack] = found._replace(calls=calls)
        return found._replace(calls=self._stacks[stack].calls, creator=self._stacks[stack].creator)


def _line_of(written: str, texts: list[str], first_line: int) -> int:
    return first_line + sum(earlier.count("\n") + 1 for earlier in texts[: texts.index(written)])


def _check_end(written: str, lines: Lines) -> None:
    """Raises if the file ends inside this goroutine. The format has no end mark to show a cut."""
    written = written.rstrip(" \t")
    own_lines = (_ANY_HEADER + written).removesuffix("\n").split("\n")
    end, traceback = own_lines[-1].strip(), parse_goroutine(own_lines)
    if not (lines.is_at_end and end):
        return
    if traceback and (not _FUNCTION.search(end) if written.endswith("\n") else " +0x" in end):
        # Only main, the runtime's goroutines and calls from C (which are locked) have no creator.
        _, _, is_locked, _, calls, creator = traceback.goroutine
        if creator or (calls and (is_locked or calls[-1].name.startswith(_ROOTS))):
            return
    raise lines.cut("in the middle of a goroutine's stack")


def _is_cut_by_go(lines: Lines) -> bool:
    """Tells whether the text ends because Go's buffer was full.

    Go doubles that buffer up to 64 MiB, and callers of `runtime.Stack` pick a power of two.
    """
    size = lines.size
    return lines.is_at_end and size >= limits.MIB and size & (size - 1) == 0


def _add_goroutines(
    builder: Builder, counts: Mapping[Goroutine, int], own: list[PlainLabel]
) -> None:
    samples: Counter[tuple[tuple[int, ...], tuple[PlainLabel, ...]]] = Counter()

    @cache
    def locations(calls: tuple[Call, ...]) -> tuple[int, ...]:
        return tuple(
            builder.named(Frame(name, file, line), address) if name else builder.bare([address])[0]
            for name, file, line, address in calls
        )

    for goroutine, count in counts.items():
        status: list[PlainLabel] = [("state", goroutine.state)]
        if goroutine.minutes:
            status.append(("wait", goroutine.minutes, "minutes"))
        if goroutine.is_locked:
            status.append(("locked_to_thread", "true"))
        if goroutine.creator:
            status.append(("created_by", goroutine.creator.name))
        all_labels = tuple(_with_own(goroutine.labels, status + own))
        samples[locations(goroutine.calls), all_labels] += count
    for (stack, labels), count in samples.items():
        builder.sample(stack, [count], labels)


def _with_own(labels: Sequence[PlainLabel], own: list[PlainLabel]) -> list[PlainLabel]:
    """Adds our labels to the program's. One of its labels with the same key becomes `go.KEY`."""
    taken = {label[0] for label in own}
    return [
        (f"go.{label[0]}", str(label[1])) if label[0] in taken else label for label in labels
    ] + own


def grouped(reading: Reading) -> Reading:
    """Adds up the goroutines of a `stacks.pprof`. Any other pprof file is returned as it is."""
    profile = reading.profile
    if reading.kind != "goroutine" or len(profile.sample_type) != 1:
        return reading
    keys = {label.key for sample in profile.sample for label in sample.label}
    if _NUMBER not in {text(profile, key) for key in keys}:
        return reading
    groups: Counter[tuple[tuple[int, ...], tuple[PlainLabel, ...]]] = Counter()
    for sample in profile.sample:
        groups[tuple(sample.location_id[:]), _status_labels(profile, sample)] += sample.value[0]
    del profile.sample[:]
    index = Strings(profile).index
    for (stack, labels), count in groups.items():
        add_labels(profile.sample.add(location_id=stack, value=[int64(count)]), labels, index)
    return reading._replace(format="goroutine-pprof")


def _status_labels(profile: Profile, sample: Sample) -> tuple[PlainLabel, ...]:
    programs: list[PlainLabel] = []
    status: list[PlainLabel] = []
    for label in sample.label:
        key, value = text(profile, label.key), text(profile, label.str)
        if key == _STATE:
            status.insert(0, ("state", value))
        elif key == _WAIT:
            if minutes := int(value) if value.isdecimal() and len(value) < 19 else label.num:
                status.append(("wait", minutes, "minutes"))
        elif key not in (_NUMBER, _CREATOR_NUMBER):
            programs.append(
                (key, value) if value else (key, label.num, text(profile, label.num_unit))
            )
    return tuple(_with_own(programs, status))
