"""Recognizes the lines that say that a process died. A false death is worse than a missed one.

A row of `_RULES` is a way of saying so, and most rows serve many programs. The first row that
matches a line decides, and an entry of the level FATAL needs none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from symbolize_app.backtraces.cursor import LogCursor
from symbolize_app.backtraces.entries import Entry, Level
from symbolize_app.backtraces.trace import Cause, Death


class Proof(Enum):
    """What shows that the process did die."""

    LINE = auto()  # the line alone
    WITNESS = auto()  # the line alone, which another process wrote
    RUNTIME = auto()  # no logger wrote the line, as one does for a panic that was recovered
    SILENCE = auto()  # the process then logs nothing, or its end, or a new start
    ABORT = auto()  # an abort follows, which the line then explains


class Rule(NamedTuple):
    cause: Cause
    proof: Proof
    pattern: re.Pattern[str]  # the message starts at the match; groups: file, line, pid, code
    form: str = ""  # of the only stack that can follow


class Report(NamedTuple):
    """One line's account of a death."""

    rule: Rule
    death: Death
    message: str
    prefix: str = ""  # the line's text before the message
    pid: str = ""


def _rules(proof: Proof, *rows: tuple[Cause, str] | tuple[Cause, str, str]) -> list[Rule]:
    return [Rule(cause, proof, re.compile(pattern), *form) for cause, pattern, *form in rows]


SIGNAL, PANIC, ASSERTION, FATAL, OUT_OF_MEMORY, EXIT = Cause
_SIGNALS = {  # Linux's numbers, and what programs call them
    "SIGSEGV": (11, "segmentation (?:fault|violation)|segfault"),
    "SIGABRT": (6, "abort(?:ed|ing)"),
    "SIGBUS": (7, "bus error"),
    "SIGILL": (4, "(?:illegal|invalid) instruction"),
    "SIGFPE": (8, "(?:floating point|arithmetic) exception"),
    "SIGTRAP": (5, "trace/breakpoint trap"),
    "SIGSYS": (31, "bad system call"),
    "SIGQUIT": (3, "quit$"),
    "SIGKILL": (9, "killed$"),
}
SIGNAL_NAMES = {number: name for name, (number, _) in _SIGNALS.items()}
_SIGNAL_IN = [
    (name, re.compile(rf"\b(?:SIG)?{name[3:]}\b|(?i:{words}|signal(?: number)?\W+{number}\b)"))
    for name, (number, words) in _SIGNALS.items()
]
_DESCRIBED = "(?:Segmentation fault|Bus error|Illegal instruction|Floating point exception)"
_FAULT = rf"(?:SIG(?:SEGV|ABRT|BUS|ILL|FPE)\b|(?i:{_DESCRIBED})|Aborted\b(?! \w))"
_SIGNAL = r"(?i:signal)(?: number)?[ :=#(\[']+"
_BY_SIGNAL = rf"(?:{_SIGNAL}(?:[4678]|11)\b|(?:{_SIGNAL})?{_FAULT})"
_PID = r"\W{0,3}(?i:pid\W{0,2})?(?P<pid>\d{1,9})\b"
_PROCESS = r"(?i:process|child|worker|backend|pid)"
_SITE = r"(?P<file>[\w./@+-]+\.[a-z]{1,4})(?::| ?,? (?:at )?line:? |: )(?P<line>\d{1,9})"
_NO_MEMORY = (
    r"(?i:out of memory|(?:failed|unable|cannot)(?: to)? allocate (?:\d+|memory)|bad_alloc)"
)
_RUST_PANIC = r"panicked at (?:'|\S+\.rs:\d)"
_UNIT_EXITED = r"(?:\S+: )?Main process exited, code=\w+, status="
_SHELLS_PREFIX = r"(?:line \d+: +(?P<pid>\d+) |^(?=[\w ]+?(?: \(core dumped\))?$))"
_RULES = (
    *_rules(
        Proof.WITNESS,
        (OUT_OF_MEMORY, rf"(?:\w[\w ]*: )?Killed process{_PID}.* total-vm:"),
        (OUT_OF_MEMORY, r"\S+: A process of this unit has been killed by the OOM"),
        (SIGNAL, r"\S+\[(?P<pid>\d+)\]:? (?:segfault at \w+|general protection.*|trap .*) ip"),
        (SIGNAL, rf"Process{_PID} \(.*\) of user \d+ dumped core", "systemd"),
        (SIGNAL, rf"{_UNIT_EXITED}\d+/(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|KILL)"),
        (EXIT, rf"{_UNIT_EXITED}(?!0|130|143)(?P<code>\d{{1,3}})(?!\d|/(?:TERM|INT|HUP|PIPE))"),
        (EXIT, r"exited: \S+ \((?:exit status (?P<code>\d{1,3})|.* SIG(?!TERM|INT).*); not exp"),
        (EXIT, rf"^(?:\S+ |.*{_PROCESS}.*)exited with (?:exit )?\w+:? (?P<code>13[2-79])\b"),
        (
            SIGNAL,
            rf"^(?=.*(?:{_PROCESS}|\bterminated by signal))(?:.*?{_PROCESS}{_PID})?.*"
            r"\b(?:exit(?:ed)?|terminated|killed|died|crashed|was sent)\b[\w ,:(]{0,24}?"
            rf"(?:{_BY_SIGNAL}|{_SIGNAL}9\b|SIGKILL)",
        ),
        (SIGNAL, rf"{_SHELLS_PREFIX}(?:{_DESCRIBED}|Aborted|Killed)(?= \(core|  |$)"),
    ),
    *_rules(
        Proof.RUNTIME,
        (PANIC, r"(?<!\S)panic: ", "go"),
        (FATAL, r"(?<!\S)fatal error: ", "go"),
        (SIGNAL, r"(?<!\S)SIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|QUIT): [a-z]", "go"),
    ),
    *_rules(
        Proof.SILENCE,
        # tokio catches the panics of its tasks.
        (PANIC, rf"thread 'tokio-r\w+-worker' (?:\(\d+\) )?{_RUST_PANIC}", "rust"),
        (OUT_OF_MEMORY, r"memory \w+ exceeded configured limits"),
        (EXIT, r"halting process: "),
    ),
    *_rules(
        Proof.LINE,
        (PANIC, _RUST_PANIC, "rust"),
        (PANIC, r"\b(?:A )?[Pp]anic(?:ked| occurred)\b.*\.rs(?::| at line )\d", "rust"),
        (OUT_OF_MEMORY, r"memory allocation of \d+ bytes failed|Terminating due to \S*OutOfMemory"),
        (FATAL, r"thread '.*has overflowed its stack"),
        (FATAL, r"[fF]atal (?:runtime|Python) error: |A fatal error has been detected by"),
        (FATAL, r"(?:(?<=ERROR: )(?!Leak)|(?<=WARNING: )(?=Memory))\w+Sanitizer: "),
        (FATAL, r"terminate called (?:after|without)|libc\+\+abi: terminating"),
        (ASSERTION, r"(?<=: )Assertion [`'].*' failed(?=\.$)"),
        (ASSERTION, r"==> \S+:\d+ '.*' is not true|Assert failure: \(|TRAP: [fF]ailed"),
        (ASSERTION, r"(?<![^\s/\"])[^\s/\"]+: \d+: (?:FAILED \w*assert|\w*abort\w*)\("),
        (
            SIGNAL,
            r"(?:\b[\w-]+ (?=got ))?\b(?i:caught|got|received|fatal|crashed|dying|died|handling)"
            rf"[ :]+(?:(?:a|by|with|on|from|fatal|deadly|unexpected) )*{_BY_SIGNAL}",
        ),
        (SIGNAL, rf"{_FAULT}(?: \(\S*\))?(?= received| at pc=)|{_SIGNAL}\d+\W+{_FAULT}"),
        (SIGNAL, rf"(?:{_DESCRIBED}|Invalid instruction|Aborting)\b.{{0,99}} on shard \d"),
        (SIGNAL, rf"^{_DESCRIBED}"),
    ),
    *_rules(
        Proof.ABORT,
        (ASSERTION, r"(?i:\b(?:assert\w*|check|invariant)\b.*\bfail|failed assert)"),
        (OUT_OF_MEMORY, _NO_MEMORY),
        (FATAL, r"\*\*\* .* detected|double free|corrupted .*(?:list|size)"),
        (FATAL, r"\b(?:free|malloc|realloc)\(\): |(?<!\S)panic: "),
    ),
)
FATAL_ENTRY = Rule(FATAL, Proof.SILENCE, re.compile(r"(?=.*\w)"))
_GIVING_UP = re.compile(
    r"(?i:\b(?:fatal|unrecoverable)\b.*\b(?:exiting|aborting|terminating)|exiting.*\bfatal\b)"
)
_LAST_WORD = re.compile(r"(?i:(?:^|[.,;:!\]-] )(?:aborting|exiting)(?: now)?[.!\"]*$)")

MARKERS = (
    *("ignal[ :=#('[]+[0-9A-Zs]", "ignal number", "SIG(SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|QUIT|KILL)"),
    *("egmentation fault", "segfault at", "general protection", "traps: ", "dumped( core|[)])"),
    *("Abort(ed($|[^ ]|  )|ing)", "xiting([.!]|$|\r|\n| [(n])", "borting([.!]|$|\r|\n| now)"),
    *("Killed process", "OOM killer", r"exited(, code=|: | with (exit )?(code|status):? 13)"),
    *(r"panicked at ('|\\|[^ ]+:[0-9])", 'panic(:|"|]|\t| msg| occurred)', "occurred in file"),
    *("allocation of [0-9]", "OutOfMemory", "overflowed its", "Sanitizer: ", "called after"),
    *("terminating (due|with)", "Assert(ion [`']| failure)", "FAILED", "TRAP: ", r"ceph_abort"),
    *("n exceeded conf", "halting process", "FATA", "Fatal", "fatal", "PANIC", "FTL", '"F"'),
    "F[0-9]{4,8} [0-9]",
)
"""One of these is in each line of `_RULES` but those that explain an abort, or just above it."""

# Text before a match that shows that the line only speaks of a death.
_HEARSAY = re.compile(
    r"(?i:install|regist|handler for|ignor|sending|recover(?:ed|ing) from|simulat|\bif\b|\bwould\b"
    r"|\b(?:select|insert|query|statement|GET|POST)\b[ :=])|(?<!msg=)(?<!\w)['\"](?=\w)[^'\"]*$"
)
_SITE_IN = re.compile(rf"(?<![\w./+-])(?:\d+@)?{_SITE}")
_RUST_MESSAGE = re.compile(r"panicked at (?:'(.*?)(?:', (\S+:\d+):\d+)?|(\S+:\d+):\d+:(.*))$")
_MESSAGE_END = re.compile(
    r"\.? \S*[bB]acktrace[:=].*| at pc .*| \(pc .*| received (?:at|by) .*|[ ;.*]+$"
)
_END_OR_START = re.compile(
    r"(?i:\b(?:re)?start(?:ing|ed|up)\b|\bversion|\blistening|\binitiali[sz]|\bbooting"
    r"|\bexit|\bshut(?:ting)? ?down|\babort|\bstopp|\bterminat)"
)
_LINES_AHEAD, _ENTRIES_AHEAD = 300, 4
_SEARCHED = 2000  # characters of a line


def report_in(entry: Entry, explains_abort: bool = False) -> Report | None:
    """Returns what the entry says of a death, which its rule's proof has yet to confirm."""
    text = entry.text[:_SEARCHED]
    is_fatal = entry.level is Level.FATAL
    for rule in _RULES:
        if rule.proof is Proof.ABORT and not (explains_abort or is_fatal):
            break
        if is_fatal and rule.proof is Proof.RUNTIME and text.strip().find(": ") > 11:
            continue
        match = rule.pattern.search(text)
        if match and not _HEARSAY.search(text, 0, match.start()):
            if rule.proof is Proof.ABORT and not explains_abort:
                return _report(FATAL_ENTRY._replace(cause=rule.cause), entry, text, 0, {})
            return _report(rule, entry, text, match.start(), match.groupdict(""))
    is_last_word = entry.level is Level.ERROR and _LAST_WORD.search(text)
    gives_up = is_last_word or (entry.level is not Level.INFO and _GIVING_UP.search(text))
    if (is_fatal or gives_up) and FATAL_ENTRY.pattern.match(text.rpartition(": #")[2]):
        return _report(FATAL_ENTRY, entry, text, 0, {})
    return None


def _report(rule: Rule, entry: Entry, text: str, start: int, fields: dict[str, str]) -> Report:
    message, cause = text[start:].strip(), rule.cause
    code = int(fields["code"]) if fields.get("code") else None
    signal = SIGNAL_NAMES.get(code - 128, "") if code else ""
    if cause in (SIGNAL, EXIT) or "Sanitizer: " in message:
        signal = signal or signal_in(message)
    cause = SIGNAL if signal else cause
    if cause is FATAL and re.search(_NO_MEMORY, message):
        cause = OUT_OF_MEMORY
    site = None
    if rule.form == "rust" or cause is ASSERTION:
        site = _SITE_IN.search(text)
    if rule.pattern is FATAL_ENTRY.pattern:
        site = _SITE_IN.search(entry.head) or site
    file, line = (site["file"], int(site["line"])) if site else ("", 0)
    is_sent = signal in ("SIGKILL", "SIGQUIT")
    death = Death(cause, signal, code, file, line, is_sent, rule.proof is Proof.WITNESS)
    if rule.form not in ("go", "rust") or "acktrace" in message:
        message = _MESSAGE_END.sub("", message)
    return Report(rule, death, message, text[:start], fields.get("pid", ""))


def signal_in(text: str) -> str:
    return next((name for name, pattern in _SIGNAL_IN if pattern.search(text)), "")


def completed(report: Report, cursor: LogCursor) -> Report:
    """Adds the reason, which Rust and C++ print on the line after the one at the cursor."""
    first, *following = filter(None, map(cursor.peek, range(4)))
    reason = next(
        (entry.text.strip() for entry in following if first.is_logged or not entry.is_logged), ""
    )
    if report.message.startswith("terminate called") and reason.startswith("what():"):
        cause = OUT_OF_MEMORY if re.search(_NO_MEMORY, reason) else FATAL
        return report._replace(message=f"{report.message}: {reason}", death=Death(cause))
    if not (panic := _RUST_MESSAGE.search(report.message)):
        return report
    reason = panic[1] if panic[1] is not None else panic[4].strip() or reason
    site = panic[2] or panic[3]
    # Some handlers turn a signal into a panic, whose line is then the handler's own.
    inner = report_in(Entry(reason, 0))
    if inner and inner.death.signal and not inner.death.is_reported:
        return report._replace(message=reason, death=inner.death)
    file, _, line = (site or ":0").rpartition(":")
    death = (
        report.death._replace(file=file, line=int(line[:9]))
        if _SITE_IN.fullmatch(site or "")
        else Death(PANIC)
    )
    return report._replace(
        message=f"panicked{f' at {site}' if site else ''}: {reason}", death=death
    )


def sequel(cursor: LogCursor) -> str:
    """Says what the process did after the entry at the cursor: "ended", "went on" or ""."""
    texts = [entry.text[:_SEARCHED] for _, entry in zip(range(_ENTRIES_AHEAD), _later(cursor))]
    return "ended" if any(map(_END_OR_START.search, texts)) else "went on" if texts else ""


def _later(cursor: LogCursor) -> Iterator[Entry]:
    for distance in range(1, _LINES_AHEAD):
        if not (entry := cursor.peek(distance)):
            return
        if entry.is_logged and entry.level is not Level.FATAL and "TRACE" not in entry.text:
            yield entry
