"""Reads goroutine profiles, and adds up the goroutines that are equal.

They come as Go's `debug=1` or `debug=2` text, as CockroachDB's joining of those for a whole
cluster, or as CockroachDB's `stacks.pprof`, which has one sample for each goroutine.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache, partial

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats import go_traceback as go
from symbolize_app.profile.formats import legacy
from symbolize_app.profile.formats.builder import Builder, Reading
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, starts_with, unexpected
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.model import LABEL_FIELDS, Profile, Strings, decode_labels, text
from symbolize_app.profile.table import Label, Labels
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_size, check_stack_depth
from symbolize_app.util.problems import Problem

_STACKS = "Stacks for node: "
_ABSENCES = {
    "No goroutines collected for node ": FormatProblem.NO_GOROUTINES,
    "Failed to collect goroutines for node ": FormatProblem.GOROUTINES_FAILED,
}
_BANNERS = (_STACKS, *_ABSENCES)
_BANNER = re.compile(rf"({'|'.join(_BANNERS)})({NUMBER})(?::\s*(.*))?")
recognizes = starts_with(
    rf"goroutine(?:leak)? profile: total [0-9]|{_BANNER.pattern}|{go.HEADER_START}"
    rf"|{NUMBER} @(?: {ADDRESS})+\s*\n#"  # filtering by label can drop the total
)
is_of_cluster = starts_with("|".join(_BANNERS))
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
_A_CALL = "a call with its file and line"
_ROOTS = ("main.main", "runtime.")

# The labels of CockroachDB's `stacks.pprof`, from 26.1 on.
_NUMBER, _CREATOR_NUMBER = "go::goroutine", "go::goroutine_created_by"
_STATE, _WAIT = "go::goroutine_state", "go::goroutine_wait_minutes"


def read(content: Content) -> Reading:
    lines = Lines(content.chunks(limits.STREAM_BYTES))
    value_type = (_LEAK if lines.peek().startswith(_LEAK) else "goroutine", "count")
    builder = Builder.of(value_type, period_type=value_type)
    problems: list[Problem] = []
    if lines.peek().startswith(_BANNERS):
        format_name = _read_cluster(lines, builder, problems)
    else:
        format_name = _read_process(lines, builder, [], problems)
    reading = legacy.finish_with_map(builder, lines, format_name)
    return reading._replace(problems=(*reading.problems, *problems))


def from_goroutines(counts: Mapping[go.Goroutine, int]) -> Reading:
    """Makes the profile of goroutines that were parsed elsewhere, as from a log."""
    builder = Builder.of(("goroutine", "count"), period_type=("goroutine", "count"))
    _add_goroutines(builder, counts, [])
    return legacy.finish_with_map(builder, Lines(b""), _DEBUG2)


def only_leaked(reading: Reading) -> Reading:
    """Keeps only the leaked goroutines of a `debug=2` reading. Other formats are left unchanged."""
    if reading.format != _DEBUG2:
        return reading
    profile = reading.profile
    marked = {i for i, raw in enumerate(profile.string_table) if b" (leaked)" in raw}
    leaked = [sample for sample in profile.sample if any(x.str in marked for x in sample.label)]
    del profile.sample[:]
    profile.sample.extend(leaked)
    profile.sample_type[0].type = profile.period_type.type = Strings(profile).index(_LEAK)
    return reading._replace(kind=_LEAK)


def _read_cluster(lines: Lines, builder: Builder, problems: list[Problem]) -> str:
    """Adds the goroutines that follow each node's banner, and returns their format."""
    format_name = _DEBUG1
    while lines.peek():
        banner, node, why = lines.expect(_BANNER, "a node's banner").groups()
        if banner != _STACKS:
            problems.append(Problem(_ABSENCES[banner], node, "goroutine", quote=why or ""))
            check_count(len(problems), limits.PROFILE_RECORDS, "records")
            if any(line.startswith(_BANNERS) for line in lines):  # an error can take several lines
                lines.put_back()
        elif lines.unfinished:
            raise lines.cut("in the middle of a node's banner")
        elif _read_process(lines, builder, [Label("node", node)], problems) == _DEBUG2:
            format_name = _DEBUG2
    return format_name


def _read_process(lines: Lines, builder: Builder, own: list[Label], problems: list[Problem]) -> str:
    """Adds one process's goroutines with the extra labels `own`, and returns their format."""
    ends = _BANNERS if own else legacy.HEADINGS
    if re.match(go.HEADER_START, lines.peek()):
        _add_goroutines(builder, _count_tracebacks(lines, ends), own)
        if _is_cut_by_go(lines):
            problems.append(
                Problem.of(FormatProblem.CUT_BY_GO, mebibytes=lines.source.position // limits.MIB)
            )
        return _DEBUG2
    total = found = 0
    if header := legacy.COUNTS_HEADER.fullmatch(lines.peek()):
        total = int(header[2])
        lines.take()
    is_labelled = True
    records = legacy.StackRecords(lines, builder, legacy.COUNT, ends, of_goroutines=True)
    for (count,), locations, labels in records:
        builder.sample(locations, [count], _with_own(labels, own))
        found += count
        is_labelled = is_labelled and bool(labels)
    # CockroachDB's label filter keeps the old total when the first stack matches.
    may_be_filtered = bool(own) and found > 0 and is_labelled
    if found < total and not may_be_filtered and not lines.peek():
        raise lines.cut(f"after {found:,} of {total:,} goroutines")
    return _DEBUG1


def _count_tracebacks(lines: Lines, ends: tuple[str, ...]) -> dict[go.Goroutine, int]:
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
    return {goroutine: tally.counts[index] for goroutine, index in tally.indexes.items()}


class _Tally(dict[str, int]):
    """Counts equal goroutines. It maps the text after `goroutine N [` to a key of `counts`."""

    def __init__(self) -> None:
        self.indexes: dict[go.Goroutine, int] = {}
        self.counts: Counter[int] = Counter()  # by index, as a goroutine is slow to hash
        self._calls: dict[
            go.GoCall, go.GoCall
        ] = {}  # so that stacks share one object for each call
        self._frames = self._held_bytes = 0
        self._stacks: dict[str, go.Goroutine] = {}  # by the text below the header

    def add(self, texts: list[str], number: int) -> None:
        """Counts consecutive goroutines. `number` is the first one's line, for error messages."""
        self._texts, self._number = texts, number
        self.counts.update(map(self.__getitem__, texts))
        check_count(len(self.indexes) + len(self._calls), limits.PROFILE_RECORDS, "records")
        check_count(self._frames, limits.PROFILE_FRAMES, "frames")
        if self._held_bytes > _MOST_HELD_BYTES:
            self.clear()
            self._stacks, self._held_bytes = {}, 0

    def __missing__(self, written: str) -> int:
        goroutine = self._parse(written)
        self._frames += 0 if goroutine in self.indexes else len(goroutine.calls)
        self._held_bytes += len(written)
        return self.setdefault(written, self.indexes.setdefault(goroutine, len(self.indexes)))

    def _parse(self, written: str) -> go.Goroutine:
        """Parses one goroutine's traceback, and raises for any line that is not part of it."""
        status, _, stack = written.partition("\n")
        lines = (_ANY_HEADER + (status if stack in self._stacks else written)).split("\n")
        if not (traceback := go.parse_goroutine(lines)):
            header = f"goroutine ... [{status}"
            raise unexpected(self._line_of(written), header, "a goroutine's first line")
        for index in (*traceback.strays, *range(traceback.length, len(lines))):
            if line := lines[index].strip():
                raise unexpected(self._line_of(written) + index, line, _A_CALL)
        found = traceback.goroutine
        if stack not in self._stacks:
            check_stack_depth(len(found.calls))
            calls = tuple(map(self._calls.setdefault, found.calls, found.calls))
            self._stacks[stack] = found._replace(calls=calls)
        return found._replace(calls=self._stacks[stack].calls, creator=self._stacks[stack].creator)

    def _line_of(self, written: str) -> int:
        earlier = self._texts[: self._texts.index(written)]
        return self._number + sum(other.count("\n") + 1 for other in earlier)


def _check_end(written: str, lines: Lines) -> None:
    """Raises if the file ends inside this goroutine. The format has no end mark to show a cut."""
    written = written.rstrip(" \t")
    own_lines = (_ANY_HEADER + written).removesuffix("\n").split("\n")
    end, traceback = own_lines[-1].strip(), go.parse_goroutine(own_lines)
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
    size = lines.source.position
    return lines.is_at_end and size >= limits.MIB and size & (size - 1) == 0


def _add_goroutines(builder: Builder, counts: Mapping[go.Goroutine, int], own: list[Label]) -> None:
    @cache
    def locations(calls: tuple[go.GoCall, ...]) -> tuple[int, ...]:
        return tuple(
            builder.named(Frame(name, file, line), address) if name else builder.bare([address])[0]
            for name, file, line, address in calls
        )

    samples: Counter[tuple[tuple[int, ...], Labels]] = Counter()
    for goroutine, count in counts.items():
        status = [Label("state", goroutine.state)]
        if goroutine.minutes:
            status.append(Label("wait", goroutine.minutes, "minutes"))
        if goroutine.is_locked:
            status.append(Label("locked_to_thread", "true"))
        if goroutine.creator:
            status.append(Label("created_by", goroutine.creator.name))
        programs = [Label(*pair) for pair in goroutine.labels]
        samples[locations(goroutine.calls), _with_own(programs, status + own)] += count
    for (stack, labels), count in samples.items():
        builder.sample(stack, [count], labels)


def _with_own(labels: list[Label], own: list[Label]) -> Labels:
    """Appends our labels to a program's. A program's label with one of our keys becomes go.KEY."""
    taken = {label.key for label in own} if labels else ()
    kept = [Label(f"go.{old.key}", str(old.value)) if old.key in taken else old for old in labels]
    return (*kept, *own)


def grouped(reading: Reading) -> Reading:
    """Adds up the goroutines of a `stacks.pprof`. Any other pprof file is returned as it is."""
    profile = reading.profile
    if reading.kind != "goroutine" or len(profile.sample_type) != 1:
        return reading
    keys = {label.key for sample in profile.sample for label in sample.label}
    if _NUMBER not in {text(profile, key) for key in keys}:
        return reading
    groups: Counter[tuple[tuple[int, ...], Labels]] = Counter()
    numbers = {key for key in keys if text(profile, key) in (_NUMBER, _CREATOR_NUMBER)}
    convert = cache(partial(_status_labels, profile))
    for sample in profile.sample:
        labels = tuple(LABEL_FIELDS(label) for label in sample.label if label.key not in numbers)
        groups[tuple(sample.location_id[:]), convert(labels)] += sample.value[0]
    del profile.sample[:]
    builder = Builder(profile)
    for (stack, converted), count in groups.items():
        builder.sample(stack, [count], converted)
    return reading._replace(format="goroutine-pprof")


def _status_labels(profile: Profile, encoded: Iterable[tuple[int, ...]]) -> Labels:
    """Turns the labels of a `stacks.pprof` into those that the text of `debug=2` gets."""
    programs: list[Label] = []
    status: list[Label] = []
    for label in decode_labels(profile, encoded):
        if label.key == _STATE:
            status.insert(0, Label("state", str(label.value)))
        elif label.key != _WAIT:
            programs.append(label)
        elif re.fullmatch("[1-9][0-9]{0,17}", str(label.value)):
            status.append(Label("wait", int(label.value), "minutes"))
    return _with_own(programs, status)
