"""Lays out plain text for a terminal. All text from a dump passes through `printable`."""

from __future__ import annotations

import re
import shutil
import sys
import textwrap
from collections.abc import Container, Iterable, Sequence

from symbolize_app.util.problems import Problem, describe

INDENT = "  "
SCREEN_WIDTH = 100
# Persian words and emoji need these. Beside ASCII they would only make two names look alike.
_JOINER = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])")


def printable(text: str) -> str:
    """Escapes controls and bad UTF-8, so that a terminal cannot take the text for a command."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or _JOINER.match(text, at) else _escape(ord(letter))
        for at, letter in enumerate(text)
    )


def _escape(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:  # a byte that was not UTF-8
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Returns aligned, printable lines. The columns in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    ]


def percent(share: float | None) -> str:
    """Formats a share, but never rounds it up to 100% or down to 0%. None gives no text."""
    if share is None:
        return ""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def terminal_width() -> int | None:
    """Returns the terminal's width, or None for a pipe or a file, where names stay whole."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def screen_width() -> int:
    """Returns the width for a run's overview: the terminal's, between 60 and `SCREEN_WIDTH`."""
    return max(min(terminal_width() or SCREEN_WIDTH, SCREEN_WIDTH), 60)


def wrapped(text: str, width: int | None, indent: str = "", rest: str | None = None) -> list[str]:
    """Wraps text at `width`, or else at 100. Later lines start with `rest`, or a deeper indent."""
    return textwrap.wrap(
        printable(text),
        width or SCREEN_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + 2 * INDENT if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def node_title(name: str) -> str:
    """Puts the word `node` before a name that is only a number."""
    return f"node {name}" if name.isdigit() else name


def problem_lines(problems: Iterable[Problem], width: int | None) -> list[str]:
    return note_lines(((p.node and node_title(p.node), describe(p)) for p in problems), width)


def note_lines(notes: Iterable[tuple[str | None, str]], width: int | None) -> list[str]:
    """Formats (subject, message) pairs as lines like `a, b: message`, one for each message."""
    subjects: dict[str, dict[str, None]] = {}
    for name, message in notes:
        subjects.setdefault(message, {}).update({name: None} if name else {})
    texts = (f"{', '.join(names)}: {text}" if names else text for text, names in subjects.items())
    return [line for text in texts for line in wrapped(text, width, INDENT)]
