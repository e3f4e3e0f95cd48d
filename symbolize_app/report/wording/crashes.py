"""A crash in words."""

from __future__ import annotations

import re

from symbolize_app.analysis.crashes import Crashes
from symbolize_app.analysis.findings.finding import Finding
from symbolize_app.backtraces.trace import Cause, Death
from symbolize_app.report.wording.phrases import Quote, nodes_phrase, place_phrase
from symbolize_app.util.units import plural

_VERBS = {
    Cause.SIGNAL: "crashed",
    Cause.PANIC: "panicked",
    Cause.ASSERTION: "failed an assertion",
    Cause.FATAL: "stopped on a fatal error",
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.EXIT: "exited",
}
_SAID_BY_VERB = re.compile(r"^panic(?:ked(?: at \S+)?)?: ")
_DAY = 24 * 3600


def crash_sentence(finding: Finding, last: Crashes, quote: Quote) -> str:
    count = sum(row.crashes for row in finding.figures if isinstance(row, Crashes))
    death, place, nodes = last.death, finding.place, nodes_phrase(finding.nodes, quote)
    is_plural = len(finding.nodes) > 1
    # A parent's or the kernel's line may be about any process there. A container's has no line.
    if death.is_reported and last.line:
        text = f"{'Processes' if is_plural else 'A process'} on {nodes}"
    else:
        text = nodes.replace("n", "N", 1)
    text += f" {_verb(death, 'were' if is_plural else 'was')}"
    text += f" {count:,} times" if count > 1 else ""
    if place and place.name:
        text += f" in {place_phrase(place, quote)}"
    elif place:
        text += f" at {quote(f'{place.file}:{place.line}')}"
    if last.bare_site:
        text += f" at {quote(last.bare_site)}"
        text += f", called from {place_phrase(last.caller, quote)}" if last.caller else ""
    if last.time:
        text += f", {'last ' if count > 1 else ''}at {last.time}"
    if last.age >= _DAY:
        text += f", {plural(int(last.age // _DAY), 'day')} before the profiles"
    if death.is_looping:
        text += f", and {'keep' if is_plural else 'keeps'} restarting"
    if message := _SAID_BY_VERB.sub("", last.message):
        return f"{text}: {quote(message)}"
    return (
        f"{text}: {death.signal}." if death.signal and death.cause is Cause.SIGNAL else f"{text}."
    )


def _verb(death: Death, was: str) -> str:
    if death.is_reported and death.cause is Cause.OUT_OF_MEMORY:
        return f"{was} killed for want of memory"
    if death.is_sent:
        return f"{was} {'killed' if death.signal == 'SIGKILL' else 'stopped by a signal'}"
    if death.cause is Cause.EXIT and death.exit_code is not None:
        return f"exited with code {death.exit_code}"
    return _VERBS[death.cause]
