"""A dump's manifest."""

from __future__ import annotations

from symbolize_app.binary.elf import open_elf
from symbolize_app.dump import manifest
from symbolize_app.dump.manifest import ListedBinary, ListedError, ListedProfile, Manifest
from symbolize_app.util.urls import is_shareable_server
from tools.fuzz_targets._profiles import SAMPLES


def run(data: bytes) -> None:
    """Whatever is read can be written, and then reads the same."""
    try:
        found = manifest.parse(data)
    except manifest.BadManifest:
        return
    for server in found.servers:
        is_shareable_server(server)
    assert manifest.parse(found.to_bytes()) == found


def seeds() -> list[bytes]:
    with open_elf(SAMPLES.parent / "binaries" / "cpp-lld") as elf:
        binary = ListedBinary(elf.build_id, "/bin/a", "a/b/c/d", elf.layout, matched_by_path=True)
    profile = ListedProfile("nodes/1/heap.pprof", "1", "heap", 9, "ab", ("cd",))
    full = Manifest(("https://[::1]:8/a",), (profile,), (binary,), (ListedError("2", "gone"),))
    return [Manifest().to_bytes(), b"".join(full.to_bytes().split())]
