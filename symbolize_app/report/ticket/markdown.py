"""Markdown in which a dump's text stays text. All of it goes in code, which no renderer reads."""

from __future__ import annotations

import re
from collections.abc import Sequence

from symbolize_app.report.text import printable


def code(text: str) -> str:
    text = printable(text) or " "
    ticks = _ticks_around(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def block(lines: Sequence[str]) -> str:
    """The lines are printable already. Aligned text also survives a tracker without Markdown."""
    text = "\n".join(lines)
    fence = _ticks_around(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _ticks_around(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest + 1, least)
