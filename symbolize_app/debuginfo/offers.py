"""What a server last offered for a build, so that a miss or a poor file is not fetched again."""

from __future__ import annotations

import json
import time
from typing import NamedTuple

from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.gate import Contents, Symbols
from symbolize_app.debuginfo.settings import Server
from symbolize_app.debuginfo.transport import Version

OFFER_PREFIX = "offer-"
REMEMBERED_SECONDS = 600


class Offer(NamedTuple):
    contents: Contents | None  # of the server's whole file; None after a 404
    version: Version
    seen: float

    @property
    def fresh(self) -> bool:
        return 0 <= time.time() - self.seen < REMEMBERED_SECONDS


class OfferNote:
    def __init__(self, cache: Cache, server: Server, build_id: str, artifact: str) -> None:
        self._cache = cache
        self._place = (server.scope, build_id, f"{OFFER_PREFIX}{server.key}-{artifact}")

    def read(self) -> Offer | None:
        note = self._cache.read_note(*self._place)
        if note is None:
            return None
        held, version, seen = json.loads(note)
        return Offer(held and Contents(held[0], Symbols(held[1]), held[2]), Version(*version), seen)

    def write(self, contents: Contents | None, version: Version) -> None:
        offer = Offer(contents, version, time.time())
        self._cache.write_note(*self._place, json.dumps(offer).encode())
