"""Keeps the frames that this run and earlier ones resolved for a build, so none is done twice.

On disk they are a note in the cache: a JSON header, columns of numbers and a block of strings.
Objects are made only for the addresses that are asked for, which keeps a warm run short.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, Union

from symbolize_app.binary.frames import Detail, Function, Line, Resolved
from symbolize_app.binary.layout import ElfAddress, Layout
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines.problems import DAMAGED_FILE, EngineProblem
from symbolize_app.symbolizer.problems import Doubt, Reason
from symbolize_app.util.ordering import numbering
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import decode, encode

_STUB_SUFFIX = "@plt"
_NOTE, _FIRST_NOTE = "frames-2", "frames-1"  # the number is the format's
_DAMAGE = (ValueError, LookupError, TypeError, struct.error)
_LOSSES = {code.value: code for code in chain(EngineProblem, Doubt)}
_Key = TypeVar("_Key")
_OUTSIDE_SYMBOLS = Problem(Reason.OUTSIDE_SYMBOLS)
_OUTSIDE_FUNCTIONS = Problem(Reason.OUTSIDE_FUNCTIONS)
_NOT_CONFIRMED = Problem(Reason.NOT_A_CALL)


class Provenance(NamedTuple):
    """Says how some addresses were resolved: by which engine, from which file and how well."""

    engine: str
    detail: Detail
    source: str
    losses: tuple[Problem, ...] = ()
    version: int = 0  # of the code that resolved them
    file: str = ""  # tells one file that the user named from another

    @property
    def quality(self) -> tuple[Detail, bool]:
        return self.detail, not self.losses

    def replaces(self, earlier: Provenance) -> bool:
        if self.version > earlier.version:
            return self.detail >= earlier.detail
        return self.quality >= earlier.quality


Frames = dict[ElfAddress, tuple[Provenance, Resolved]]  # with no lines where there is no function
Answers = dict[ElfAddress, Union[Resolved, Problem]]  # the frames, or the reason for none


class _Columns(NamedTuple):
    # By address:
    addresses: Sequence[ElfAddress]
    provenances: Sequence[int]
    folded: Sequence[int]
    ends: Sequence[int]  # of its run in `lines`
    lines: Sequence[int]  # each is a row of the next three
    # By distinct line:
    functions: Sequence[int]
    line_numbers: Sequence[int]
    column_numbers: Sequence[int]
    # By function, the first three as indexes of strings:
    names: Sequence[int]
    system_names: Sequence[int]
    filenames: Sequence[int]
    start_lines: Sequence[int]


_COLUMN_TYPES = "QIBIIIqqIIIq"


class FrameCache:
    """Holds one build's resolved frames, and loads and saves them in the disk cache.

    `scopes` are the cache's partitions to read, best first. A server that only a dump's manifest
    names has its own partition.
    """

    def __init__(self, cache: Cache, scopes: list[str], build_id: str) -> None:
        self._cache, self._build_id = cache, build_id
        self._notes = list(filter(None, map(self._read, scopes)))
        self.debug_layout = next((note.layout for note in self._notes if note.layout), None)
        details = (provenance.detail for note in self._notes for provenance in note.provenances)
        self.least_stored_detail = min(details, default=Detail.NONE)
        self._frames: Frames = {}

    @property
    def provenances(self) -> list[Provenance]:
        """Lists the distinct provenances of the frames that this run has used."""
        return list(dict.fromkeys(provenance for provenance, _ in self._frames.values()))

    @property
    def has_names(self) -> bool:
        return any(resolved.lines for _, resolved in self._frames.values())

    def load(self, addresses: set[ElfAddress], allows: Callable[[str], bool]) -> set[ElfAddress]:
        """Loads cached frames into memory, if `allows` accepts the name of their engine.

        Returns the addresses that were not in memory before, whether or not the cache had them.
        """
        new = addresses - self._frames.keys()
        found: Frames = {}
        for note in reversed(self._notes) if new else ():
            with suppress(*_DAMAGE):
                found = _merged(found, note.frames(new))
        for address, (provenance, resolved) in found.items():
            if not provenance.engine or allows(provenance.engine):
                self._frames[address] = provenance, resolved
        return new

    def add(self, frames: Frames) -> Frames:
        """Keeps newly resolved frames in memory, and returns the ones that are new or changed."""
        news = {at: row for at, row in frames.items() if self._frames.get(at) != row}
        self._frames = _merged(self._frames, news)
        return news

    def save(self, scope: str, frames: Frames, debug_layout: Layout) -> None:
        """Merges the frames into the build's file in cache partition `scope`, for later runs."""
        with self._cache.locked(scope, self._build_id):  # another run may have added to it
            if note := self._read(scope):
                with suppress(*_DAMAGE):
                    frames = _merged(note.frames(None), frames)
            self._cache.write_note(scope, self._build_id, _NOTE, _encode(frames, debug_layout))

    def lacking(
        self, addresses: set[ElfAddress], detail: Detail, outdated: Collection[Provenance] = ()
    ) -> set[ElfAddress]:
        """Returns the addresses that have no answer, an outdated one, or one with less detail."""
        good = {
            provenance
            for provenance in self.provenances
            if provenance.quality >= (detail, detail >= Detail.INLINES)
            if not (shows_damage(provenance.losses) or provenance in outdated)
        }
        return addresses - {
            address
            for address, (provenance, resolved) in self._frames.items()
            # What one symbol table lacks another may have: a stripped file keeps only its exports.
            if provenance in good and (resolved.lines or provenance.detail >= Detail.INLINES)
        }

    def answers(self, addresses: set[ElfAddress], failure: Problem | None) -> Answers:
        """Maps each address to its frames, or to why it has none, such as the given `failure`."""
        answers: Answers = dict.fromkeys(addresses, failure) if failure else {}
        is_uneven = self._is_uneven(addresses)
        for address in addresses & self._frames.keys():
            provenance, resolved = self._frames[address]
            if resolved.lines:
                answers[address] = (
                    _outermost(resolved) if is_uneven else demangle.place_lambdas(resolved)
                )
            elif provenance.detail >= Detail.INLINES:
                answers[address] = _OUTSIDE_FUNCTIONS
            else:
                answers.setdefault(address, _OUTSIDE_SYMBOLS)
        return answers

    def _is_uneven(self, addresses: set[ElfAddress]) -> bool:
        """Tells whether the cache gave lines for some addresses, and the rest have only names.

        One function would then appear both with and without lines, so all get only names.
        """
        lesser = [
            resolved.lines[0]
            for address, (provenance, resolved) in self._frames.items()
            if provenance.detail is Detail.NAMES and resolved.lines and address in addresses
        ]
        has_lines = any(p.engine and p.detail is Detail.INLINES for p in self.provenances)
        return has_lines and bool(lesser) and not any(line.line for line in lesser)

    def _read(self, scope: str) -> _Note | None:
        """Returns this build's frames from one cache partition, or None if absent or damaged."""
        with suppress(*_DAMAGE):
            if data := self._cache.read_note(scope, self._build_id, _NOTE):
                return _Note(data)
            if data := self._cache.read_note(scope, self._build_id, _FIRST_NOTE):
                return _Note(_from_first_format(json.loads(data)))
        return None


class _Note:
    def __init__(self, data: bytes) -> None:
        self._data, self._body = data, data.index(b"\n") + 1
        header = json.loads(data[: self._body])
        self._lengths, self._spelling = header["lengths"], header["spelling"]
        self.provenances = list(map(_provenance, header["provenances"]))
        self.layout = Layout.from_json(header["layout"]) if header["layout"] else None

    def frames(self, wanted: Collection[ElfAddress] | None) -> Frames:
        columns, strings = self._unpack()
        is_stale = self._spelling != demangle.spelling()  # another version made the display names

        @cache
        def function(row: int) -> Function:
            system_name = strings[columns.system_names[row]]
            filename = strings[columns.filenames[row]]
            name = _display_name(system_name, filename) if is_stale else strings[columns.names[row]]
            return Function(name, system_name, filename, columns.start_lines[row])

        @cache
        def line(row: int) -> Line:
            return Line(
                function(columns.functions[row]),
                columns.line_numbers[row],
                columns.column_numbers[row],
            )

        frames: Frames = {}
        for row, address in enumerate(columns.addresses):
            if wanted is None or address in wanted:
                run = columns.lines[columns.ends[row - 1] if row else 0 : columns.ends[row]]
                resolved = Resolved(tuple(map(line, run)), bool(columns.folded[row]))
                frames[address] = self.provenances[columns.provenances[row]], resolved
        return frames

    def _unpack(self) -> tuple[_Columns, list[str]]:
        position, columns = self._body, []
        for kind, length in zip(_COLUMN_TYPES, self._lengths):
            column = struct.Struct(f"<{length}{kind}")
            columns.append(column.unpack_from(self._data, position))
            position += column.size
        return _Columns(*columns), decode(self._data[position:]).split("\0")


def limited(answer: Resolved | Problem, detail: Detail) -> Resolved | Problem:
    """Cuts an address's frames down to `detail`. `Detail.NONE` gives a `Problem` in their place."""
    if detail is Detail.INLINES or isinstance(answer, Problem):
        return answer
    return _outermost(answer) if detail is Detail.NAMES else _NOT_CONFIRMED


def _outermost(resolved: Resolved) -> Resolved:
    """Drops the inlined calls, the file and the line, which leaves what a symbol table gives."""
    return resolved._replace(lines=(Line(Function(*resolved.lines[-1].function[:2])),))


def _merged(earlier: Frames, later: Frames) -> Frames:
    both = earlier.keys() & later.keys()
    kept = {at: earlier[at] for at in both if not later[at][0].replaces(earlier[at][0])}
    return {**earlier, **later, **kept}


def shows_damage(problems: Iterable[Problem]) -> bool:
    return any(problem.code in DAMAGED_FILE for problem in problems)


def stub_frames(target: str) -> Resolved:
    """Returns the one frame of a PLT stub that jumps to the symbol `target`."""
    name = target + _STUB_SUFFIX
    return Resolved((Line(Function(_display_name(name), name)),))


def _display_name(system_name: str, filename: str = "") -> str:
    target = system_name.removesuffix(_STUB_SUFFIX)
    return demangle.display_name(target, filename) + system_name[len(target) :]


def _encode(frames: Frames, layout: Layout | None, spelling: str | None = None) -> bytes:
    chains = [resolved.lines for _, resolved in frames.values()]
    provenances, provenance_ids = _numbered(map(itemgetter(0), frames.values()))
    lines, line_ids = _numbered(chain.from_iterable(chains))
    functions, function_ids = _numbered(map(itemgetter(0), lines))
    strings, string_ids = _numbered(chain.from_iterable(f[:3] for f in functions))
    columns = _Columns(
        list(frames),
        provenance_ids,
        [resolved.is_folded for _, resolved in frames.values()],
        list(accumulate(map(len, chains))),
        line_ids,
        function_ids,
        [line.line % (1 << 63) for line in lines],  # damaged DWARF can give any number
        [line.column % (1 << 63) for line in lines],
        string_ids[0::3],
        string_ids[1::3],
        string_ids[2::3],
        [function.start_line % (1 << 63) for function in functions],
    )
    header = {
        "spelling": demangle.spelling() if spelling is None else spelling,
        "provenances": [
            {**row._asdict(), "detail": row.detail.label, "losses": _losses_json(row.losses)}
            for row in provenances
        ],
        "layout": layout.to_json() if layout else None,
        "lengths": list(map(len, columns)),
    }
    numbers = [struct.pack(f"<{len(c)}{kind}", *c) for kind, c in zip(_COLUMN_TYPES, columns)]
    text = "\0".join([string.replace("\0", "") for string in strings])
    return b"".join([json.dumps(header).encode(), b"\n", *numbers, encode(text)])


def _numbered(values: Iterable[_Key]) -> tuple[list[_Key], list[int]]:
    """Returns the distinct values, and each value's index among them."""
    numbers = numbering()
    indexes = list(map(numbers.__getitem__, values))
    return list(numbers), indexes


def _losses_json(losses: Iterable[Problem]) -> list[Any]:
    return [[p.code.value, dict(p.details), p.quote, _losses_json(p.causes)] for p in losses]


def _provenance(row: dict[str, Any]) -> Provenance:
    losses = tuple(map(_loss, row["losses"]))
    return Provenance(**{**row, "detail": Detail[row["detail"].upper()], "losses": losses})


def _loss(row: list[Any]) -> Problem:
    value, details, quote, causes = row
    code = _LOSSES.get(value, Doubt.EARLIER_LOSS)
    return Problem(code, details=details, quote=quote, causes=tuple(map(_loss, causes)))


def _from_first_format(note: dict[str, Any]) -> bytes:
    """Converts cached frames from the oldest format, plain JSON, to the current binary one."""
    provenances = [
        Provenance(
            row["engine"],
            Detail[row["detail"].upper()],
            row["source"],
            (Problem(Doubt.EARLIER_LOSS, quote=row["loss"]),) if row["loss"] else (),
        )
        for row in note["origins"]
    ]
    functions = [Function(*row) for row in note["functions"]]
    frames = {}
    for address, origin, is_folded, *numbers in note["addresses"]:
        lines = tuple(Line(functions[row], line) for row, line in zip(numbers[::2], numbers[1::2]))
        frames[address] = provenances[origin], Resolved(lines, bool(is_folded))
    layout = Layout.from_json(note["debug_layout"]) if note["debug_layout"] else None
    return _encode(frames, layout, spelling="")  # so that the display names are made anew
