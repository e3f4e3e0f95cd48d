"""What is remembered of one build, so that an engine runs only for new addresses."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from symbolize_app import __version__
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.profile.places import Place, SourceFunction
from symbolize_app.symbolizer import demangle

_NOTE = "frames-1"  # the number is the format's


class Origin(NamedTuple):
    """How an address was resolved."""

    engine: str
    detail: Detail
    source: str
    loss: str = ""

    @property
    def quality(self) -> tuple[Detail, bool]:
        return self.detail, not self.loss


class Known(NamedTuple):
    origin: Origin
    place: Place | None  # None: no function is there


@dataclass
class Memory:
    addresses: dict[int, Known] = field(default_factory=dict)  # by ELF address
    debug_layout: Layout | None = None

    def learn(self, other: Memory) -> None:
        """Take what `other` knows at least as well."""
        for address, known in other.addresses.items():
            held = self.addresses.get(address)
            if held is None or known.origin.quality >= held.origin.quality:
                self.addresses[address] = known
        self.debug_layout = other.debug_layout or self.debug_layout


def recall(cache: Cache, scopes: Sequence[str], build_id: str) -> Memory:
    """`scopes` is best first. What is damaged is forgotten."""
    memory = Memory()
    for scope in reversed(scopes):
        if data := cache.read_note(scope, build_id, _NOTE):
            try:
                memory.learn(_from_json(json.loads(data)))
            except (ValueError, LookupError, TypeError):
                continue
    return memory


def remember(cache: Cache, scope: str, build_id: str, news: Memory) -> None:
    with cache.locked(scope, build_id):  # another run may have added to it since `recall`
        memory = recall(cache, [scope], build_id)
        memory.learn(news)
        data = json.dumps(_to_json(memory), separators=(",", ":")).encode()
        cache.write_note(scope, build_id, _NOTE, data)


def _spelling() -> str:
    """Display names are slow to make, so they are stored, with what made them."""
    return f"{__version__} {'limited' if demangle.limitation() else 'full'}"


def _to_json(memory: Memory) -> dict[str, Any]:
    origins: dict[Origin, int] = {}
    functions: dict[SourceFunction, int] = {}
    rows = []
    for address, (origin, place) in memory.addresses.items():
        row = [address, origins.setdefault(origin, len(origins)), int(bool(place and place.shared))]
        for function, line in place.frames if place else ():
            row += functions.setdefault(function, len(functions)), line
        rows.append(row)
    return {
        "spelling": _spelling(),
        "origins": [{**each._asdict(), "detail": each.detail.label} for each in origins],
        "functions": list(functions),
        "addresses": rows,
        "debug_layout": memory.debug_layout.to_json() if memory.debug_layout else None,
    }


def _from_json(note: dict[str, Any]) -> Memory:
    origins = [Origin(**{**o, "detail": Detail[o["detail"].upper()]}) for o in note["origins"]]
    functions = list(map(SourceFunction._make, note["functions"]))
    if note["spelling"] != _spelling():
        spelled = demangle.display_names(each.linkage_name for each in functions)
        functions = [each._replace(name=spelled[each.linkage_name]) for each in functions]
    addresses = {}
    for address, origin, shared, *numbers in note["addresses"]:
        frames = tuple(zip(map(functions.__getitem__, numbers[::2]), numbers[1::2]))
        addresses[address] = Known(origins[origin], Place(frames, bool(shared)) if frames else None)
    layout = note["debug_layout"] and Layout.from_json(note["debug_layout"])
    return Memory(addresses, layout)
