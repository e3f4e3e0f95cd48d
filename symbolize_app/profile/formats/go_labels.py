"""Profiler labels as Go prints them: `{"job":"7", "n":"1"}`, quoted Go's way and not JSON's."""

from __future__ import annotations

import re

from symbolize_app.profile.formats.builder import PlainLabel
from symbolize_app.profile.formats.lines import Lines
from symbolize_app.util.utf8 import decode, encode

_TEXT = r'("[^"\\]*(?:\\.[^"\\]*)*"|[^\s"\\:,{}]*)'  # quoted, or a plain word
_PAIR = re.compile(rf"{_TEXT}: ?{_TEXT}(?:, ?|(?=\}}\Z))")
_ESCAPE = re.compile(rb"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)")
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v"))


def read_labels(text: str, lines: Lines) -> list[PlainLabel]:
    """`text` is part of the current line, braces included."""
    labels: list[PlainLabel] = []
    position = 1
    while pair := _PAIR.match(text, position):
        labels.append((_unquote(pair[1]), _unquote(pair[2])))
        position = pair.end()
    if text[:1] + text[position:] != "{}":
        raise lines.unexpected("a set of labels")
    return labels


def with_own(labels: list[PlainLabel], own: list[PlainLabel]) -> list[PlainLabel]:
    """Adds labels of ours. A program's label of the same key is kept as `go.KEY`."""
    taken = {label[0] for label in own}
    return [
        (f"go.{label[0]}", str(label[1])) if label[0] in taken else label for label in labels
    ] + own


def _unquote(text: str) -> str:
    if text.startswith('"'):
        text = text[1:-1]
    return decode(_ESCAPE.sub(_unescape, encode(text))) if "\\" in text else text


def _unescape(escape: re.Match[bytes]) -> bytes:
    letter, digits = escape[1][0], escape[1][1:]
    if not digits:
        return bytes([_CONTROLS.get(letter, letter)])
    if letter == ord("x"):
        return bytes([int(digits, 16)])
    return chr(int(digits, 16)).encode("utf-8", "replace")
