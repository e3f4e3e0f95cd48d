"""Moves through a mangled name. The readers of C++ and of Rust build on it."""

from __future__ import annotations

import re

PREFIX_LENGTH = 2  # of _Z or _R


class Reader:
    """Holds a place in a name. A method raises `ValueError` or `IndexError` if the name is bad."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, PREFIX_LENGTH

    def _accept(self, tag: str) -> bool:
        """Tells whether `tag` comes next, and moves past it if it does."""
        found = self._text.startswith(tag, self._at)
        if found:
            self._at += len(tag)
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self._at)
        if match is None:
            raise ValueError("unexpected text")
        self._at = match.end()
        return match

    def _characters(self, count: int) -> str:
        self._at += count
        if self._at > len(self._text):
            raise ValueError("the name is cut short")
        return self._text[self._at - count : self._at]
