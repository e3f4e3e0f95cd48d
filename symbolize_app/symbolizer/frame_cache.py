"""The frames of one build that earlier runs resolved, so that an engine runs only for new ones.

A note holds a JSON header, columns of numbers and a block of strings. Objects are made only for
the addresses that are asked for, and by `map` and `zip`, which is what keeps a warm run short.
"""

from __future__ import annotations

import json
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, chain, compress, count, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, Union

from symbolize_app.binary.frames import Detail, Function, Line, Resolved
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.symbolizer.problems import Doubt
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import encode

STUB_SUFFIX = "@plt"
_NOTE, _FIRST_NOTE = "frames-2", "frames-1"  # the number is the format's
_DAMAGE = (ValueError, LookupError, TypeError, struct.error)
_LOSSES = {code.value: code for code in chain(EngineProblem, Doubt)}
_Table = Union[Sequence[Any], dict[int, Any]]
_Key = TypeVar("_Key")
_Tuple = TypeVar("_Tuple", bound=tuple[Any, ...])


class Provenance(NamedTuple):
    """How some addresses were resolved."""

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


Frames = dict[int, tuple[Provenance, Resolved]]
"""By ELF address. An address that lies in no function has no lines."""


class _Columns(NamedTuple):
    # By address:
    addresses: Sequence[int]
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
    """`scopes` is best first. A damaged note counts as absent."""

    def __init__(self, cache: Cache, scopes: Sequence[str], build_id: str) -> None:
        self._cache, self._build_id = cache, build_id
        self._notes = list(filter(None, map(self._read, reversed(scopes))))

    @property
    def debug_layout(self) -> Layout | None:
        return next((each.layout for each in reversed(self._notes) if each.layout), None)

    @property
    def engines(self) -> set[str]:
        return {each.engine for note in self._notes for each in note.provenances}

    @property
    def least_detail(self) -> Detail:
        details = (each.detail for note in self._notes for each in note.provenances)
        return min(details, default=Detail.NONE)

    def load(self, elf_addresses: Collection[int], functions: dict[Function, Function]) -> Frames:
        """Those that are cached. Each function is taken from `functions`, or added to it."""
        found: Frames = {}
        for note in self._notes:
            with suppress(*_DAMAGE):
                found = merged(found, note.frames(elf_addresses, functions))
        return found

    def save(self, scope: str, frames: Frames, debug_layout: Layout | None) -> None:
        """Adds to the note in `scope`, which is that of the source of the debug file."""
        with self._cache.locked(scope, self._build_id):  # another run may have added to it
            if note := self._read(scope):
                with suppress(*_DAMAGE):
                    frames = merged(note.frames(None, {}), frames)
                debug_layout = debug_layout or note.layout
            self._cache.write_note(scope, self._build_id, _NOTE, _encode(frames, debug_layout))

    def _read(self, scope: str) -> _Note | None:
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

    def frames(self, wanted: Collection[int] | None, shared: dict[Function, Function]) -> Frames:
        columns, strings = self._unpack()
        rows: Sequence[int] = range(len(columns.addresses))
        if wanted is not None:
            rows = list(compress(rows, map(wanted.__contains__, columns.addresses)))
        spans = map(slice, _pick((0, *columns.ends), rows), _pick(columns.ends, rows))
        runs = list(map(columns.lines.__getitem__, spans))
        # Where most addresses are wanted, making every line costs less than picking them out.
        is_most = 2 * len(rows) > len(columns.addresses)
        line_ids = None if is_most else list(set(chain.from_iterable(runs)))
        function_ids = None if is_most else list(set(_pick(columns.functions, line_ids)))

        named = columns.names, columns.system_names, columns.filenames
        fields = [_pick(strings, _pick(column, function_ids)) for column in named]
        functions = list(_tuples(Function, *fields, _pick(columns.start_lines, function_ids)))
        if self._spelling != demangle.spelling():
            functions = [
                each._replace(name=display_name(each.system_name, each.filename))
                for each in functions
            ]
        function = _table(function_ids, map(shared.setdefault, functions, functions))
        lines = _tuples(
            Line,
            _pick(function, _pick(columns.functions, line_ids)),
            _pick(columns.line_numbers, line_ids),
            _pick(columns.column_numbers, line_ids),
        )
        line = _table(line_ids, lines)
        chains = map(tuple, map(map, repeat(line.__getitem__), runs))
        resolved = _tuples(Resolved, chains, map(bool, _pick(columns.folded, rows)))
        provenances = _pick(self.provenances, _pick(columns.provenances, rows))
        return dict(zip(_pick(columns.addresses, rows), zip(provenances, resolved)))

    def _unpack(self) -> tuple[_Columns, list[str]]:
        position, columns = self._body, []
        for kind, length in zip(_COLUMN_TYPES, self._lengths):
            column = struct.Struct(f"<{length}{kind}")
            columns.append(column.unpack_from(self._data, position))
            position += column.size
        text = str(memoryview(self._data)[position:], "utf-8", "surrogateescape")  # with no copy
        return _Columns(*columns), text.split("\0")


def _pick(values: _Table, keys: Iterable[int] | None) -> Iterable[Any]:
    """All of them for None."""
    return values if keys is None else map(values.__getitem__, keys)


def _table(keys: Iterable[int] | None, values: Iterable[Any]) -> _Table:
    return list(values) if keys is None else dict(zip(keys, values))


def _tuples(kind: type[_Tuple], *columns: Iterable[Any]) -> Iterable[_Tuple]:
    """Named tuples, without a call of their constructor, which is written in Python."""
    return map(tuple.__new__, repeat(kind), zip(*columns))


def merged(earlier: Frames, later: Frames) -> Frames:
    if not earlier:
        return later
    both = earlier.keys() & later.keys()
    kept = {at: earlier[at] for at in both if not later[at][0].replaces(earlier[at][0])}
    return {**earlier, **later, **kept}


def display_name(system_name: str, filename: str = "") -> str:
    """As `demangle.display_name`, and also for a PLT stub."""
    target = system_name.removesuffix(STUB_SUFFIX)
    return demangle.display_name(target, filename) + system_name[len(target) :]


def _encode(frames: Frames, layout: Layout | None, spelling: str | None = None) -> bytes:
    chains = [resolved.lines for _, resolved in frames.values()]
    provenances, provenance_ids = _numbered(map(itemgetter(0), frames.values()))
    lines, line_ids = _numbered(chain.from_iterable(chains))
    functions, function_ids = _numbered(map(itemgetter(0), lines))
    strings, string_ids = _numbered(chain.from_iterable(each[:3] for each in functions))
    columns = _Columns(
        list(frames),
        provenance_ids,
        [resolved.is_folded for _, resolved in frames.values()],
        list(accumulate(map(len, chains))),
        line_ids,
        function_ids,
        [each.line % (1 << 63) for each in lines],  # damaged DWARF can give any number
        [each.column % (1 << 63) for each in lines],
        string_ids[0::3],
        string_ids[1::3],
        string_ids[2::3],
        [each.start_line % (1 << 63) for each in functions],
    )
    header = {
        "spelling": demangle.spelling() if spelling is None else spelling,
        "provenances": list(map(_provenance_json, provenances)),
        "layout": layout.to_json() if layout else None,
        "lengths": list(map(len, columns)),
    }
    numbers = [struct.pack(f"<{len(c)}{kind}", *c) for kind, c in zip(_COLUMN_TYPES, columns)]
    text = "\0".join([each.replace("\0", "") for each in strings])
    return b"".join([json.dumps(header).encode(), b"\n", *numbers, encode(text)])


def _numbered(values: Iterable[_Key]) -> tuple[list[_Key], list[int]]:
    """The distinct values, and each value's index among them."""
    numbers: dict[_Key, int] = defaultdict(count().__next__)
    indexes = list(map(numbers.__getitem__, values))
    return list(numbers), indexes


def _provenance_json(provenance: Provenance) -> dict[str, Any]:
    losses = list(map(_loss_json, provenance.losses))
    return {**provenance._asdict(), "detail": provenance.detail.label, "losses": losses}


def _loss_json(loss: Problem) -> list[Any]:
    return [loss.code.value, dict(loss.details), loss.quote, list(map(_loss_json, loss.causes))]


def _provenance(row: dict[str, Any]) -> Provenance:
    losses = tuple(map(_loss, row["losses"]))
    return Provenance(**{**row, "detail": Detail[row["detail"].upper()], "losses": losses})


def _loss(row: list[Any]) -> Problem:
    value, details, quote, causes = row
    code = _LOSSES.get(value, Doubt.EARLIER_LOSS)
    return Problem(code, details=details, quote=quote, causes=tuple(map(_loss, causes)))


def _from_first_format(note: dict[str, Any]) -> bytes:
    """The first format was plain JSON, with losses as sentences and no version."""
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
        lines = tuple(map(Line, _pick(functions, numbers[::2]), numbers[1::2]))
        frames[address] = provenances[origin], Resolved(lines, bool(is_folded))
    layout = Layout.from_json(note["debug_layout"]) if note["debug_layout"] else None
    return _encode(frames, layout, spelling="")  # so that the display names are made anew
