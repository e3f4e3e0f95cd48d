"""One cause is one finding, on however many nodes and in however many profiles it shows."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace

from symbolize_app.analysis.findings.finding import (
    Absence,
    Excess,
    Finding,
    FindingType,
    Priority,
    Waiters,
)
from symbolize_app.analysis.places import Place
from symbolize_app.util.problems import Problem

_CLOSURE = re.compile(r"(\.(func|gowrap|deferwrap)?\d+|::\{+closure[^:]*)+$")
# Of several signs of one cause, the one that says most leads.
_TELLING_FIRST = (FindingType.BLOCKED, FindingType.GROWTH, FindingType.OUTLIER)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """From findings of one node each, to the ranked list."""
    joined: dict[Hashable, Finding] = {}
    for each in sorted(findings, key=_rank):
        first = joined.setdefault(_subject(each), each)
        if first is not each:
            joined[_subject(each)] = replace(first, figures=first.figures + each.figures)

    leading = [each for each in joined.values() if each.type not in _TELLING_FIRST]
    signs = [each for each in joined.values() if each.type in _TELLING_FIRST]
    causes: list[Finding] = []
    for each in sorted(signs, key=lambda e: (e.priority, _TELLING_FIRST.index(e.type))):
        index = next((i for i, cause in enumerate(causes) if _is_sign_of(each, cause)), None)
        if index is None:
            causes.append(each)
        else:
            cause = causes[index]
            severity = max(cause.severity, each.severity * (each.priority is cause.priority))
            causes[index] = replace(cause, also=(*cause.also, each), severity=severity)
    return sorted(leading + causes, key=_rank)


def _rank(finding: Finding) -> tuple[Priority, float]:
    return finding.priority, -finding.severity


def _subject(finding: Finding) -> Hashable:
    """Equal for the findings that say the same of different nodes."""
    first, place = finding.figures[0], finding.place
    detail: Hashable = None
    if isinstance(first, Excess):
        detail = first.weight > first.median
    elif isinstance(first, Absence):
        detail = tuple(map(_reason, first.reasons))
    return (
        finding.type,
        finding.kind,
        place and (place.name if finding.by == "function" else place),
        detail,
    )


def _reason(problem: Problem) -> Hashable:
    details = tuple(problem.details.items())
    return problem.code, problem.kind, details, problem.quote, tuple(map(_reason, problem.causes))


def _is_sign_of(sign: Finding, cause: Finding) -> bool:
    if sign.place in cause.stack and cause.place in sign.stack:
        return True
    if set(sign.nodes).isdisjoint(cause.nodes):
        return False
    if sign.priority is Priority.NO_OWN_PLACE:  # a total, or the runtime's work for the cause
        return set(sign.nodes) <= set(cause.nodes)
    if sign.kind == cause.kind and sign.kind != "cpu":  # two lines of a function may be two causes
        return sign.place in _places(cause)
    functions = {_CLOSURE.sub("", each.name) for each in _places(cause)}
    return sign.place is not None and _CLOSURE.sub("", sign.place.name) in functions


def _places(finding: Finding) -> list[Place]:
    waiting = (each.place for each in finding.figures if isinstance(each, Waiters))
    return [each for each in (finding.place, *waiting) if each]
