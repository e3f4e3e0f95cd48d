"""What was read of a server's executable, kept so that the next run need not ask again."""

from __future__ import annotations

import json

from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.transport import Span

_MOST_SPANS = 10_000


class CodeNotes:
    def __init__(self, cache: Cache, scope: str, build_id: str) -> None:
        self._cache, self._entry = cache, (scope, build_id)

    def read_layout(self) -> Layout | None:
        note = self._cache.read_note(*self._entry, "layout")
        return Layout.from_json(json.loads(note)) if note else None

    def write_layout(self, layout: Layout) -> None:
        self._cache.write_note(*self._entry, "layout", json.dumps(layout.to_json()).encode())

    def read_code(self) -> dict[Span, bytes]:
        rows = json.loads(self._cache.read_note(*self._entry, "code") or "[]")
        return {Span(offset, size): bytes.fromhex(data) for offset, size, data in rows}

    def write_code(self, code: dict[Span, bytes]) -> None:
        rows = [[*span, data.hex()] for span, data in {**self.read_code(), **code}.items()]
        self._cache.write_note(*self._entry, "code", json.dumps(rows[-_MOST_SPANS:]).encode())
