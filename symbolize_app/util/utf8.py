"""Converts between bytes and text. Invalid UTF-8, which profiles hold, is kept as surrogates."""

from __future__ import annotations

import codecs

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # PowerShell's `>` writes UTF-16


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def first_line(raw: bytes) -> str:
    """Returns a message's first line as valid text, even if `raw` ends inside a character."""
    return raw.decode(errors="replace").strip().partition("\n")[0].strip()


def is_utf8(first_bytes: bytes) -> bool:
    """Tells whether a file lacks a UTF-16 byte-order mark. It does not validate the bytes."""
    return not first_bytes.startswith(_UTF16_MARKS)


def text_decoder(first_bytes: bytes) -> codecs.IncrementalDecoder:
    """Returns the decoder for a text file that starts with these bytes. It drops the mark."""
    if is_utf8(first_bytes):
        return codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    return codecs.getincrementaldecoder("utf-16")("replace")
