"""Remembers what a server had for a build, so that the next run need not ask again."""

from __future__ import annotations

import json
import time
from typing import Any, NamedTuple

from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.check import Contents, Symbols
from symbolize_app.debuginfo.sources import Span, Version

OFFER_PREFIX = "offer-"
REMEMBERED_SECONDS = 600
_MOST_SPANS = 10_000


class Offer(NamedTuple):
    """Records what a server last had at one URL. The defaults mean that it was never asked."""

    contents: Contents | None = Contents()  # of its whole file; None after a 404
    version: Version = Version()
    seen: float = 0

    @property
    def is_fresh(self) -> bool:
        return 0 <= time.time() - self.seen < REMEMBERED_SECONDS


class Notes(NamedTuple):
    """Reads and writes the notes about one build in one scope of the cache."""

    cache: Cache
    scope: str
    build_id: str

    def offer(self, key: str) -> Offer:
        if not (note := self._read(OFFER_PREFIX + key)):
            return Offer()
        held, version, seen = note
        if held and len(held) == 3 and not held[0]:  # its writer did not know Go's table
            return Offer()
        contents = held and Contents(held[0], Symbols(held[1]), *held[2:4])
        return Offer(contents, Version(*version), seen)

    def write_offer(self, key: str, contents: Contents | None, version: Version) -> None:
        self._write(OFFER_PREFIX + key, Offer(contents, version, time.time()))

    def layout(self) -> Layout | None:
        """Returns the executable's program headers, if they were noted."""
        note = self._read("layout")
        return Layout.from_json(note) if note else None

    def write_layout(self, layout: Layout) -> None:
        self._write("layout", layout.to_json())

    def code(self) -> dict[Span, bytes]:
        """Returns the spans of the executable that earlier runs fetched."""
        return {Span(at, size): bytes.fromhex(data) for at, size, data in self._read("code") or ()}

    def write_code(self, code: dict[Span, bytes]) -> None:
        rows = [[*span, data.hex()] for span, data in {**self.code(), **code}.items()]
        self._write("code", rows[-_MOST_SPANS:])

    def whole_code(self) -> bytes | None:
        """Returns the executable's code segments, joined, if they were noted."""
        return self.cache.read_note(self.scope, self.build_id, "whole-code")

    def write_whole_code(self, code: bytes) -> None:
        self.cache.write_note(self.scope, self.build_id, "whole-code", code)

    def _read(self, name: str) -> Any:
        return json.loads(self.cache.read_note(self.scope, self.build_id, name) or "null")

    def _write(self, name: str, value: object) -> None:
        self.cache.write_note(self.scope, self.build_id, name, json.dumps(value).encode())
