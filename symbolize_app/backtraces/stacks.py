"""Recognizes a run of frames by its shape, under any heading or none.

A form with one frame on each line is a row of `_TABLE`. The forms that are not lines of frames
have a reader each: Go's tracebacks, lists of addresses, and frames as JSON.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from symbolize_app.backtraces.cursor import LogCursor
from symbolize_app.backtraces.deaths import report_in
from symbolize_app.backtraces.entries import FRAMES_AS_JSON, Entry, Level
from symbolize_app.backtraces.trace import LoggedFrame, is_alike, is_among_libraries
from symbolize_app.profile.formats import go_traceback as go
from symbolize_app.profile.formats.go_traceback import Goroutine
from symbolize_app.symbolizer.module import base_name
from symbolize_app.util import limits


class Stack(NamedTuple):
    form: str
    frames: list[LoggedFrame]  # innermost first
    is_sketch: bool = False  # the same report may go on to print a better one
    goroutines: Counter[Goroutine] | None = None  # all of a Go dump, whose first has the frames


_HEX = "[0-9a-fA-F]{1,16}"
_NUMBER, _ADDRESS = r"(?P<number>\d{1,4})", f"0x(?P<address>{_HEX})"
_NAME, _PATH, _OFFSET = "(?P<name>.*?)", r"(?P<path>[^\s()]+?)", f"0x(?P<offset>{_HEX})"
_PLACE = r"(?P<file>[\w./<>+@~-]+):(?P<line>\d{1,9})(?::\d+)?"
_BUILD_ID = r"\(BuildId: (?P<build_id>[0-9a-fA-F]+)\)"
_SYMBOL = rf"(?:\((?:(?P<name>[\w.$]+)\+0x(?P<name_offset>{_HEX})|\+{_OFFSET}|-0x\w+)?\) ?)"
_GLIBC = rf"(?:(?P<title>[^\s\"].{{0,300}}?){_SYMBOL}|{_PATH} ?|(?<![^:\s] ))\[{_ADDRESS}\]"
_MODULE = rf"\({_PATH}(?::\w+)?\+{_OFFSET}\)(?: {_BUILD_ID})?"
_SOURCE = rf"(?: ?(?:at )?(?<= ){_PLACE}| ?(?:at|from) {_PATH})?"
_IN_FUNCTION = rf"\({_NAME}\+0x(?P<name_offset>{_HEX})\)"
_TABLE = (
    ("markup", rf"\{{\{{\{{bt:{_NUMBER}:{_ADDRESS}(?::(?P<mode>ra|pc))?\}}\}}\}}"),
    # #2 0x55aa1004a21e in main (/opt/srv+0x4a21e) (BuildId: ab12)
    ("sanitizer", rf"#{_NUMBER} (?:0x\w+ +(?:in )?)?{_NAME}(?<= )(?:{_PLACE} )?{_MODULE}"),
    # #2  0x000055aa1004a21e main (srv + 0x4a21e)
    ("systemd", rf"#{_NUMBER} +{_ADDRESS} {_NAME} \({_PATH} \+ {_OFFSET}\)"),
    # #2  0x000055aa1004a21e in main (argc=1) at srv.c:4
    ("gdb", rf"#{_NUMBER} +(?:{_ADDRESS} in )?(?!0x){_NAME} \((?:\w+=.*)?\){_SOURCE}"),
    # #2 0x55aa1004a21e in main srv.c:4, as MySQL, cpptrace and the sanitizers print it
    ("numbered", rf"#{_NUMBER} +(?:{_ADDRESS}|\(inlined\))(?: +(?:in )?|$){_NAME}{_SOURCE}"),
    # #2: main [0x55aa1004a21e]
    ("envoy", rf"#{_NUMBER}: (?:{_NAME} )?\[{_ADDRESS}\]"),
    # 2. srv.cpp:4: main @ 0x4a21e in /opt/srv
    ("clickhouse", rf"{_NUMBER}\. (?:{_PLACE}: )?{_NAME} @ {_ADDRESS}(?: in {_PATH})?"),
    ("clickhouse", rf"\d+\.\d+\. inlined from {_PLACE}: {_NAME}"),
    # @ 0x55aa1004a21e 64 main, where 64 is the frame's size
    ("abseil", rf"(?<!PC: )@ +{_ADDRESS}(?: +(?:\d+|\(unknown\))(?= +\S))?(?: +{_NAME})?"),
    # 2: (OSD::tick()+0x1c4) [0x55aa1004b3d4]
    ("ceph", rf"(?:{_NUMBER}: )?\(\(\)\+{_OFFSET}\) \[{_ADDRESS}\]"),
    ("ceph", rf"(?:{_NUMBER}: |(?<!\S )){_IN_FUNCTION} \[{_ADDRESS}\]"),
    ("ceph", rf"(?:{_NUMBER}: |(?<![^\"]))(?P<name>\w+)\(\)"),
    ("ceph", rf"{_NUMBER}: (?=\S+\(){_GLIBC}"),
    # srv.cc:4(main)[0x55aa1004a21f], as MariaDB prints it
    ("glibc", rf"(?:\?\?:0|(?=\S+\.[A-Za-z]+:){_PLACE})\({_NAME}\)\[{_ADDRESS}\]"),
    # ./srv(main+0x1c) [0x55aa1004a21f]
    ("glibc", _GLIBC),
    # 2: 0xb78db3 node::Abort() [node]
    ("node", rf"{_NUMBER}: {_ADDRESS} (?!- ){_NAME} \[{_PATH}\]"),
    # 2: 0x55aa1004a21f - srv::main, where only RUST_BACKTRACE=full has the address
    ("rust", rf"{_NUMBER}: +(?:{_ADDRESS} - )?(?P<name>\S.*?)"),
    # main.main, as zap prints it above its place
    ("go", r"^\s*(?P<name>[\w./~%-]+\.[\w.(*)\[\]-]*[\w\]])"),
)
# A pattern ends with the line, so that a prefix of any form may precede it.
_SHAPES = [(form, re.compile(rf'(?<![^\s="]){pattern}"?,?$')) for form, pattern in _TABLE]
_SOURCE_LINE = re.compile(
    rf"(?:(?<!\S)at |^\s*\t|^\s+(?=\S+\.go:)){_PLACE}$|\sat (?P<path>/[^\s:]+)$"
)
_KIN = {"numbered": "sanitizer", "ceph": "glibc"}  # one stack may have frames of both forms
_DECREMENTED = ("sanitizer", "numbered")  # these have taken 1 off each return address

MARKERS = (
    r"\[0x[0-9a-f]{4,16}\]($|[^ :[])",
    r" 0x[0-9a-f]{4,16} - ",
    r"   0x[0-9a-f]{4,16}( |$|\r|\n)",
    r"\+0x[0-9a-f]+\)( \(BuildId|$|\r|\n|\\)",
    *("@ 0x[0-9a-f]{4}", "#0 0x", "#0  0x", ", at: 0x", "tack trace: [0-9]"),
    *(r"\{mmap:", r"\{bt:0:0x", ":elf:", "panicking::"),
    r'acktrace(:|=| below:|\\?" ?: ?["[])',
    r"goroutine [0-9]+ (gp=|\[)",
)
"""One of these is in the line where a stack starts, or in its heading. `grep -E` takes them too."""

_FOREIGN_LINES = 3  # of other threads, between two frames
_DEEPEST_BRACKETS = 16
_FIXED_BELOW = 1 << 32  # a program that is mapped below this is not position-independent
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]")
_FUNCTION = re.compile(r"(?!\d)(?:[\w:*&]+ ){0,3}?[\w:.$~*&/%-]*(?: const| &&?| )*", re.ASCII)
_NO_NAMES = ("", "<unknown>", "(unknown)", "<null>", "n/a")
_DECORATION = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]|(?<!operator)\(\)$")
_RUST_RUNTIME = re.compile(r"<?(?:std|core|alloc|tokio)::|_*rust|_start$|$")
_FILE_NAME = re.compile(r"[\w./+-]*[A-Za-z][\w./+-]*")


class StackReader:
    def __init__(self, cursor: LogCursor) -> None:
        self._cursor = cursor
        self._markup = defaultdict[str, _Markup](_Markup)  # by stream

    def read(self, entry: Entry) -> Stack | None:
        """Returns the stack that starts at the cursor's entry, if any, and moves past it."""
        cursor = self._cursor
        if "{{{" in entry.text:
            if len(self._markup) > limits.LOG_STREAMS:
                self._markup.clear()
            self._markup[entry.stream].note(cursor)
        stack = _go_dump(cursor) or _json_frames(entry, cursor) or _address_list(entry, cursor)
        if stack or not (first := _match(cursor.text())):
            return stack
        frames, forms, length = self._run(first[0])
        form = next((name for name in ("sanitizer", "ceph") if name in forms), first[0])
        if len(frames) < 2 or not _is_credible(form, frames, cursor):
            return None
        frames = _with_headings(form, frames[: limits.TRACE_FRAMES], cursor)
        cursor.advance(length)
        return Stack(form, frames, is_sketch=form == "go")

    def _run(self, first_form: str) -> tuple[list[LoggedFrame], set[str], int]:
        """Reads a stack at the cursor. Returns its frames, their formats, and its entry count."""
        cursor, frames, forms = self._cursor, list[LoggedFrame](), set[str]()
        length, last = 0, -1
        for distance in range(limits.TRACE_FRAMES * 4):
            if distance - length > _FOREIGN_LINES:
                break
            text = cursor.text(distance)
            found = _match(text, first_form)
            # Some handlers print the frames that have a symbol in another form than the rest.
            if not found and distance == length and (other := _match(text)):
                found = (first_form, other[1]) if other[1].get("address") else None
            if found:
                form, fields = found
                number = int(fields.get("number") or -1)
                skipped = list(filter(None, map(cursor.peek, range(length, distance))))
                is_next = number == last + 1 if number >= 0 else all(map(_is_chatter, skipped))
                # Rust's short form leaves numbers out, and `worker 12: alice` is no frame.
                may_jump = not skipped and (not frames or "0x" in text or "::" in text)
                is_in_order = (is_next or may_jump) and not 0 <= number <= last
                if not is_in_order or any(map(report_in, skipped)):
                    break
                frame, mode = _frame(form, fields), fields.get("mode", "ra")
                if form == "markup":
                    frame = self._markup[cursor.stream].placed(frame, number, mode)
                if int(fields.get("address") or "1", 16):  # an unwinder's last address may be 0
                    frames.append(frame)
                forms.add(form)
                last = max(last, number)
            elif frames and not frames[-1].file and (source := _SOURCE_LINE.search(text)):
                frames[-1] = _with_source(frames[-1], source.groupdict(""))
            else:
                continue
            length = distance + 1
        return frames, forms, length


def _match(text: str, like: str = "") -> tuple[str, dict[str, str]] | None:
    """Returns a frame line's format and fields, or None. `like` limits it to related formats."""
    for form, pattern in _SHAPES:
        is_kin = not like or _KIN.get(form, form) == _KIN.get(like, like)
        if is_kin and (form != "glibc" or "[0x" in text[-24:]) and (match := pattern.search(text)):
            fields = match.groupdict("")
            has_code = fields.get("address") or fields.get("offset") or fields.get("file")
            if has_code or fields["name"] in _NO_NAMES or _function(fields["name"]):
                return form, fields
    return None


def _frame(form: str, fields: dict[str, str]) -> LoggedFrame:
    numbers = map(fields.get, ("address", "offset", "name_offset"))
    address, offset, name_offset = (int(digits, 16) if digits else None for digits in numbers)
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
    """Adds the file and line. A named frame may be inlined, so it loses its runtime address."""
    if not fields["file"]:
        return frame._replace(path=fields["path"])
    frame = LoggedFrame(name=frame.name) if frame.name and frame.base is None else frame
    return frame._replace(file=fields["file"], line=int(fields["line"]))


def _function(text: str) -> str:
    """Returns the function's name, or "" if the text is something else, such as a message."""
    name = bare = _DECORATION.sub("", text.strip())
    if name in _NO_NAMES or re.search(r"@|://|\w=\w", name):
        return ""
    bare = re.sub(r"operator ?(?:new|delete|\(\)|[^\w\s(]+)|->", "_", bare)
    for _ in range(_DEEPEST_BRACKETS):
        bare = _BRACKETS.sub("", bare)
    has_return_type = " " in bare.strip() and ("(" in name or "<" in name)
    return name if _FUNCTION.fullmatch(bare) and (has_return_type or " " not in bare) else ""


def _path_in(title: str) -> str:
    """Returns the program in an `argv[0]` such as `./srv` or `postgres: alice db`, or else ""."""
    words = [word for word in title.split() if _FILE_NAME.fullmatch(word.rstrip(":"))]
    if len(words) > 1 and title.startswith(words[0]) and re.fullmatch(r"[a-z-]+:", words[0]):
        return words[0][:-1]
    return max(reversed(words), key=lambda word: "/" in word, default="").rstrip(":")


def _is_chatter(entry: Entry) -> bool:
    """Tells whether an entry between two frames is another thread's, and heads no new stack."""
    return entry.level is Level.INFO and not re.search(r":$|trace|stack", entry.text)


def _is_credible(form: str, frames: list[LoggedFrame], cursor: LogCursor) -> bool:
    """Tells a stack from a few lines that merely end in an address, or from a numbered list."""
    if form == "go":
        return all(frame.file for frame in frames)
    if form == "glibc":  # a static program prints nothing but the addresses
        is_static = len(frames) > 2 and cursor.text().strip().startswith("[0x")
        return is_static or bool(re.search(r"(?:\)|/\S+) ?\[0x", cursor.text()))
    if any(frame.address or frame.file or _RUST_RUNTIME.match(frame.name) for frame in frames):
        return True
    return any(entry.text.endswith("backtrace:") for entry in cursor.before(1))


_PC = re.compile(rf"PC: @ +0x({_HEX})(?: +\(unknown\)(?= +\S))?(.*)")
_MAPPING = re.compile(rf"Address mapping: ({_HEX})-({_HEX}) (\S+)")
_MODULE_ID = re.compile(r"[mM]odule (\S+) with build-id:? ([0-9a-f]+)")
_PROGRAM_ID = re.compile(r"(?i:build[ _]?id)(?:\[\w+\])?[:=] ?([0-9a-fA-F]{16,64})\b")


def _with_headings(form: str, frames: list[LoggedFrame], cursor: LogCursor) -> list[LoggedFrame]:
    """Adds the faulting address, paths and build IDs that the lines above a stack give."""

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
        ids = {base_name(module[1]): module[2] for module in above(_MODULE_ID, 64)}
        return [frame._replace(build_id=ids.get(base_name(frame.path), "")) for frame in frames]
    if form in ("clickhouse", "numbered", "addresses") and (
        found := next(above(_PROGRAM_ID, 12), None)
    ):
        return [_with_program_id(frame, found[1]) for frame in frames]
    return frames


def _with_program_id(frame: LoggedFrame, build_id: str) -> LoggedFrame:
    """Adds the program's build ID to a frame, unless the frame lies in a library."""
    if not frame.address or is_among_libraries(frame.address) or ".so" in frame.path:
        return frame
    return frame._replace(build_id=build_id, base=0 if frame.address < _FIXED_BELOW else None)


_INTEGER = rf"(0x{_HEX}|0|[1-9]\d{{0,18}})"
_MARKUP_MODULE = re.compile(rf"\{{module:{_INTEGER}:([^:]*):elf:([0-9a-fA-F]*)\}}")
_MARKUP_MAPPING = re.compile(rf"\{{mmap:{_INTEGER}:{_INTEGER}:load:{_INTEGER}:\w*:{_INTEGER}\}}")


class _Markup:
    """Collects the modules and mappings that a process announces in LLVM's symbolizer markup."""

    def __init__(self) -> None:
        self.modules: dict[int, tuple[str, str]] = {}  # path and build ID
        self.mappings: list[list[int]] = []  # start, size, module and ELF address
        self.is_sanitizers = False

    def note(self, cursor: LogCursor) -> None:
        text = cursor.text()
        for number, path, build_id in _MARKUP_MODULE.findall(text):
            if int(number, 0) in self.modules or len(self.modules) > limits.PERF_MAPPINGS:
                self.modules, self.mappings = {}, []  # another process has started
            if not self.modules:
                self.is_sanitizers = any("Sanitizer" in line.text for line in cursor.before(10))
            self.modules[int(number, 0)] = path, build_id
        self.mappings += ([int(part, 0) for part in row] for row in _MARKUP_MAPPING.findall(text))
        del self.mappings[limits.PERF_MAPPINGS :]

    def placed(self, frame: LoggedFrame, number: int, mode: str) -> LoggedFrame:
        frame = frame._replace(is_exact=mode == "pc")
        if self.is_sanitizers and not mode:  # contrary to the format, sanitizers subtract 1
            frame = LoggedFrame(frame.address + bool(number), is_exact=not number)
        for start, size, module, elf_address in reversed(self.mappings):
            if 0 <= frame.instruction - start < size and module in self.modules:
                path, build_id = self.modules[module]
                return frame._replace(base=start - elf_address, path=path, build_id=build_id)
        return frame


GOROUTINE = re.compile(rf"\b{go.HEADER_START}")
_NEW_DUMP = re.compile(r"panic|fatal|SIG[A-Z]")
_TOO_MANY = Goroutine("unknown", 0, False, (), (go.GoCall("[too many stacks]", "?"),), None)


class _GoLines(Sequence[str]):
    """Gives Go's traceback parser the lines from the cursor on, without their log prefix."""

    def __init__(self, cursor: LogCursor, prefix: str) -> None:
        self._cursor, self._prefix = cursor, prefix

    def __len__(self) -> int:
        return limits.TRACE_FRAMES * 2

    def __getitem__(self, index: Any) -> Any:
        text, size = self._cursor.text(index), len(self._prefix)
        return text[size:] if size and is_alike(text[:size], self._prefix) else text


def _go_dump(cursor: LogCursor) -> Stack | None:
    """Reads one dump of goroutines and moves past it. Returns None if none starts at the cursor."""
    goroutines, frame_count, first, distance = Counter[Goroutine](), 0, "", 0
    while distance <= (_FOREIGN_LINES if first else 0):
        text = cursor.text(distance)
        if not (header := GOROUTINE.search(text)):
            distance += _FOREIGN_LINES + 1 if _NEW_DUMP.search(text) else 1
            continue
        if header[1] == first:
            break
        cursor.advance(distance)
        prefix = text[: header.start()]
        if not (found := go.parse_goroutine(_GoLines(cursor, prefix.strip() and prefix))):
            break
        cursor.advance(found.length)
        first, distance, goroutine = first or header[1], 0, found.goroutine
        if goroutine not in goroutines:  # past the limit it loses its stack, and is still counted
            frame_count += len(goroutine.calls) + 1
            goroutine = _TOO_MANY if frame_count > limits.LOG_FRAMES else goroutine
        if found.number:
            goroutines[goroutine] += 1
    calls = next((goroutine.calls for goroutine in goroutines if goroutine.calls), ())
    frames = [LoggedFrame(name=_function(name), file=file, line=at) for name, file, at, _ in calls]
    return Stack("go", frames[: limits.TRACE_FRAMES], goroutines=goroutines) if first else None


_LABEL = re.compile(r"(?:[bB]acktrace(?: below)?|Stack trace|, at):")
_LISTED = re.compile(rf"(?<!\S)(?:([\w./+-]+)\+)?0x({_HEX})(?!\S)")
_LIST_LINE = re.compile(rf"(?:^|(?<=[:|\] ] ))(?: *{_LISTED.pattern}| *{_BUILD_ID})+$")
_LIBRARY_SIZE = 0x200000  # libc is smaller than this, and Seastar programs' code lies above it


def _address_list(entry: Entry, cursor: LogCursor) -> Stack | None:
    """Reads and moves past the addresses after a label such as `Backtrace:`, or returns None."""
    if not (label := _LABEL.search(entry.text)):
        return None
    listed, length = entry.text[label.end() :].strip(), 1
    while not entry.text[label.end() :] and length <= limits.TRACE_FRAMES:
        text = cursor.text(length)
        if "callstack" in text or not (line := _LIST_LINE.search(text)):
            break
        listed, length = f"{listed} {line[0]}".strip(), length + 1
    rows = [(path, int(at, 16)) for path, at in _LISTED.findall(listed)[: limits.TRACE_FRAMES]]
    if len(rows) < 2 or not _LISTED.match(listed):
        return None
    if label[0].startswith("Stack") or rows[0][1] >= _FIXED_BELOW:
        frames = [LoggedFrame(at, base=0 if path else None, path=path) for path, at in rows]
        stack = Stack("addresses", _with_headings("addresses", frames, cursor), is_sketch=True)
    else:
        stack = Stack("seastar", list(_seastar_frames(rows, listed)))
    cursor.advance(length)
    return stack


def _seastar_frames(rows: list[tuple[str, int]], listed: str) -> Iterator[LoggedFrame]:
    """Yields Seastar's frames. It prints ELF addresses less 1, and then the program's build ID."""
    build_id = found[1] if (found := re.search(_BUILD_ID, listed)) else ""
    # The first frame is the handler's, in the program. Some versions print no library's path.
    lacks_paths = rows[0][1] >= _LIBRARY_SIZE and not any(path for path, _ in rows)
    for path, address in rows:
        if address >= _FIXED_BELOW or (lacks_paths and address < _LIBRARY_SIZE):
            yield LoggedFrame(address + 1, is_elsewhere=True)
        else:
            yield LoggedFrame(address + 1, base=0, path=path, build_id="" if path else build_id)


_FIXED_ADDRESS = 2  # ET_EXEC
_PIECES = 16  # container runtimes split a line every 16 KB


def _json_frames(entry: Entry, cursor: LogCursor) -> Stack | None:
    """Reads and moves past MongoDB's `{"backtrace":[{"b":..., "o":...}]}`, or returns None."""
    if not (start := FRAMES_AS_JSON.search(entry.text)):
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

    modules = {number(row, "b"): row for row in objects(report.get("processInfo"), "somap")}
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
