"""Recognizes the lines that say that a process died. A false death is worse than a missed one.

Each row of `_RULES` matches one wording, and most rows serve many programs. The first row that
matches a line decides. An entry of the level FATAL counts even if no row matches.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import islice, takewhile
from typing import NamedTuple

from symbolize_app.backtraces.cursor import LogCursor
from symbolize_app.backtraces.entries import Entry, Level, time_in
from symbolize_app.backtraces.trace import Cause, Death, is_alike
from symbolize_app.profile.formats.go_traceback import HEADER_START


class Proof(Enum):
    """Says what evidence a rule needs, beyond its matching line, that the process did die."""

    LINE = auto()  # the line alone
    WITNESS = auto()  # the line alone, which another process wrote
    RUNTIME = auto()  # no logger wrote the line, as one does for a panic that was recovered
    SILENCE = auto()  # the process then logs nothing, or its end, or a new start
    ABORT = auto()  # an abort follows, which the line then explains


class Rule(NamedTuple):
    cause: Cause
    proof: Proof
    pattern: re.Pattern[str]  # the message starts at the match; groups: who, pid, code
    form: str = ""  # of the only stack that can follow


class Report(NamedTuple):
    """Holds what one line of a log says about a death."""

    rule: Rule
    death: Death
    message: str
    prefix: str = ""  # the line's text before the message
    pid: str = ""
    who: str = ""  # the program that died, where a supervisor names it


def _rules(proof: Proof, *rows: tuple[Cause, str] | tuple[Cause, str, str]) -> list[Rule]:
    return [Rule(cause, proof, re.compile(pattern), *form) for cause, pattern, *form in rows]


SIGNAL, PANIC, ASSERTION, FATAL, OUT_OF_MEMORY, EXIT = Cause
_SIGNALS = {  # Linux's numbers, and what programs call them
    "SIGSEGV": (11, "segment(?:ation)? (?:fault|violation)|segfault|general protection"),
    "SIGABRT": (6, "abort(?:ed|ing)"),
    "SIGBUS": (7, "bus error"),
    "SIGILL": (4, "(?:illegal|invalid) (?:instruction|opcode)"),
    "SIGFPE": (8, "(?:floating point|arithmetic) exception|divide error"),
    "SIGTRAP": (5, "trace/breakpoint trap"),
    "SIGSYS": (31, "bad system call"),
    "SIGQUIT": (3, "quit$"),
    "SIGKILL": (9, "killed(?:$|  )"),
}
SIGNAL_NAMES = {number: name for name, (number, _) in _SIGNALS.items()}
_SIGNAL_IN = [
    (name, re.compile(rf"\b(?:SIG)?{name[3:]}\b|(?i:{words}|signal(?: number)?\W+{number}\b)"))
    for name, (number, words) in _SIGNALS.items()
]
_SEGV = "egment(ation)? ([fF]ault|[vV]iolation)"
_DESCRIBED = f"(?:S{_SEGV}|Bus error|Illegal instruction|Floating point exception)"
_BY_SHELL = rf"(?:{_DESCRIBED}|Aborted|Killed|Trace/breakpoint trap)"
_FAULT = rf"(?:SIG(?:SEGV|ABRT|BUS|ILL|FPE)\b|(?i:{_DESCRIBED})|Aborted\b(?! \w))"
_SIGNAL = r"(?i:signal)(?: number)?[ :=#(\[']+"
_BY_SIGNAL = rf"(?:{_SIGNAL}(?:[4678]|11)\b|(?:{_SIGNAL})?{_FAULT})"
_PID = r"\W{0,3}(?i:pid\W{0,2})?(?P<pid>\d{1,9})\b"
_PROCESS = r"(?i:process|child|worker|backend|pid)"
_SITE = r"(?P<file>[\w./@+-]+\.[a-z]{1,4})(?::| ?,? (?:at )?line:? |: )(?P<line>\d{1,9})"
_NO_MEMORY = r"(?i:out ?of ?memory|(?:failed to|unable to|cannot) allocate (?:\d|mem)|bad_alloc)"
_CHILD = r"(?i:process|child|\bpid|\b\w+(?= \d+ died unexpectedly))"
_RUST_PANIC = r"panicked at (?:'|\S+\.rs:\d)"
_WHO, _CODE = r"(?P<who>\S+?)(?:\.service)?", r"(?P<code>\d{1,3})"
_UNIT_EXITED = rf"(?:^{_WHO}: )?Main process exited, code=\w+, status="
_SHELLS_PREFIX = r"(?:line \d+: +(?P<pid>\d+) |^(?=[\w ]+?(?: \(core dumped\))?$))"
_RULES = (
    *_rules(
        Proof.WITNESS,
        (OUT_OF_MEMORY, rf"(?:^[\w ]+: )?Killed process{_PID}.* total-vm:"),
        (OUT_OF_MEMORY, r"A process of this unit has been killed by the OOM"),
        (SIGNAL, r"(?<!\S)\S+\[(?P<pid>\d+)\]:? (?:segfault at \w+|general prot.*|trap .*) ip"),
        (SIGNAL, rf"Process{_PID} \(.*\) of user \d+ dumped core", "systemd"),
        (SIGNAL, rf"{_UNIT_EXITED}\d+/(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|KILL)"),
        (EXIT, rf"{_UNIT_EXITED}(?!0|130|143){_CODE}(?!\d|/(?:TERM|INT|HUP|PIPE))"),
        (EXIT, rf"exited: {_WHO} \((?:exit status {_CODE}|.* SIG(?!TERM|INT).*); not exp"),
        (EXIT, rf"^(?:\S+ |.*{_PROCESS}.*)exited with (?:exit )?\w+:? (?P<code>13[2-79])\b"),
        (
            SIGNAL,
            rf"^(?=.*(?:{_PROCESS}|\bterminated by signal))(?:.*?{_PROCESS}{_PID})?.*"
            r"\b(?:exit(?:ed)?|terminated|killed|died|crashed|was sent)\b[\w ,:(]{0,24}?"
            rf"(?:{_BY_SIGNAL}|{_SIGNAL}9\b|SIGKILL)",
        ),
        (EXIT, rf"{_CHILD}{_PID}\W+(?:died|returned error {_CODE})\b"),
        (SIGNAL, rf"{_SHELLS_PREFIX}{_BY_SHELL}(?= \(core|  |$)"),
    ),
    *_rules(
        Proof.SILENCE,
        (PANIC, rf"thread '(?!main')[^']*' (?:\(\d+\) )?{_RUST_PANIC}", "rust"),  # may be caught
        (OUT_OF_MEMORY, r"memory \w+ exceeded configured limits"),
        (EXIT, r"halting process: "),
        (FATAL, r'^Exception in thread "main" |(?<=\d\] )fatal error: |^Fatal error ?: '),
        # These lines are printed only for an exception that reached the bottom of the main thread.
        (FATAL, r"^  File .*, in _run_module_as_main$|^    sys\.exit\(\w+\(\)\)$", "exception"),
        (FATAL, r"^\tfrom \S+:in .<main>'$|^Node\.js v[\d.]+$", "exception"),
    ),
    *_rules(
        Proof.RUNTIME,
        (PANIC, r"(?<!\S)panic: ", "go"),
        (FATAL, r"(?<!\S)fatal error: ", "go"),
        (SIGNAL, r"(?<!\S)SIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|QUIT): [a-z -]+$", "go"),
    ),
    *_rules(
        Proof.LINE,
        (PANIC, _RUST_PANIC, "rust"),
        (PANIC, r"\b(?:A )?[Pp]anic(?:ked| occurred)\b.*\.rs(?::| at line )\d", "rust"),
        (OUT_OF_MEMORY, r"memory allocation of \d+ bytes failed|Terminating due to \S*OutOfMemory"),
        (OUT_OF_MEMORY, r"(?<=# )Fatal \w+ (?:OOM|out of memory)\b"),
        (FATAL, r"thread '.*has overflowed its stack"),
        (FATAL, r"[fF]atal (?:runtime|Python) error: |A fatal error has been detected by"),
        (FATAL, r"(?:(?<=ERROR: )(?!Leak)|(?<=WARNING: )(?=Memory))\w+Sanitizer: "),
        (FATAL, r"terminate called (?:after|without)|libc\+\+abi: terminating"),
        (FATAL, r"^(?:free|malloc|realloc|munmap_chunk)\(\): |^double free or corruption"),
        (FATAL, r"^corrupted (?:double-linked list|size vs)|^\*\*\* [\w ]+ detected \*\*\*"),
        (FATAL, r"Guru Meditation: .* #\S+:\d+$"),
        (ASSERTION, r"(?<=: )(?:Assertion [`'].*' failed\.$|[A-Z]+\(.*\) failed, back trace)"),
        (ASSERTION, r"==> \S+:\d+ '.*' is not true|Assert failure: \(|TRAP: [fF]ailed"),
        (ASSERTION, r"^Assertion failed: .* \(\S+: \w+: \d+\)$"),
        (ASSERTION, r"(?<![^\s/\"])[^\s/\"]+: \d+: (?:FAILED \w*assert|\w*abort\w*)\("),
        (
            SIGNAL,
            r"(?:\b[\w-]+ (?=got ))?\b(?i:caught|got|received|fatal|crashed|dying|died|handling)"
            rf"[ :]+(?:(?:a|by|with|on|from|fatal|deadly|unexpected) )*{_BY_SIGNAL}",
        ),
        (SIGNAL, rf"{_FAULT}(?: \(\S*\))?(?= received| at pc=| at 0x)|{_SIGNAL}\d+\W+{_FAULT}"),
        (SIGNAL, rf"(?:{_DESCRIBED}|Invalid instruction|Aborting)\b.{{0,99}} on shard \d"),
        (SIGNAL, rf"^{_DESCRIBED}(?! (?!at |in |on )\w)"),
    ),
    *_rules(
        Proof.ABORT,
        (ASSERTION, r"(?i:\b(?:assert\w*|check|invariant)\b.*\bfail|failed assert)"),
        (OUT_OF_MEMORY, _NO_MEMORY),
        (FATAL, r"\*\*\* .* detected|double free|corrupted .*(?:list|size)"),
        (FATAL, r"\b(?:free|malloc|realloc)\(\): |(?<!\S)panic: "),
    ),
)
FATAL_ENTRY = Rule(FATAL, Proof.SILENCE, re.compile(r"(?!.*: #).*[A-Za-z]"))  # but not a ruler
_GIVING_UP = re.compile(
    r"(?i)\b(?:fatal|unrecoverable|startup failed|(?:failed|unable) to start)\b"
    r".*\b(?:exiting|aborting)(?: now)?[.!]*$"
    r"|^exiting \(due to|^aborting$|^(?:msg=.)?fatal error\b"
)
MARKERS = (
    *("ignal[ :=#('[]+[0-9A-Zs]", "ignal number", "SIG(SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS|QUIT|KILL)"),
    *(_SEGV, "Bus [eE]rror", "segfault at", "general protection", "traps: ", "dumped( core|[)])"),
    *("Abort(ed($|[^ ]|  )|ing)", "xiting([.!]|$|\r|\n| [(n])", "borting([.!]|$|\r|\n| now)"),
    *("Killed( process|  |$|\r|\n)", "gal [iI]nstruction", "loating [pP]oint [eE]", "kpoint trap"),
    *("OOM killer", r"exited(, code=|: | with (exit )?(code|status):? 13)", "died unexp"),
    *("process.{0,12} died", "pid.{0,12} died", "runpy", r"sys\.exit\(", "from [^ ]+:in .<main>"),
    *(r"panicked at ('|\\|[^ ]+:[0-9])", 'panic(:|"|]|\t| msg| occurred)', "occurred in file"),
    *("allocation of [0-9]", "OutOfMemory", "overflowed its", "Sanitizer: ", "called after"),
    *("terminating (due|with)", "Assert(ion [`'f]| failure)", "FAILED", "TRAP: ", "ceph_abort"),
    *("n exceeded conf", "halting process", "FATA", "Fatal", "fatal", "PANIC", "FTL", '"F"'),
    *("F[0-9]{4,8} [0-9]", "xception in thread", "Software Failure", "failed, back trace"),
    *(r"free(\(\): | or corr)", "corrupted (top|size|double)", "invalid pointer", "next size"),
    *("chunk detected", "smashing det", "overflow det", "active exce", r"Node\.js v", "^Error: "),
    *(f"{s}Error: " for s in ("F ", "Z ", r"\| ", "]: ", 'log": ?"', r"\[pod/[^ []+ ", "1m")),
)
"""One of these is in or just above each line that a rule matches, unless its proof is ABORT."""

# After such text, as in `installing handler for SIGSEGV`, a match is no real death.
_HEARSAY = re.compile(
    r"(?i:install|regist|handler for|ignor|sending|recover\w* from|\b(?:if|will|peer)\b"
    r"|\b(?:select|insert|query|statement|GET|POST)\b[ :=])"
    r"|(?<!msg=)(?<!\w)(?:\"\w[^\"]*|'\w[^']*)$"
)
_SITE_IN = re.compile(rf"(?<![\w./+-])(?:\d+@)?{_SITE}")
_RUST_MESSAGE = re.compile(r"panicked at (?:'(.*?)(?:', (\S+:\d+):\d+)?|(\S+:\d+):\d+:(.*))$")
_MESSAGE_END = re.compile(
    r"\.? \S*[bB]acktrace[:=].*| (?:at pc|\(pc|received (?:at|by)) .*|[ ;.*]+$"
)
_THROWN = re.compile(r"[\w.]+(?: \[\w+\])?(?:: |$)|\S+:\d+:in ")
_END_OR_START = re.compile(
    r"(?i)\b(?:(?:re)?start(?:ing|ed|up)\b|version|listening|initiali[sz]|exit|shut(?:ting)? ?down)"
)
_LINES_AHEAD, _ENTRIES_AHEAD = 300, 4
_SEARCHED = 2000  # characters of a line


def report_in(entry: Entry, explains_abort: bool = False) -> Report | None:
    """Returns the death that a log entry seems to report, or None. Later lines may refute it.

    Pass `explains_abort` if an abort follows. A line such as a failed check then counts too.
    """
    text, is_fatal = entry.text[:_SEARCHED], entry.level is Level.FATAL
    for rule in _RULES:
        if rule.proof is Proof.ABORT and not (explains_abort or is_fatal):
            break
        match = rule.pattern.search(text)
        if match and not _HEARSAY.search(text, 0, match.start()):
            is_own_signal = rule.cause is SIGNAL and (rule.proof is Proof.LINE or " " not in text)
            if entry.level is Level.INFO and (is_own_signal or match[0].endswith("died")):
                continue  # no handler takes its death so lightly, and workers also end by plan
            if is_fatal and rule.proof is Proof.ABORT:
                return _report(FATAL_ENTRY._replace(cause=rule.cause), entry)
            return _report(rule, entry, match.start(), **match.groupdict(""))
    gives_up = entry.is_logged and entry.level is not Level.INFO and _GIVING_UP.search(text)
    if (is_fatal or gives_up) and FATAL_ENTRY.pattern.match(text):
        return _report(FATAL_ENTRY, entry)
    return None


def _report(
    rule: Rule, entry: Entry, start: int = 0, code: str = "", pid: str = "", who: str = ""
) -> Report:
    """Describes the death whose message is at `start`. The rest are the groups of its match."""
    message, exit_code = entry.text[start:_SEARCHED].strip(), int(code or 0)
    signal = SIGNAL_NAMES.get(exit_code - 128, "")
    if not signal and (rule.cause in (SIGNAL, EXIT) or re.search("Sanitizer|Python", message)):
        signal = next((name for name, pattern in _SIGNAL_IN if pattern.search(message)), "")
    is_oom = rule.cause is FATAL and re.search(_NO_MEMORY, message)
    cause = SIGNAL if signal else OUT_OF_MEMORY if is_oom else rule.cause
    site = _SITE_IN.search(entry.head) if rule.pattern is FATAL_ENTRY.pattern else None
    if rule.form == "rust" or cause is ASSERTION:
        site = site or _SITE_IN.search(entry.text, 0, _SEARCHED)
    file, line = (site["file"], int(site["line"])) if site else ("", 0)
    is_sent, is_reported = signal in ("SIGKILL", "SIGQUIT"), rule.proof is Proof.WITNESS
    death = Death(cause, signal, exit_code or None, file, line, is_sent, is_reported)
    if rule.form not in ("go", "rust") or "acktrace" in message:
        message = _MESSAGE_END.sub("", message)
    return Report(rule, death, message, entry.text[:start], pid, who)


def report_at(cursor: LogCursor, entry: Entry) -> Report | None:
    """Returns the death that the cursor's entry reports, with nearby lines' details, or None."""
    if not (report := report_in(entry)):
        return _report(FATAL_ENTRY, entry) if _is_from_main(entry, cursor) else None
    if report.rule.form == "exception":
        below = filter(None, map(cursor.peek, range(1, _LINES_AHEAD)))
        near = below if entry.text.startswith(" ") else cursor.before(_LINES_AHEAD)
        thrown = next((line.text for line in near if _THROWN.match(line.text)), "")
        return None if "Interrupt" in thrown else report._replace(message=thrown)
    if report.rule.proof is Proof.RUNTIME and not _is_runtimes(report, entry, cursor):
        return _report(FATAL_ENTRY, entry) if entry.level is Level.FATAL else None
    following = filter(None, map(cursor.peek, range(1, 6)))
    alike = (later for later in following if entry.is_logged or not later.is_logged)
    reason = next((later.text[:_SEARCHED].strip() for later in alike), "")
    if report.message.startswith("terminate called") and reason.startswith("what():"):
        return _report(report.rule, Entry(f"{report.message}: {reason}", 0))
    if not (panic := _RUST_MESSAGE.search(report.message)):
        return report
    reason = panic[1] if panic[1] is not None else panic[4].strip() or reason
    # Some handlers turn a signal into a panic, whose line is then the handler's own.
    inner = report_in(Entry(reason, 0))
    if inner and inner.death.signal and not inner.death.is_reported:
        return report._replace(message=reason, death=inner.death)
    site = panic[2] or panic[3] or ""
    death = _report(report.rule, Entry(site, 0)).death
    return report._replace(message=f"panicked{site and ' at '}{site}: {reason}", death=death)


def _is_from_main(entry: Entry, cursor: LogCursor) -> bool:
    """Tells whether Rust or Go printed the error that `main` returned, which bypasses the logger.

    Under a logged error it may be that entry's next line, and JavaScript's errors have frames.
    """
    is_bare = entry.text.startswith("Error: ") and not entry.is_logged
    is_apart = (above.level is Level.INFO and above.text[-1:] != ":" for above in cursor.before(1))
    return is_bare and all(is_apart) and not cursor.text(1).lstrip().startswith("at ")


def _is_runtimes(report: Report, entry: Entry, cursor: LogCursor) -> bool:
    """Tells whether Go's runtime printed this `panic:` line, and not a logger after `recover`.

    The runtime uses no logger, so a prefix on the line must also be on the stack's first line.
    """
    if not (entry.is_logged or report.prefix.strip()):
        same_line = takewhile(lambda above: above.number == entry.number, cursor.before(8))
        return not any(above.level in (Level.INFO, Level.ERROR) for above in same_line)
    for later in filter(None, map(cursor.peek, range(1, 6))):
        if header := re.search(HEADER_START, later.text):
            is_wrapped = later.is_logged == entry.is_logged and later.number > entry.number
            return is_wrapped and is_alike(later.text[: header.start()], report.prefix)
    return False


def went_on(cursor: LogCursor, entry: Entry) -> bool | None:
    """Tells whether the process worked on after the cursor's entry, or None if the log ends."""
    if entry.level is Level.FATAL and re.search(r"\.go:\d|\bF\d{4,8} ", entry.head):
        return False  # glog and Go's loggers exit by themselves
    if entry.text.lstrip().startswith("thread '") and re.search(r"\.\d{6}Z $", entry.head):
        return False  # so does a panic hook that bypasses the logger and prints its own time
    ahead = filter(None, takewhile(bool, map(cursor.peek, range(1, _LINES_AHEAD))))
    logged = (later for later in ahead if later.is_logged and later.level is not Level.FATAL)
    work = list(islice((later for later in logged if "TRACE" not in later.text), _ENTRIES_AHEAD))
    if not work:
        return None
    first, second = (time_in(line.head, 0) for line in (entry, work[0]))
    if first and second and second.seconds - first.seconds > 1 and "shut" in work[0].text.lower():
        return True  # a dying process starts to shut down at once, so this one was stopped later
    # A new process has another ID, and says again what the log began with.
    old_ids, new_ids = (re.findall(r"\[\d+\]", line.head) for line in (entry, work[0]))
    is_new = old_ids != new_ids and is_alike(work[0].text, cursor.first_text)
    return not (is_new or any(_END_OR_START.search(later.text, 0, _SEARCHED) for later in work))
