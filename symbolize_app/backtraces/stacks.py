"""Recognizes a run of frames by its shape, under any heading or none.

A form with one frame on each line is a row of `_SHAPES`. The forms that are not lines of frames
have a reader each: Go's tracebacks, lists of addresses, and frames as JSON.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from symbolize_app.backtraces.cursor import LogCursor
from symbolize_app.backtraces.entries import FRAMES_AS_JSON, Entry, Level
from symbolize_app.backtraces.trace import LoggedFrame, is_among_libraries
from symbolize_app.profile.formats.go_traceback import (
    HEADER_START,
    Call,
    Goroutine,
    parse_goroutine,
)
from symbolize_app.util import limits


class Stack(NamedTuple):
    form: str
    frames: list[LoggedFrame]  # innermost first
    is_sketch: bool = False  # the same report may go on to print a better one
    goroutines: Counter[Goroutine] | None = None  # all of a Go dump, whose first has the frames


class _Shape(NamedTuple):
    form: str
    pattern: re.Pattern[str]  # its groups are named as `_frame` reads them


def _shape(form: str, pattern: str) -> _Shape:
    """A pattern ends with the line, so that a prefix of any form may precede it."""
    return _Shape(form, re.compile(rf'(?<![^\s="]){pattern}"?,?$'))


_HEX = "[0-9a-fA-F]{1,16}"
_NUMBER, _ADDRESS = r"(?P<number>\d{1,4})", f"0x(?P<address>{_HEX})"
_NAME, _PATH, _OFFSET = "(?P<name>.*?)", r"(?P<path>[^\s()]+?)", f"0x(?P<offset>{_HEX})"
_PLACE = r"(?P<file>[\w./<>+@~-]+):(?P<line>\d{1,9})(?::\d+)?"
_BUILD_ID = r"\(BuildId: (?P<build_id>[0-9a-fA-F]+)\)"
_SYMBOL = rf"(?:\((?:(?P<name>[\w.$]+)\+0x(?P<name_offset>{_HEX})|\+{_OFFSET}|-0x\w+)?\) ?)"
_GLIBC = rf"(?:(?P<title>[^\s\"].{{0,300}}?){_SYMBOL}|{_PATH} ?|(?<![^:\s] ))\[{_ADDRESS}\]"
_SHAPES = (
    _shape("markup", rf"\{{\{{\{{bt:{_NUMBER}:{_ADDRESS}(?::(?P<mode>ra|pc))?\}}\}}\}}"),
    # #2 0x55aa1004a21e in main (/opt/srv+0x4a21e) (BuildId: ab12)
    _shape(
        "sanitizer",
        rf"#{_NUMBER} (?:0x\w+ +(?:in )?)?{_NAME} ?(?:{_PLACE} )?"
        rf"\({_PATH}(?::\w+)?\+{_OFFSET}\)(?: {_BUILD_ID})?",
    ),
    # #2  0x000055aa1004a21e main (srv + 0x4a21e)
    _shape("systemd", rf"#{_NUMBER} +{_ADDRESS} {_NAME} \({_PATH} \+ {_OFFSET}\)"),
    # #2  0x000055aa1004a21e in main (argc=1) at srv.c:4
    _shape(
        "gdb",
        rf"#{_NUMBER} +(?:{_ADDRESS} in )?{_NAME} \((?:\)|.*\) (?:at {_PLACE}|from {_PATH}))",
    ),
    # #2 0x55aa1004a21e in main srv.c:4, as MySQL, cpptrace and the sanitizers print it
    _shape(
        "numbered",
        rf"#{_NUMBER} +(?:{_ADDRESS}|\(inlined\))(?: +(?:in )?|$){_NAME}"
        rf"(?: ?(?:at )?(?<= ){_PLACE}| ?at {_PATH})?",
    ),
    # #2: main [0x55aa1004a21e]
    _shape("envoy", rf"#{_NUMBER}: (?:{_NAME} )?\[{_ADDRESS}\]"),
    # 2. srv.cpp:4: main @ 0x4a21e in /opt/srv
    _shape("clickhouse", rf"{_NUMBER}\. (?:{_PLACE}: )?{_NAME} @ {_ADDRESS}(?: in {_PATH})?"),
    _shape("clickhouse", rf"\d+\.\d+\. inlined from {_PLACE}: {_NAME}"),
    # @ 0x55aa1004a21e 64 main, where 64 is the frame's size
    _shape("abseil", rf"(?<!PC: )@ +{_ADDRESS}(?: +(?:\d+|\(unknown\))(?= +\S))?(?: +{_NAME})?"),
    # 2: (OSD::tick()+0x1c4) [0x55aa1004b3d4]
    _shape("ceph", rf"(?:{_NUMBER}: )?\(\(\)\+{_OFFSET}\) \[{_ADDRESS}\]"),
    _shape(
        "ceph", rf"(?:{_NUMBER}: |(?<!\S ))\({_NAME}\+0x(?P<name_offset>{_HEX})\) \[{_ADDRESS}\]"
    ),
    _shape("ceph", rf"(?:{_NUMBER}: |(?<![^\"]))(?P<name>\w+)\(\)"),
    _shape("ceph", rf"{_NUMBER}: (?=\S+\(){_GLIBC}"),
    # srv.cc:4(main)[0x55aa1004a21f], as MariaDB prints it
    _shape("glibc", rf"(?=\S+\.[a-z]+:){_PLACE}\({_NAME}\)\[0x{_HEX}\]"),
    # ./srv(main+0x1c) [0x55aa1004a21f]
    _shape("glibc", _GLIBC),
    # 2: 0x55aa1004a21f - srv::main, where only RUST_BACKTRACE=full has the address
    _shape("rust", rf"{_NUMBER}: +(?:{_ADDRESS} - )?(?P<name>\S.*?)"),
    # main.main, as zap prints it above its place
    _shape("go", r"^\s*(?P<name>[\w./~%-]+\.[\w.(*)\[\]-]*[\w\]])"),
)
_SOURCE_LINE = re.compile(rf"(?:(?<!\S)at |^\s*\t|^\s+(?=\S+\.go:)){_PLACE}$|\sat (?P<path>/\S+)$")
_KIN = {"numbered": "sanitizer", "ceph": "glibc"}  # one stack may have frames of both forms
_DECREMENTED = ("sanitizer", "numbered")  # these have taken 1 off each return address

MARKERS = (
    r"\[0x[0-9a-f]{4,16}\]($|[^ :[])",
    r" 0x[0-9a-f]{4,16} - ",
    r"   0x[0-9a-f]{4,16}( |$|\r|\n)",
    r"\+0x[0-9a-f]+\)( \(BuildId|$|\r|\n|\\)",
    *("@ 0x[0-9a-f]{4}", "#0 0x", "#0  0x", "#1  0x", ", at: 0x", "tack trace: 0x"),
    *(r"\{\{\{mmap:0x", r"\{\{\{bt:0:0x", r"\{\{\{bt:1:0x", ":elf:", "panicking::"),
    r'acktrace(:|=| below:|\\?" ?: ?["[])',
    r"goroutine [0-9]+ (gp=|\[)",
)
"""One of these is in the line where a stack starts, or in its heading. `grep -E` takes them too."""

_FOREIGN_LINES = 3  # of other threads, between two frames
_FIXED_BELOW = 1 << 32  # a program that is mapped below this is not position-independent
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]")
_FUNCTION = re.compile(r"(?:[\w:*&]+ ){0,3}?[\w:.$~*&/%-]*(?: const| volatile| &&?| )*", re.ASCII)
_NO_NAMES = ("", "<unknown>", "(unknown)", "<null>", "n/a")
_DECORATION = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]|(?<!operator)\(\)$")
_RUST_RUNTIME = re.compile(r"<?(?:std|core|alloc|tokio)::|_*rust|_start$|$")
_FILE_NAME = re.compile(r"[\w./+-]*[A-Za-z][\w./+-]*")


class StackReader:
    def __init__(self, cursor: LogCursor, ends_stack: Callable[[Entry], object]) -> None:
        self._cursor, self._ends_stack = cursor, ends_stack
        self._markup: dict[str, _Markup] = {}  # by stream

    def read(self) -> Stack | None:
        """Takes the stack that starts at the cursor, or leaves the cursor where it is."""
        cursor = self._cursor
        if "{{{" in cursor.text() or "Sanitizer" in cursor.text():
            if len(self._markup) > limits.LOG_STREAMS:
                self._markup.clear()
            self._markup.setdefault(cursor.stream, _Markup()).note(cursor.text())
        return _go_dump(cursor) or _json_frames(cursor) or _address_list(cursor) or self._rows()

    def _rows(self) -> Stack | None:
        cursor = self._cursor
        first = _match(cursor.text(), _SHAPES)
        if not first:
            return None
        form = first[0]
        kin = [
            shape for shape in _SHAPES if _KIN.get(shape.form, shape.form) == _KIN.get(form, form)
        ]
        frames, forms, length = self._run(kin)
        form = next((name for name in ("sanitizer", "ceph") if name in forms), form)
        if not _is_credible(form, frames, cursor):
            return None
        frames = _with_headings(form, frames, cursor)
        cursor.advance(length)
        return Stack(form, frames, is_sketch=form == "go")

    def _run(self, shapes: Sequence[_Shape]) -> tuple[list[LoggedFrame], set[str], int]:
        """Returns the frames from the cursor on, their forms, and how many entries they span."""
        cursor = self._cursor
        frames: list[LoggedFrame] = []
        forms, length, last = set[str](), 0, -1
        for distance in range(limits.TRACE_FRAMES * 4):
            text = cursor.text(distance)
            if distance - length > _FOREIGN_LINES:
                break
            if found := _match(text, shapes):
                form, fields = found
                number = int(fields.get("number") or -1)
                skipped = list(filter(None, map(cursor.peek, range(length, distance))))
                is_next = number == last + 1 if number >= 0 else all(map(_is_chatter, skipped))
                # Rust's short form leaves numbers out, and `worker 12: alice` is no frame.
                may_jump = not skipped and (not frames or "0x" in text or "::" in text)
                if 0 <= number <= last or not (is_next or may_jump):
                    break
                if any(map(self._ends_stack, skipped)):
                    break
                frame = _frame(form, fields)
                if form == "markup":
                    frame = self._markup[cursor.stream].placed(frame, number, fields["mode"])
                frames += (
                    [frame] if frame.address or not fields.get("address") or frame.file else []
                )
                forms.add(form)
                last = max(last, number)
            elif frames and not frames[-1].file and (source := _SOURCE_LINE.search(text)):
                frames[-1] = _with_source(frames[-1], source.groupdict(""))
            else:
                continue
            length = distance + 1
        return frames[: limits.TRACE_FRAMES], forms, length


def _match(text: str, shapes: Sequence[_Shape]) -> tuple[str, dict[str, str]] | None:
    for form, pattern in shapes:
        if form in ("glibc", "envoy") and "[0x" not in text[-24:]:
            continue
        if match := pattern.search(text):
            fields = match.groupdict("")
            if "0x" in match[0] or _function(fields["name"]) or fields["name"] in _NO_NAMES:
                return form, fields
    return None


def _frame(form: str, fields: dict[str, str]) -> LoggedFrame:
    address, offset, name_offset = (
        int(fields[key], 16) if fields.get(key) else None
        for key in ("address", "offset", "name_offset")
    )
    base = None if offset is None else (address or offset) - offset
    address = address or offset or 0
    is_exact = fields.get("number") == "0" and form in ("sanitizer", "systemd", "gdb")
    frame = LoggedFrame(
        address + bool(address and form in _DECREMENTED and not is_exact),
        is_exact,
        0 if base and base < _FIXED_BELOW else base,
        fields.get("path") or _path_in(fields.get("title", "")),
        fields.get("build_id", ""),
        _function(fields.get("name", "")),
        name_offset,
    )
    return _with_source(frame, fields) if fields.get("file") else frame


def _with_source(frame: LoggedFrame, fields: dict[str, str]) -> LoggedFrame:
    """A process with debug info prints a frame for each inlined call, all at one address."""
    if not fields["file"]:
        return frame._replace(path=fields["path"])
    frame = frame if frame.base is not None else LoggedFrame(name=frame.name)
    return frame._replace(file=fields["file"], line=int(fields["line"]))


def _function(text: str) -> str:
    """Returns the function's name, or "" if the text is something else, such as a message."""
    name = bare = _DECORATION.sub("", text.strip())
    if name in _NO_NAMES or re.search(r"@|://|\w=\w", name):
        return ""
    bare = re.sub(r"operator ?(?:new|delete|\(\)|[^\w\s(]+)|->", "_", bare)
    for _ in range(64):
        bare, count = _BRACKETS.subn("", bare)
        if not count:
            break
    has_return_type = " " in bare.strip() and ("(" in name or "<" in name)
    return name if _FUNCTION.fullmatch(bare) and (has_return_type or " " not in bare) else ""


def _path_in(title: str) -> str:
    """glibc prints `argv[0]`, which a server may have changed to `postgres: alice db SELECT`."""
    words = [word for word in title.split() if _FILE_NAME.fullmatch(word.rstrip(":"))]
    if len(words) > 1 and title.startswith(words[0]) and re.fullmatch(r"[a-z-]+:", words[0]):
        return words[0][:-1]
    return max(reversed(words), key=lambda word: "/" in word, default="").rstrip(":")


def _is_chatter(entry: Entry) -> bool:
    """Frames without numbers go on past another thread's entry, unless it may be a heading."""
    return entry.level is Level.INFO and not re.search(r":$|trace|stack", entry.text)


def _is_credible(form: str, frames: list[LoggedFrame], cursor: LogCursor) -> bool:
    """Tells a stack from a few lines that merely end in an address, or from a numbered list."""
    if len(frames) < 2:
        return False
    if form == "go":
        return all(frame.file for frame in frames)
    if form == "rust":
        return any(
            frame.address or frame.file or _RUST_RUNTIME.match(frame.name) for frame in frames
        ) or any(entry.text.endswith("backtrace:") for entry in cursor.before(1))
    if form == "glibc":  # a static program prints nothing but the addresses
        is_static = len(frames) > 2 and cursor.text().strip().startswith("[0x")
        has_symbol = any(
            frame.base is not None or frame.name or "/" in frame.path for frame in frames
        )
        return is_static or has_symbol or "() [" in cursor.text().replace(")[", ") [")
    return any(frame.address or frame.file for frame in frames)


_PC = re.compile(rf"PC: @ +0x({_HEX})(?: +\(unknown\)(?= +\S))?(.*)")
_MAPPING = re.compile(rf"Address mapping: ({_HEX})-({_HEX}) (\S+)")
_MODULE_ID = re.compile(r"[mM]odule (\S+) with build-id:? ([0-9a-f]+)")
_PROGRAM_ID = re.compile(r"(?i:build[ _]?id)(?:\[\w+\])?[:=] ?([0-9a-fA-F]{16,64})\b")


def _with_headings(form: str, frames: list[LoggedFrame], cursor: LogCursor) -> list[LoggedFrame]:
    """Adds what the lines above the frames say of them."""

    def above(pattern: re.Pattern[str], count: int) -> Iterator[re.Match[str]]:
        texts = (entry.text[: limits.FRAME_CHARACTERS] for entry in cursor.before(count))
        return filter(None, map(pattern.search, texts))

    if form == "abseil" and (pc := next(above(_PC, 2), None)) and (address := int(pc[1], 16)):
        # The frames may start with the handler's, and have or lack the interrupted one.
        after = next((at for at, frame in enumerate(frames, 1) if frame.address == address), 0)
        return [LoggedFrame(address, True, name=_function(pc[2])), *frames[after:]]
    if form == "envoy" and (mapping := next(above(_MAPPING, 4), None)):
        start, end = int(mapping[1], 16), int(mapping[2], 16)
        return [
            frame._replace(path=mapping[3], code_start=start)
            if start < frame.address <= end
            else frame
            for frame in frames
        ]
    if form == "systemd":
        ids = {module[1].rpartition("/")[2]: module[2] for module in above(_MODULE_ID, 64)}
        return [
            frame._replace(build_id=ids.get(frame.path.rpartition("/")[2], "")) for frame in frames
        ]
    if form in ("clickhouse", "numbered", "addresses") and (
        found := next(above(_PROGRAM_ID, 12), None)
    ):
        return [
            frame._replace(build_id=found[1], base=0 if frame.address < _FIXED_BELOW else None)
            if frame.address and not is_among_libraries(frame.address) and ".so" not in frame.path
            else frame
            for frame in frames
        ]
    return frames


_INTEGER = rf"(0x{_HEX}|0|[1-9]\d{{0,18}})"
_MARKUP_MODULE = re.compile(rf"\{{\{{\{{module:{_INTEGER}:([^:]*):elf:([0-9a-fA-F]*)\}}")
_MARKUP_MAPPING = re.compile(
    rf"\{{\{{\{{mmap:{_INTEGER}:{_INTEGER}:load:{_INTEGER}:\w*:{_INTEGER}\}}"
)


@dataclass
class _Markup:
    """The modules and mappings that one process has announced in LLVM's symbolizer markup."""

    modules: dict[int, tuple[str, str]] = field(default_factory=dict)  # path and build ID
    mappings: list[list[int]] = field(default_factory=list)  # start, size, module, ELF address
    is_sanitizers: bool = False

    def note(self, text: str) -> None:
        self.is_sanitizers |= "Sanitizer" in text
        for number, path, build_id in _MARKUP_MODULE.findall(text):
            if int(number, 0) in self.modules or len(self.mappings) > limits.PERF_MAPPINGS:
                self.modules, self.mappings = {}, []  # another process has started
            if len(self.modules) < limits.PERF_MAPPINGS:
                self.modules[int(number, 0)] = path, build_id
        if len(self.mappings) <= limits.PERF_MAPPINGS:
            self.mappings += (
                [int(part, 0) for part in row] for row in _MARKUP_MAPPING.findall(text)
            )

    def placed(self, frame: LoggedFrame, number: int, mode: str) -> LoggedFrame:
        frame = frame._replace(is_exact=mode == "pc")
        if self.is_sanitizers and not mode:  # against the format, they have taken 1 off
            frame = LoggedFrame(frame.address + bool(number), is_exact=not number)
        for start, size, module, elf_address in reversed(self.mappings):
            if 0 <= frame.instruction - start < size and module in self.modules:
                path, build_id = self.modules[module]
                return frame._replace(base=start - elf_address, path=path, build_id=build_id)
        return frame


GOROUTINE = re.compile(rf"\b{HEADER_START}")
_NEW_DUMP = re.compile(r"panic|fatal|SIG[A-Z]")
_TOO_MANY = Goroutine("unknown", 0, False, (), (Call("[too many stacks]", "?"),), None)


class _GoLines(Sequence[str]):
    """The lines from the cursor on, each without as long a prefix as the first one has."""

    def __init__(self, cursor: LogCursor, prefix: str) -> None:
        self._cursor, self._prefix = cursor, prefix

    def __len__(self) -> int:
        return limits.TRACE_FRAMES * 2

    def __getitem__(self, index: Any) -> Any:
        text, size = self._cursor.text(index), len(self._prefix)
        return text[size:] if size and is_alike(text[:size], self._prefix) else text


def is_alike(first: str, second: str) -> bool:
    """Tells whether two texts differ only in their numbers, as two prefixes of one logger do."""
    return re.sub(r"\d+", "0", first).strip() == re.sub(r"\d+", "0", second).strip()


def _go_dump(cursor: LogCursor) -> Stack | None:
    """Takes goroutines until the log goes on with something else, or another dump starts."""
    goroutines, frame_count = Counter[Goroutine](), 0
    first, distance = None, 0
    while distance <= (_FOREIGN_LINES if first else 0):
        text = cursor.text(distance)
        header = GOROUTINE.search(text)
        if not header:
            distance += _FOREIGN_LINES + 1 if _NEW_DUMP.search(text) else 1
            continue
        if header[1] == first:
            break
        cursor.advance(distance)
        found = parse_goroutine(
            _GoLines(cursor, text[: header.start()].lstrip() and text[: header.start()])
        )
        if not found:
            break
        cursor.advance(found.length)
        first, distance = first or header[1], 0
        if found.number:
            # Past the limit a goroutine loses its stack, so that the total stays right.
            is_new = found.goroutine not in goroutines
            frame_count += is_new * (len(found.goroutine.calls) + 1)
            goroutines[
                _TOO_MANY if is_new and frame_count > limits.LOG_FRAMES else found.goroutine
            ] += 1
    calls = next((goroutine.calls for goroutine in goroutines if goroutine.calls), ())
    frames = [
        LoggedFrame(name=_function(call.name), file=call.file, line=call.line) for call in calls
    ]
    return Stack("go", frames[: limits.TRACE_FRAMES], goroutines=goroutines) if first else None


_LABEL = re.compile(r"(?:[bB]acktrace(?: below)?|Stack trace|, at):")
_LISTED = re.compile(rf"(?<!\S)(?:([\w./+-]+)\+)?0x({_HEX})(?!\S)")
_LIST_LINE = re.compile(rf"(?:^|(?<=[:|\] ] ))(?: *{_LISTED.pattern}| *{_BUILD_ID})+$")
_LIBRARY_SIZE = 0x200000  # libc is smaller than this, and Seastar programs' code lies above it


def _address_list(cursor: LogCursor) -> Stack | None:
    """Takes the addresses after a label, on its line or on the next ones.

    Seastar's are ELF addresses with 1 taken off, and its program's build ID follows the last.
    """
    entry = cursor.peek()
    label = _LABEL.search(entry.text) if entry else None
    if not (entry and label):
        return None
    parts, length = [entry.text[label.end() :].strip()], 1
    if not _LISTED.match(parts[0]):
        while length <= limits.TRACE_FRAMES and not parts[0]:
            text = cursor.text(length)
            if "callstack" in text or not (line := _LIST_LINE.search(text)):
                break
            parts, length = [*parts, line[0]], length + 1
        parts[0] = ""
    listed = " ".join(parts)
    rows = [(path, int(digits, 16)) for path, digits in _LISTED.findall(listed)][
        : limits.TRACE_FRAMES
    ]
    if len(rows) < 2:
        return None
    if label[0].startswith("Stack") or rows[0][1] >= _FIXED_BELOW:
        frames = [
            LoggedFrame(address, base=0 if path else None, path=path) for path, address in rows
        ]
        stack = Stack("addresses", _with_headings("addresses", frames, cursor), is_sketch=True)
    else:
        build_id = found[1] if (found := re.search(_BUILD_ID, listed)) else ""
        # The first frame is the handler's, in the program. Some versions print no library's path.
        lacks_paths = rows[0][1] >= _LIBRARY_SIZE and not any(path for path, _ in rows)
        frames = [
            LoggedFrame(address + 1, is_elsewhere=True)
            if address >= _FIXED_BELOW or (lacks_paths and address < _LIBRARY_SIZE)
            else LoggedFrame(address + 1, base=0, path=path, build_id="" if path else build_id)
            for path, address in rows
        ]
        stack = Stack("seastar", frames)
    cursor.advance(length)
    return stack


_FIXED_ADDRESS = 2  # ET_EXEC
_PIECES = 16  # container runtimes split a line every 16 KB


def _json_frames(cursor: LogCursor) -> Stack | None:
    """Takes MongoDB's `{"backtrace":[{"b":..., "o":...}], "processInfo":{"somap":[...]}}`."""
    entry = cursor.peek()
    start = entry and FRAMES_AS_JSON.search(entry.text)
    if not (entry and start):
        return None
    text = entry.text[start.start() :]
    for pieces in range(1, _PIECES):
        with suppress(ValueError, RecursionError):
            report = json.JSONDecoder().raw_decode(text)[0]
            cursor.advance(pieces)
            return Stack("mongodb", list(_frames_of(report))[: limits.TRACE_FRAMES])
        if not (following := cursor.peek(pieces)):
            break
        text += following.text
    return None


def _frames_of(report: dict[str, Any]) -> Iterator[LoggedFrame]:
    def objects(parent: Any, key: str) -> list[dict[str, Any]]:
        rows = parent.get(key) if isinstance(parent, dict) else None
        return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []

    def text(row: dict[str, Any], key: str) -> str:
        return row[key][: limits.FRAME_CHARACTERS] if isinstance(row.get(key), str) else ""

    def number(row: dict[str, Any], key: str) -> int:
        return int(row[key], 16) if re.fullmatch(f"(?:0x)?{_HEX}", text(row, key)) else 0

    modules = {
        number(module, "b"): module for module in objects(report.get("processInfo"), "somap")
    }
    for row in objects(report, "backtrace"):
        start = number(row, "b")
        module = modules.get(start, {})
        yield LoggedFrame(
            start + number(row, "o") or number(row, "a"),
            base=(0 if module.get("elfType") == _FIXED_ADDRESS else start) if module else None,
            path=text(module, "path"),
            build_id=text(module, "buildId"),
            # In a library it is the nearest export, which is often another function.
            name=_function(text(row, "s")) if module and not module.get("path") else "",
        )
