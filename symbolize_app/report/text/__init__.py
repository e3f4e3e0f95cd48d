"""Plain text for a terminal. Whatever came from a dump passes through `printable`."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

# Persian words and emoji need these. Beside ASCII they would only make two names look alike.
_JOINER = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])")


def printable(text: str) -> str:
    """Escapes controls and bad UTF-8, so that a terminal cannot take the text for a command."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or _JOINER.match(text, at) else _escape(ord(each))
        for at, each in enumerate(text)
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


def percent(share: float) -> str:
    """Formats a share, but never rounds it up to 100% or down to 0%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"
