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


def _rule(cause: Cause, proof: Proof, pattern: str, form: str = "") -> Rule:
    return Rule(cause, proof, re.compile(pattern), form)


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
_NO_MEMORY = r"(?i:out of memory|(?:failed|unable|cannot)(?: to)? allocate (?:\d+|memory)|bad_alloc)"
_RUST_PANIC = r"panicked at (?:'|\S+\.rs:\d)"
_RULES = (
    # What the kernel, systemd, a shell or a parent says of another process.
    _rule(Cause.OUT_OF_MEMORY, Proof.WITNESS, rf"(?:\w[\w ]*: )?Killed process{_PID}.* total-vm:.*"),
    _rule(Cause.OUT_OF_MEMORY, Proof.WITNESS, r"\S+: A process of this unit has been killed by the OOM"),
    _rule(Cause.SIGNAL, Proof.WITNESS, r"\S+\[(?P<pid>\d+)\]:? (?:segfault at|general protection|trap \w+ \w+) \S*.?ip"),
    _rule(Cause.SIGNAL, Proof.WITNESS, rf"Process{_PID} \(.*\) of user \d+ dumped core", "systemd"),
    _rule(Cause.SIGNAL, Proof.WITNESS, r"(?:\S+: )?Main process exited, code=\w+, status=\d+/(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|KILL)"),
    _rule(Cause.EXIT, Proof.WITNESS, r"(?:\S+: )?Main process exited, code=exited, status=(?!0|130|143)(?P<code>\d{1,3})"),
    _rule(Cause.EXIT, Proof.WITNESS, r"exited: \S+ \((?:exit status (?P<code>[1-9]\d{0,2})|terminated by SIG(?!TERM|INT|HUP).*); not expected"),
    _rule(Cause.EXIT, Proof.WITNESS, rf"^(?:\S+ |.*{_PROCESS}.*)exited with (?:exit )?(?:code|status):? (?P<code>13[2-79])\b"),
    _rule(
        Cause.SIGNAL,
        Proof.WITNESS,
        rf"^(?=.*(?:{_PROCESS}|\bterminated by signal))(?:.*?{_PROCESS}(?: \d+ \(pid)?{_PID})?.*"
        r"\b(?:exit(?:ed)?|terminated|killed|died|crashed|was sent)\b[\w ,:(]{0,24}?"
        rf"(?:{_BY_SIGNAL}|{_SIGNAL}9\b|SIGKILL)",
    ),
    _rule(Cause.SIGNAL, Proof.WITNESS, rf"(?:line \d+: +(?P<pid>\d+) |^(?=[\w ]+?(?: \(core dumped\))?$))(?:{_DESCRIBED}|Aborted|Killed)(?= \(core|  |$)"),
    # What a language's runtime says.
    _rule(Cause.PANIC, Proof.SILENCE, rf"(?:(?<='tokio-runtime-worker' )|(?<='tokio-rt-worker' )){_RUST_PANIC}", "rust"),
    _rule(Cause.PANIC, Proof.LINE, _RUST_PANIC, "rust"),
    _rule(Cause.PANIC, Proof.LINE, rf"\b(?:A )?[Pp]anic(?:ked| occurred)\b(?=.*\.rs\b).*?(?<![\w./@+-]){_SITE}", "rust"),
    _rule(Cause.OUT_OF_MEMORY, Proof.LINE, r"memory allocation of \d+ bytes failed|Terminating due to \S*OutOfMemory"),
    _rule(Cause.FATAL, Proof.LINE, r"thread '.*has overflowed its stack"),
    _rule(Cause.FATAL, Proof.LINE, r"[fF]atal (?:runtime|Python) error: |A fatal error has been detected by"),
    _rule(Cause.PANIC, Proof.RUNTIME, r"(?<!\S)panic: ", "go"),
    _rule(Cause.FATAL, Proof.RUNTIME, r"(?<!\S)fatal error: ", "go"),
    _rule(Cause.SIGNAL, Proof.RUNTIME, r"(?<!\S)SIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|QUIT): [a-z]", "go"),
    _rule(Cause.FATAL, Proof.LINE, r"(?:(?<=ERROR: )(?!Leak)|(?<=WARNING: )(?=Memory))\w+Sanitizer: "),
    _rule(Cause.FATAL, Proof.LINE, r"terminate called (?:after|without)|libc\+\+abi: terminating"),
    # Assertions that always end the process.
    _rule(Cause.ASSERTION, Proof.LINE, r"(?<=: )Assertion [`'].*' failed(?=\.$)"),
    _rule(Cause.ASSERTION, Proof.LINE, r"==> \S+:\d+ '.*' is not true|Assert failure: \(|TRAP: [fF]ailed"),
    _rule(Cause.ASSERTION, Proof.LINE, r"[^\s/\"]+: \d+: (?:FAILED \w*assert|\w*abort\w*)\("),
    # What a signal's handler says.
    _rule(
        Cause.SIGNAL,
        Proof.LINE,
        r"(?:\b[\w-]+ (?=got ))?\b(?i:caught|got|received|fatal|crashed|dying|died|handling)"
        rf"[ :]+(?:(?:a|by|with|on|from|fatal|deadly|unexpected) )*{_BY_SIGNAL}",
    ),
    _rule(Cause.SIGNAL, Proof.LINE, rf"{_FAULT}(?: \(\S*\))?(?= received| at pc=)|{_SIGNAL}\d+\W+{_FAULT}"),
    _rule(Cause.SIGNAL, Proof.LINE, rf"(?:{_DESCRIBED}|Invalid instruction|Aborting)\b.{{0,99}} on shard \d|^{_DESCRIBED}"),
    # What a program says as it gives up.
    _rule(Cause.OUT_OF_MEMORY, Proof.SILENCE, r"memory \w+ exceeded configured limits"),
    _rule(Cause.EXIT, Proof.SILENCE, r"halting process: "),
    # What may explain an abort, and may as well be survived.
    _rule(Cause.ASSERTION, Proof.ABORT, r"(?i:\b(?:assert\w*|check|invariant)\b.*\bfail|failed assert)"),
    _rule(Cause.OUT_OF_MEMORY, Proof.ABORT, _NO_MEMORY),
    _rule(Cause.FATAL, Proof.ABORT, r"\*\*\* .* detected|double free|corrupted .*(?:list|size)|\b(?:free|[mre]+alloc)\(\): |(?<!\S)panic: "),
)
FATAL_ENTRY = _rule(Cause.FATAL, Proof.SILENCE, r"(?=.*\w)")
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
_MESSAGE_END = re.compile(r"\.? \S*[bB]acktrace[:=].*| at pc .*| \(pc .*| received (?:at|by) .*|[ ;.*]+$")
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
    if cause in (Cause.SIGNAL, Cause.EXIT) or "Sanitizer: " in message:
        signal = signal or signal_in(message)
    cause = Cause.SIGNAL if signal else cause
    if cause is Cause.FATAL and re.search(_NO_MEMORY, message):
        cause = Cause.OUT_OF_MEMORY
    site = None
    if rule.form == "rust" or cause is Cause.ASSERTION:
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
    reason = next((entry.text.strip() for entry in following if first.is_logged or not entry.is_logged), "")
    if report.message.startswith("terminate called") and reason.startswith("what():"):
        cause = Cause.OUT_OF_MEMORY if re.search(_NO_MEMORY, reason) else Cause.FATAL
        return report._replace(message=f"{report.message}: {reason}", death=Death(cause))
    if not (panic := _RUST_MESSAGE.match(report.message)):
        return report
    reason = panic[1] if panic[1] is not None else panic[4].strip() or reason
    site = panic[2] or panic[3]
    # Some handlers turn a signal into a panic, whose line is then the handler's own.
    inner = report_in(Entry(reason, 0))
    if inner and inner.death.signal and not inner.death.is_reported:
        return report._replace(message=reason, death=inner.death)
    file, _, line = (site or ":0").rpartition(":")
    death = report.death._replace(file=file, line=int(line[:9])) if _SITE_IN.fullmatch(site or "") else Death(Cause.PANIC)
    return report._replace(message=f"panicked{f' at {site}' if site else ''}: {reason}", death=death)


def sequel(cursor: LogCursor) -> str:
    """Says what the process did after the entry at the cursor: "ended", "went on" or ""."""
    texts = [entry.text[:_SEARCHED] for _, entry in zip(range(_ENTRIES_AHEAD), _later(cursor))]
    return "ended" if any(map(_END_OR_START.search, texts)) else "went on" if texts else ""


def _later(cursor: LogCursor) -> Iterator[Entry]:
    for distance in range(1, _LINES_AHEAD):
        if not (entry := cursor.peek(distance)):
            return
        if entry.is_logged and entry.level is not Level.FATAL:
            yield entry
