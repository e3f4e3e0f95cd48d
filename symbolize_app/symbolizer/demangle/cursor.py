"""A position in a mangled name."""

from __future__ import annotations

import re

PREFIX_LENGTH = 2  # of _Z or _R


class Cursor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = PREFIX_LENGTH

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self._at)
        if match is None:
            raise ValueError("unexpected text")
        self._at = match.end()
        return match

    def _take_characters(self, count: int) -> str:
        start = self._at
        self._at += count
        if self._at > len(self._text):
            raise ValueError("the name is cut short")
        return self._text[start : self._at]
