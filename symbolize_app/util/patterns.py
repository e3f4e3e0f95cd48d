"""Compiles regular expressions that come from a dump, and refuses any that could hang the run."""

from __future__ import annotations

import re
import warnings

_LONGEST = 10_000
_MOST_WILDCARDS = 2  # in one alternative; each multiplies the time by the text's length
_MOST_CHOICES = 10  # optional parts and inner alternatives; each doubles the time
_LITERAL = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?<=\()\?[:i]", re.DOTALL)


def untrusted_pattern(written: str) -> re.Pattern[str] | None:
    """Compiles a pattern. Returns None if it is invalid or could backtrack for very long."""
    if len(written) > _LONGEST:
        return None
    shape = _LITERAL.sub("x", written)
    if re.search(r"\)[*+{]", shape) or not all(map(_is_quick, _alternatives(shape))):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of syntax that a later Python may read otherwise
            return re.compile(written)
    except (re.error, OverflowError, RecursionError):
        return None


def _alternatives(shape: str) -> list[str]:
    """Splits a pattern at each `|` outside parentheses."""
    parts, depth = [""], 0
    for character in shape:
        depth += (character == "(") - (character == ")")
        if character == "|" and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _is_quick(shape: str) -> bool:
    wildcards = sum(map(shape.count, "*+{"))
    choices = shape.count("?") + shape.count("(")
    ways = sum(len(group.split("|")) > 8 for group in shape.split("("))
    return wildcards <= _MOST_WILDCARDS and choices <= _MOST_CHOICES and ways <= 1
