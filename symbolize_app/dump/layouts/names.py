"""Works out from a file's path alone its kind, its node ("who") and its time ("when").

    web-1/2026-01-02T03-04-05Z/heap.prof    who: web-1         when: a time
    profile-db:9000-mem-before.pprof        who: db:9000       when: before the others
    heap_0002.prof                          who: nobody says   when: probably the second

A number may identify a node or count snapshots. This module guesses, and `rule.py` decides.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timezone
from enum import Enum
from functools import lru_cache
from typing import NamedTuple


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KIND_WORDS = {
    word: kind
    for kind, words in {
        "heap": "heap heapz mem memory memprof mprof jeprof jemalloc heapprof alloc allocs inuse",
        "cpu": "cpu cpuprof cprof perf",
        "goroutine": "goroutine goroutines stacks stack goroutineleak",
        "mutex": "mutex",
        "block": "block blocking",
        "contention": "contention",
        "threadcreate": "threadcreate threads",
    }.items()
    for word in words.split()
}
# A filler is never a node's name. A qualifier is not one beside a kind, as in `inuse_space`.
_FILLERS = _words(
    "profile profiles profiling pprof prof dump dumps debug pb proto gz zst bz2 xz txt folded"
    " collapsed mzfg"
)
_QUALIFIERS = _words(
    "space objects samples sampled with labels leak native go full raw data out delta"
)
_LOG_WORDS = _words("log logs stdout stderr out err crash crashes panic backtrace txt json jsonl")
_COUNTERS = _words("snapshot snapshots snap sample iteration iter round interval capture")
_LONE_COUNTERS = _words("run t take step try")  # only as a whole name, unlike in `cloud-run-1`
_ORDER = {
    **dict.fromkeys(_words("before previous prev earlier baseline"), -1),
    **dict.fromkeys(_words("after current later latest copy"), 1),
    **{word: place for place, word in enumerate(("1st", "2nd", "3rd", "4th", "5th"), 1)},
}
# These order files only beside the word for a kind or as a whole name, unlike in `front-end`.
_WEAK_ORDER = {
    **dict.fromkeys(_words("old start first initial base pre"), -1),
    **dict.fromkeys(_words("new end last final post second"), 1),
    "third": 2,
}
_STRONG = _FILLERS | _COUNTERS | frozenset(_ORDER)  # never a part of a node's name, at its end
_NOT_WHO = _STRONG | _QUALIFIERS | frozenset(_WEAK_ORDER) | frozenset(_KIND_WORDS)
_ALSO_HOSTS = frozenset(_WEAK_ORDER) | _words("data go native full raw out delta leak")
_IN_PLAIN_FILES = _NOT_WHO | _LONE_COUNTERS  # a name of only these says nothing of who
_IN_PLAIN_FOLDERS = _IN_PLAIN_FILES - _QUALIFIERS | _LOG_WORDS | {"nodes"}

_ADDRESS = (
    r"\d{1,3}(?:(?:\.\d{1,3}){3}|(?:-\d{1,3}){3}|(?:_\d{1,3}){3})(?:[:_-][1-9]\d{1,4})?(?![^\W_])"
)
_DATE_AND_TIME = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<dash>[-_.]?)(?P<month>[01]\d)(?P=dash)(?P<day>[0-3]\d)"
    r"(?:(?:[-_. T]|_T|[ -]at[ -])?(?P<hour>[0-2]\d)(?:h|(?P<colon>[-_:.]?))(?P<minute>[0-5]\d)"
    r"(?:(?:m|(?P=colon))(?P<second>[0-5]\d)s?"
    # A size may follow the fraction, as in 2026-01-02T03_04_05.000.4096.
    rf"(?:\.(?!{_ADDRESS})(?P<fraction>\d{{1,9}})(?:\.(?:[a-z_]+\.)?\d+(?=\.|$))?)?)?"
    r"(?:Z(?:_00)?|[-_]?UTC|(?P<sign>\+|-(?=[01]\d[:_]?[03]0\b))(?P<hours>\d\d)[-:_]?(?P<minutes>\d\d))?"
    r")?(?!\d)"
)
_UNIX_TIME = re.compile(r"(?<![^\W_])(1[4-9]\d{8})(?:\.?(\d{3}|\d{6}|\d{9}))?(?![^\W_])")
_TIME_OF_DAY = re.compile(
    r"(?<![^\W_])(?<!:)([0-2]\d:[0-5]\d(?::[0-5]\d)?)(?![\d:])"
    r"|(?<![^\W_])(?<!\d[-_.])([0-2]\d([-_])[0-5]\d\3[0-5]\d)(?![-_.]?\d)"  # not in an address
)
# jemalloc writes PREFIX.PID.N.iN, with m, u or f for other triggers than the interval.
_NUMBERED_BY_JEMALLOC = re.compile(r"(.*\.(\d{1,10}))\.(\d{1,19})\.(?:[imu]\d+|f)(?:\.heap.*)?")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TOKEN = re.compile(rf"([-_.,=()\s]*)({_UUID}|{_ADDRESS}|debug[=_-]?[012]\b|[^-_.,=()\s]+)")
_DEBUG_LEVEL = re.compile(r"debug[=_-]?[012]")
_UNIT = "s|secs?|seconds|m|min|h|hz"
_NUMBER = re.compile(rf"([0-9]{{1,19}})({_UNIT})?")
_SECONDS = {"m": 60, "min": 60, "h": 3600}
_WORD_AND_NUMBER = re.compile(r"(.*[^\W\d_])([0-9]{1,19})")
_WORD_AND_AMOUNT = re.compile(rf"(.*[^\W\d_])([0-9]{{1,19}}(?:{_UNIT})?)")
# An ID such as 9f3ac1, but not a host such as server1.
_RANDOM = re.compile(rf"{_UUID}|(?=.*\d)(?![a-z]{{3,}}\d{{1,3}}$)[0-9a-z]{{6,}}", re.I)
# Kubernetes makes the ends of pods' names from these characters.
_POD_HASH = r"(?:-[bcdfghjklmnpqrstvwxz2456789]{6,10})?-[bcdfghjklmnpqrstvwxz2456789]{5}(?![^\W_])"
_INSTANCE = re.compile(
    rf"[a-zA-Z][-_]?\d{{1,5}}(?:$|[.:])|\d-\d{{1,3}}$|{_POD_HASH}|{_ADDRESS}|{_UUID}|:\d"
)
_INSTANCE_MARKS = re.compile(
    rf"{_UUID}|{_POD_HASH}|(?<![^\W_])(?=[a-f]*\d)[0-9a-f]{{6,}}(?![^\W_])|\d+[a-z]?(?![^\W\d_])|\d+"
    r"|[-_][a-z](?![^\W_])"
)
_NUMBER_AND_ADDRESS = re.compile(
    r"(?<![^\W_])(?<!\d\.)(\d+)[-_.]((?:\d{1,3}\.){3}\d{1,3})(?!\.?\d)"
)
_PRIVATE_ADDRESS = re.compile(r"10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.")
_MOMENT = "\0"  # stands where a time was, so that the words around it stay apart


class Leaning(Enum):
    """Says whether a number in a path more likely identifies a node or counts its snapshots."""

    WHO = "who"  # web-2
    OPEN = "open"  # 2/heap.pprof, web.2.heap
    WHEN = "when"  # heap2, snapshot-2
    SURELY_WHEN = "surely when"  # heap_0002, web-1.heap.2


class Part(NamedTuple):
    """Holds the words of one folder's or file's name that may identify a node."""

    text: str
    rest: str = ""  # the text without its last number or random ID
    number: int | None = None
    leaning: Leaning = Leaning.WHO
    ends_in_id: bool = False  # in something like 1837465 or 9f3ac1, which may be random

    @property
    def leans_to_when(self) -> bool:
        return self.leaning in (Leaning.WHEN, Leaning.SURELY_WHEN)


class Name(NamedTuple):
    parts: tuple[Part, ...]  # the last is the file's own, and may have no text
    kind_words: tuple[str, ...] = ()  # those in the file's own name, else in a folder's
    time_nanos: int = 0  # the innermost time in the path; 0 if it has none
    is_time_exact: bool = False  # false for a date alone
    order: tuple[int, ...] = ()  # from words such as `before`, and from times of day
    is_marked: bool = False  # the file's own name has a time or an order
    is_by_jemalloc: bool = False  # jemalloc numbered it, and its last part is PREFIX.PID

    @property
    def kind(self) -> str:
        return _KIND_WORDS[self.kind_words[0]] if self.kind_words else ""


def is_instance(name: str) -> bool:
    """Tells whether a name looks like one replica's, as `web-2`, a pod name or an address do."""
    return bool(_INSTANCE.search(name))


def without_instance(name: str) -> str:
    """Returns what the names of a process's replicas share: `web` for `web-7d9f8b6c5-x2k4p`."""
    bare = _INSTANCE_MARKS.sub("", name.lower())
    return re.sub(r"([-_.:/])[-_.:/]+", r"\1", bare).strip("-_.:/")


def with_counters_apart(paths: list[str]) -> list[str]:
    """Reads `3.10.0.1.7` as snapshot 3 of host 10.0.1.7, by rewriting it to `3-10.0.1.7`.

    It does so only if the last four numbers are always a private IP, and the first four are not.
    """
    found = [match for match in map(_NUMBER_AND_ADDRESS.search, paths) if match]
    starts, ends = (all(_PRIVATE_ADDRESS.match(match[at]) for match in found) for at in (0, 2))
    is_counted = ends and not starts
    return [_NUMBER_AND_ADDRESS.sub(r"\1-\2", path) for path in paths] if is_counted else paths


def without_counter(name: str) -> str:
    """Drops a snapshot's number from before an IP address: `3.10.0.1.7` gives `10.0.1.7`."""
    return _NUMBER_AND_ADDRESS.sub(r"\2", name)


def read(stem: str, is_log: bool = False) -> Name:
    """Returns what a path without its extension says of its file's kind, time and node."""
    *folders, file = stem.split("/")
    kinds = (_KIND_WORDS.get(folder.lower(), "") for folder in reversed(folders))
    folder_kind = next(filter(None, kinds), "")
    own = _read_file(file, folder_kind, is_log)
    above = [_read_folder(folder, bool(own.kind_words)) for folder in folders]
    timed = next((name for name in (own, *reversed(above)) if name.time_nanos), own)
    return Name(
        (*(part for name in above for part in name.parts if part.text), *own.parts),
        own.kind_words or ((folder_kind,) if folder_kind else ()),
        timed.time_nanos,
        timed.is_time_exact,
        tuple(step for name in (*above, own) for step in name.order),
        bool(own.time_nanos or own.order),
        own.is_by_jemalloc,
    )


def who_of_log(stem: str) -> tuple[str, ...]:
    """Returns the parts of a log's path that identify its node, without any rotation number."""
    *folders, own = read(stem, is_log=True).parts
    is_rotated = own.leaning is not Leaning.WHO and (own.rest or folders)
    texts = (part.rest if part.leans_to_when else part.text for part in folders)
    return tuple(filter(None, (*texts, own.rest if is_rotated else own.text)))


class NodeIndex:
    """Finds the node that a name means, where a dump spells one node in several ways."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._exact = {_words_of(node): node for node in sorted(nodes)}
        shorter = set()
        for whole, node in self._exact.items():
            shorter.add((_words_of(re.split("[.:]", node)[0]), node))
            if is_instance(re.split("[-_]", node, maxsplit=1)[-1]):
                shorter.add((whole[1:], node))
        uses = Counter(words for words, _ in shorter)
        self._shorter = {words: node for words, node in shorter if words and uses[words] == 1}

    def named(self, name: str) -> str | None:
        """Returns the one node of that name, or None. `web-1` also finds `web-1.prod:6060`."""
        words = _words_of(name)
        is_number = "".join(words).isdecimal()
        return self._exact.get(words) or (None if is_number else self._shorter.get(words))

    def find(self, who: tuple[str, ...]) -> str | None:
        """Returns the node that a path's parts name, or None. `etcd-e1` names the node e1."""
        for text in ("/".join(who), *reversed(who)):
            if node := self.named(text) or self._inside(text):
                return node
        return None

    def _inside(self, text: str) -> str | None:
        if not text[:1].isdecimal() and (node := self._exact.get(_words_of(text.split(".")[0]))):
            return node
        words = _words_of(text)[:32]
        for length in range(len(words) - 1, 0, -1):
            for start in range(len(words) - length + 1):
                node = self._exact.get(words[start : start + length])
                goes_on = "".join(words[start + length :][:1]).isdecimal()
                if node and is_instance(node) and not goes_on:
                    return node
        return None


def _words_of(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.lower()))


class _Token:
    def __init__(self, separator: str, text: str) -> None:
        self.separator, self.text, self.word = separator, text, text.lower()
        self.is_number = bool(_NUMBER.fullmatch(text))


class _Words:
    """Splits a name into words, and strikes out those that are no part of a node's name."""

    def __init__(self, text: str) -> None:
        self._order: list[int] = []
        self._nanos, self._is_exact = 0, False
        self.tokens = _tokens(self._without_time(text))
        self.struck = {i for i, token in enumerate(self.tokens) if token.text == _MOMENT}

    def strike_run(self, start: int, step: int, words: frozenset[str]) -> None:
        """Strikes out `words` from index `start`, in direction `step`, up to any other word."""
        index = start
        while 0 <= index < len(self.tokens):
            token = self.tokens[index]
            if self._starts_host(index):
                return
            if token.word in words or _DEBUG_LEVEL.fullmatch(token.word):
                self.struck.add(index)
            elif (
                index not in self.struck and not (token.is_number and self._ends_name(index))
            ) or (step < 0 and token.is_number and self._word_at(index - 1) not in words):
                return
            index += step

    def kind_index(self) -> int | None:
        """Returns the index of the word for a profile kind, as `heap` in `cpu-1.heap`, or None."""
        found = [index for index, token in enumerate(self.tokens) if token.word in _KIND_WORDS]
        if not found:
            return None
        ends_name = self._ends_name(found[-1]) or self.tokens[found[-1] - 1].is_number
        return found[0] if found[0] == 0 and not ends_name else found[-1]

    def name(self) -> Name:
        steps = {**_ORDER, **_WEAK_ORDER}
        struck = [self.tokens[index].word for index in sorted(self.struck)]
        kind_words = tuple(word for word in struck if word in _KIND_WORDS)
        order = (*self._order, *(steps[word] for word in struck if word in steps))
        return Name((self._part(),), kind_words, self._nanos, self._is_exact, order)

    def _part(self) -> Part:
        kept = [index for index in range(len(self.tokens)) if index not in self.struck]
        if not kept:
            return Part("")
        padded = [index for index in kept if self._is_padded(index)]
        leads = self.tokens[kept[0]].is_number  # as in 2-web-1.pprof
        index = padded[-1] if padded else kept[0] if leads else kept[-1]
        token, text = self.tokens[index], self._join(kept)
        rest = self._join([other for other in kept if other != index])
        is_id = bool(_RANDOM.fullmatch(token.text))
        if number := _NUMBER.fullmatch(token.text):
            value = int(number[1]) * _SECONDS.get(number[2], 1)
            leaning = Leaning.SURELY_WHEN if padded else self._leaning(index, rest)
            return Part(text, rest, value, leaning, is_id)
        if not is_id and (joined := _WORD_AND_NUMBER.fullmatch(token.text)):
            return Part(text, text.removesuffix(joined[2]), int(joined[2]))
        return Part(text, rest, ends_in_id=is_id)

    def _leaning(self, index: int, rest: str) -> Leaning:
        token, before = self.tokens[index], self._word_at(index - 1)
        if index - 1 in self.struck and before != _MOMENT:
            if is_instance(rest):
                return Leaning.SURELY_WHEN
            is_port_or_pid = len(token.text) in (4, 5) and token.text.isdecimal()
            return Leaning.OPEN if is_port_or_pid or before in ("dump", "debug") else Leaning.WHEN
        is_download = "(" in token.separator  # a browser's name for the second copy
        if is_download or (is_instance(rest) and len(token.text) >= 6):
            return Leaning.WHEN
        follows_word = index > 0 and index - 1 not in self.struck and token.separator != "."
        return Leaning.WHO if follows_word else Leaning.OPEN

    def _is_padded(self, index: int) -> bool:
        """Tells a counter with leading zeros, as in `heap_0002`, from a host such as `web-001`."""
        token = self.tokens[index]
        if not (token.text.startswith("0") and token.text.isdecimal() and token.is_number):
            return False
        stands_alone = index == 0 or index - 1 in self.struck or token.separator == "."
        is_apart = token.separator == "_" or self._word_at(index - 1)[-1:].isdecimal()
        return len(token.text) >= 3 if stands_alone else len(token.text) >= 4 and is_apart

    def _starts_host(self, index: int) -> bool:
        """Tells whether this word begins a host's name, as in `data-1` but not in `perf.data`."""
        after = self.tokens[index + 1 : index + 2]
        is_numbered = any(token.separator == "-" and token.is_number for token in after)
        return is_numbered and self.tokens[index].word in _ALSO_HOSTS

    def _ends_name(self, index: int) -> bool:
        after = (token.word for token in self.tokens[index + 1 :])
        return all(word in _NOT_WHO or word == _MOMENT for word in after)

    def _word_at(self, index: int) -> str:
        return self.tokens[index].word if index >= 0 else ""

    def _join(self, indexes: list[int]) -> str:
        tokens = [self.tokens[index] for index in indexes]
        later = "".join((token.separator[:1] or "-") + token.text for token in tokens[1:])
        return tokens[0].text + later if tokens else ""

    def _without_time(self, text: str) -> str:
        if (match := _DATE_AND_TIME.search(text)) and (nanos := _nanos(match)):
            self._nanos, self._is_exact = nanos, bool(match["hour"])
        elif match := _UNIX_TIME.search(text):
            self._nanos, self._is_exact = int(match[1] + (match[2] or "").ljust(9, "0")), True
        elif match := _TIME_OF_DAY.search(text):
            self._order.append(int(re.sub(r"\D", "", match[0]).ljust(6, "0")))
        else:
            return text
        after = text[match.end() :]
        return f"{text[: match.start()]}-{_MOMENT}{'-' * after[:1].isalnum()}{after}"


def _tokens(text: str) -> list[_Token]:
    """Splits a name into words. `heap2` and `cpu5s` give two each, but the host `web2` one."""
    tokens = []
    for separator, word in _TOKEN.findall(text):
        numbered = _WORD_AND_AMOUNT.fullmatch(word)
        start = numbered[1].lower() if numbered else word.lower()
        if (shorter := start.removesuffix("profile").removesuffix("dump")) in _KIND_WORDS:
            start = shorter
        is_known = start in _KIND_WORDS or start in _STRONG
        is_known = is_known or (word == text and start in _IN_PLAIN_FILES)
        is_split = is_known and not _DEBUG_LEVEL.fullmatch(word)
        tokens.append(_Token(separator, word[: len(start)] if is_split else word))
        if is_split and numbered:
            tokens.append(_Token("", numbered[2]))
    return tokens


@lru_cache(maxsize=4096)
def _read_folder(text: str, file_has_kind: bool) -> Name:
    words = _Words(text)
    known = _IN_PLAIN_FOLDERS
    if file_has_kind and any(token.is_number for token in words.tokens):
        known -= _KIND_WORDS.keys()  # cpu-1/heap.pprof is of a host
    if all(t.word in known or t.is_number or t.text == _MOMENT for t in words.tokens):
        words.strike_run(0, 1, known)
    else:
        words.strike_run(len(words.tokens) - 1, -1, _COUNTERS | frozenset(_ORDER))
        if words.tokens and not words.tokens[-1].is_number:
            words.strike_run(len(words.tokens) - 1, -1, _STRONG | {"log", "logs"})
    return words.name()


@lru_cache(maxsize=4096)
def _read_file(text: str, folder_kind: str, is_log: bool) -> Name:
    if match := _NUMBERED_BY_JEMALLOC.fullmatch(text):
        order = int(match[2]), int(match[3])
        return Name((Part(match[1]),), ("jeprof",), order=order, is_by_jemalloc=True)
    words = _Words(re.sub(r"(?i)\.log[._-].*", "", text) if is_log else text)
    last = len(words.tokens) - 1
    if is_log:
        words.strike_run(last, -1, _LOG_WORDS | frozenset(_ORDER))
        words.strike_run(0, 1, _LOG_WORDS)
        return words.name()
    if all(token.word in _IN_PLAIN_FILES or token.is_number for token in words.tokens):
        words.strike_run(0, 1, _IN_PLAIN_FILES)
    anchor = words.kind_index()
    if anchor == 0 and folder_kind not in ("", _KIND_WORDS[words.tokens[0].word]):
        anchor = None  # as in heap/cpu-worker-1.pprof
    if anchor is not None:
        kind = _KIND_WORDS[words.tokens[anchor].word]
        beside = _NOT_WHO - {word for word, other in _KIND_WORDS.items() if other != kind}
        words.struck.add(anchor)
        words.strike_run(anchor + 1, 1, beside)
        words.strike_run(anchor - 1, -1, beside - {"data", "go"})
    words.strike_run(last, -1, _STRONG)
    # `profile-` starts the names of pods too. It does not start those of hosts with a port.
    is_pod = anchor is not None and re.match(r"[a-z]+-[a-z-]+\d*(?:[._-]|$)", text)
    words.strike_run(0, 1, frozenset(_ORDER) if is_pod and ":" not in text else _STRONG)
    return words.name()


def _nanos(time: re.Match[str]) -> int:
    fields = time.group("year", "month", "day", "hour", "minute", "second")
    year, month, day, hour, minute, second = (int(field or 0) for field in fields)
    try:
        seconds = datetime(year, month, day, hour, minute, second, 0, timezone.utc).timestamp()
    except ValueError:
        return 0
    if time["sign"]:
        seconds -= int(time["sign"] + "60") * (60 * int(time["hours"]) + int(time["minutes"]))
    return int(seconds) * 10**9 + int((time["fraction"] or "").ljust(9, "0"))
